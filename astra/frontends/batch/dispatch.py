"""Keeps a fixed number of tasks running, and records each result as it arrives."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.frontends.batch.display import BatchDisplay
from astra.frontends.batch.results import Results, TaskOutcome
from astra.frontends.batch.worker import TaskSpec, failed_outcome
from astra.runtime.ledger import Ledger, LedgerTotals

_REFRESH_SECONDS = 0.25


class Pool(Protocol):
    """Somewhere to run tasks: threads on this machine, or a Ray cluster."""

    ledger: Ledger

    def submit(self, spec: TaskSpec) -> Future[TaskOutcome]: ...

    def halt(self, reason: Stop) -> None:
        """Make every running task stop soon. Each still gives an outcome."""

    def close(self) -> None: ...


def dispatch(
    specs: Iterable[TaskSpec], pool: Pool, jobs: int, results: Results, display: BatchDisplay, cancel: Cancel
) -> LedgerTotals:
    """Run the tasks, `jobs` at a time.

    After a cancellation or at the cost limit, only wait for those already running.
    """
    waiting, running = deque(specs), dict[Future[TaskOutcome], TaskSpec]()
    done: SimpleQueue[Future[TaskOutcome] | None] = SimpleQueue()
    try:
        with cancel.waking(lambda: done.put(None)):
            while True:
                totals = pool.ledger.totals()
                if cancel.reason and not totals.halted:
                    pool.halt(cancel.reason)
                while waiting and len(running) < jobs and not (cancel.reason or totals.budget_exhausted):
                    future = pool.submit(spec := waiting.popleft())
                    running[future] = spec
                    future.add_done_callback(done.put)
                display.update([spec.task.id for spec in running.values()], totals)
                if not running:
                    return totals
                with suppress(Empty):
                    if ended := done.get(timeout=_REFRESH_SECONDS):
                        spec = running.pop(ended)
                        display.task_ended(results.add(_outcome(spec, ended)))
                        pool.ledger.release(spec.task.id)
    finally:
        if running:  # Dispatching has failed. Wait for the running tasks to remove their sandboxes.
            pool.halt(Stop(Status.INTERRUPTED, "The batch failed."))
            for future in running:
                future.exception()


def _outcome(spec: TaskSpec, ended: Future[TaskOutcome]) -> TaskOutcome:
    error = ended.exception()
    return failed_outcome(spec, error) if error else ended.result()
