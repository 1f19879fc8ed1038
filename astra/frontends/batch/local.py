"""Runs tasks on this machine, as threads of one process so that astra is loaded only once."""

import resource
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import Stop
from astra.frontends.batch.results import TaskOutcome
from astra.frontends.batch.worker import TaskSpec, Worker
from astra.models.endpoint import Endpoint
from astra.runtime.ledger import Ledger

_FILES_PER_TASK = 64


class LocalPool:
    def __init__(self, endpoint: Endpoint, cap: float, jobs: int) -> None:
        """Connect to Docker at once, so that a missing engine is one error instead of one for each task."""
        self.ledger = Ledger(cap)
        self._endpoint = endpoint
        self._cancels: dict[str, Cancel] = {}
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._idle.put(first := Worker(endpoint))
        first.remove_crashed_sessions()
        _allow_open_files(256 + jobs * _FILES_PER_TASK)

    def submit(self, spec: TaskSpec) -> Future[TaskOutcome]:
        # Each task has its own, because its time limit triggers it too.
        cancel = self._cancels[spec.task.id] = Cancel()
        return background(self._run_task, spec, cancel)

    def halt(self, reason: Stop) -> None:
        self.ledger.halt(reason.status)
        for cancel in self._cancels.copy().values():
            cancel.request(Stop(reason.status, str(reason)))

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def _run_task(self, spec: TaskSpec, cancel: Cancel) -> TaskOutcome:
        try:
            worker = self._idle.get_nowait()
        except Empty:
            worker = Worker(self._endpoint)
        try:
            return worker.run_task(spec, self.ledger, cancel)
        finally:
            del self._cancels[spec.task.id]
            self._idle.put(worker)


def _allow_open_files(wanted: int) -> None:
    """Raise the limit on open files, which is only 256 by default on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
