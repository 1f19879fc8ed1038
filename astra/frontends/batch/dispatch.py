"""Keeping a number of tasks under way, and writing down each as it ends."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.frontends.batch.display import Board
from astra.frontends.batch.ledger import Ledger, LedgerTotals
from astra.frontends.batch.results import Results, TaskOutcome
from astra.frontends.batch.worker import Order, failed

_TICK = 0.25


class Pool(Protocol):
    ledger: Ledger

    def submit(self, order: Order) -> Future[TaskOutcome]: ...

    def halt(self, reason: Stop) -> None:
        """Have every task under way end soon, with an outcome."""

    def close(self) -> None: ...


def dispatch(
    orders: Iterable[Order], pool: Pool, jobs: int, results: Results, board: Board, cancel: Cancel
) -> LedgerTotals:
    """Returns once all are done, or the rest cannot be started and those under way have ended."""
    waiting, running = deque(orders), dict[Future[TaskOutcome], Order]()
    done: SimpleQueue[Future[TaskOutcome] | None] = SimpleQueue()
    try:
        with cancel.waking(lambda: done.put(None)):
            while True:
                standing = pool.ledger.standing()
                if cancel.reason and not standing.halted:
                    pool.halt(cancel.reason)
                while waiting and len(running) < jobs and not (cancel.reason or standing.is_spent):
                    future = pool.submit(order := waiting.popleft())
                    running[future] = order
                    future.add_done_callback(done.put)
                board.update([order.task.id for order in running.values()], standing)
                if not running:
                    return standing
                with suppress(Empty):
                    if ended := done.get(timeout=_TICK):
                        order = running.pop(ended)
                        board.ended(results.add(_outcome(order, ended)))
                        pool.ledger.leave(order.task.id)
    finally:
        if running:  # The batch itself has failed. Its tasks still have to clear away their sandboxes.
            pool.halt(Stop(Status.INTERRUPTED, "The batch failed."))
            for future in running:
                future.exception()


def _outcome(order: Order, ended: Future[TaskOutcome]) -> TaskOutcome:
    error = ended.exception()
    return failed(order, error) if error else ended.result()
