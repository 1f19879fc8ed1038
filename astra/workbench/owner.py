"""The one thread that touches a live session's container, workspace and checkpoints.

    Stopped -> Starting -> Recording -> Idle -> Acting -> Recording          any -> Closing -> Stopped

It answers an action first and records it afterwards. Since it takes requests in order, whoever asks next finds the
last action recorded, and needs no lock.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from enum import Enum, auto
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from astra.base.threads import Scope, wait_until_done
from astra.cancel import Cancel
from astra.errors import AstraError, SandboxError
from astra.events import Emit, Notice

T = TypeVar("T")

_YIELD_TO_MODEL_CALL = 0.008
"""Recording waits this many seconds after an answer, so that the next model call gets the interpreter first."""

_log = logging.getLogger(__name__)


class State(Enum):
    STOPPED = auto()
    STARTING = auto()
    IDLE = auto()
    ACTING = auto()
    RECORDING = auto()
    """A checkpoint is due, or is being taken."""
    CLOSING = auto()


class Duties(Protocol):
    """What the owner's thread does when no request is waiting."""

    @property
    def state(self) -> State: ...

    def record(self) -> None:
        """Take the checkpoint that is due."""

    def poll(self) -> float:
        """Sync the idle session with the user's folder, and return the seconds until that is next due."""


class OwnerThread:
    def __init__(self, duties: Duties, emit: Emit, retry_after: float = 1.0) -> None:
        self._duties, self._emit, self._retry_after = duties, emit, retry_after
        self._requests: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._last_warning = ""
        self._is_closed = False
        self._lock = threading.Lock()
        """This keeps a request from being queued after `close`, where nobody would answer it."""
        self._scope = Scope()
        self._scope.start(self._serve)

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Queue `work` for the owner's thread, and return at once."""
        future: Future[T] = Future()
        with self._lock:
            if self._is_closed:
                raise SandboxError("The sandbox has been closed.")
            self._requests.put((future, work))
        return future

    def ask(self, work: Callable[[], T], cancel: Cancel) -> T:
        """Run `work` on the owner's thread, and return its result.

        Cancelling withdraws a request that is still queued. Work that has begun is waited for, and must heed `cancel`
        itself.
        """
        future = self.submit(work)
        if not wait_until_done(future, cancel) and future.cancel():
            cancel.check()
        return future.result()

    def close(self) -> None:
        """End the thread, once it has dealt with all that was asked of it."""
        with self._lock:
            self._is_closed = True
            self._requests.put(None)
        self._scope.join()

    def _serve(self) -> None:
        due_at = 0.0
        while True:
            has_duties = self._duties.state in (State.IDLE, State.RECORDING)
            try:
                request = self._requests.get(timeout=max(0, due_at - time.monotonic()) if has_duties else None)
            except Empty:
                due_at = self._do_duties() + time.monotonic()
                continue
            if not request:
                return
            future, work = request
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
            due_at = time.monotonic() + _YIELD_TO_MODEL_CALL

    def _do_duties(self) -> float:
        """Return the seconds until the next round. A failure is retried, and a request raises it if it lasts."""
        try:
            if self._duties.state is State.RECORDING:
                self._duties.record()
            pause, self._last_warning = self._duties.poll(), ""
            return pause
        except SandboxError:
            _log.debug("The sandbox did not answer between actions.", exc_info=True)
        except BaseException as error:  # If this thread ended, nothing could stop the container.
            _log.debug("Keeping the workspace in step failed.", exc_info=True)
            self._warn(error)
        return self._retry_after

    def _warn(self, error: BaseException) -> None:
        """Report a failure once for as long as it lasts. An unexpected error's message may quote a secret."""
        is_safe_to_show = isinstance(error, AstraError | OSError)
        cause = str(error) if is_safe_to_show else f"{type(error).__name__}. --debug logs where."
        if cause != self._last_warning:
            self._last_warning = cause
            try:
                self._emit(Notice(f"The sandbox and your folder are not in step for now: {cause}", "warning"))
            except BaseException:
                _log.debug("The report of that failure failed too.", exc_info=True)


@contextmanager
def either(first: Cancel, second: Cancel) -> Iterator[Cancel]:
    """Give a `Cancel` that is requested as soon as one of these two is."""
    combined = Cancel()

    def pass_on() -> None:
        if reason := first.reason or second.reason:
            combined.request(reason)

    with first.waking(pass_on), second.waking(pass_on):
        yield combined
