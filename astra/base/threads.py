"""Work that overlaps other work. A thread is either awaited by its caller, or belongs to a scope that joins it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import chain
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, Self, TypeVar

from astra.cancel import Cancel
from astra.errors import AstraError

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)
_CLOSE_SECONDS = 0.02


class _TrackedFuture(Future[T]):
    """A future that knows whether anyone has been given its result or its exception."""

    is_retrieved = False

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.is_retrieved = True
        return error


class Scope:
    """Owns threads, and passes on their exceptions. It cannot stop a thread: tell the work to end before joining."""

    def __init__(self, on_failure: Callable[[BaseException], object] | None = None) -> None:
        """`on_failure` is called on the failing thread, before its future is done. `join` still raises the error."""
        self._on_failure = on_failure
        self._lock = threading.Lock()
        self._running: set[threading.Thread] = set()
        self._failed: list[_TrackedFuture[Any]] = []

    def start(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Start `work` on a daemon thread: unlike an executor's, it cannot keep the process from exiting."""
        future: _TrackedFuture[T] = _TrackedFuture()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                value = work(*args, **kwargs)
            except BaseException as error:
                self._fail(future, error)
            else:
                future.set_result(value)
            finally:
                with self._lock:
                    self._running.discard(thread)

        name = getattr(getattr(work, "func", work), "__qualname__", type(work).__name__)
        thread = threading.Thread(target=run, name=name, daemon=True)
        with self._lock:
            thread.start()
            self._running.add(thread)
        return future

    def join(self, timeout: float | None = None) -> None:
        """Wait for the threads, and raise the first exception that nobody has retrieved.

        Threads that start meanwhile are waited for too. Those that outlast `timeout` are left running.
        """
        self._wait(timeout)
        with self._lock:
            unretrieved = [future for future in self._failed if future.done() and not future.is_retrieved]
        if unretrieved:
            unretrieved[0].result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.join()
        else:
            self._wait(None)

    def _wait(self, timeout: float | None) -> None:
        began = time.monotonic()
        while True:
            with self._lock:
                others = self._running - {threading.current_thread()}
            left = None if timeout is None else timeout - (time.monotonic() - began)
            if not others or (left is not None and left <= 0):
                return
            others.pop().join(left)

    def _fail(self, future: _TrackedFuture[Any], error: BaseException) -> None:
        _log.debug("The thread failed.", exc_info=error)
        with self._lock:
            self._failed = [*(earlier for earlier in self._failed if not earlier.is_retrieved), future]
        try:
            if self._on_failure:
                self._on_failure(error)
        except BaseException:
            _log.debug("The report of that failure failed too.", exc_info=True)
        future.set_exception(error)


class WarningScope(Scope):
    """A scope for work that a run can go on without. Each kind of failure becomes one warning, at once."""

    def __init__(self, title: str, warn: Callable[[str], object], expected: tuple[type[Exception], ...] = ()) -> None:
        """`expected` errors get no warning, because whoever awaits the work explains them."""
        super().__init__()
        self._title, self._warn, self._expected = title, warn, expected
        self._warned: set[type[BaseException]] = set()
        self._is_closed = False

    def close(self) -> None:
        """Give the threads a moment to end. A failure after that is only logged, as nobody is left to warn."""
        self._wait(_CLOSE_SECONDS)
        self._is_closed = True

    def _fail(self, future: _TrackedFuture[Any], error: BaseException) -> None:
        future.is_retrieved = True
        try:
            if not (self._is_closed or isinstance(error, self._expected) or type(error) in self._warned):
                self._warned.add(type(error))
                # Only astra's own messages are shown, because any other may quote a secret.
                cause = error if isinstance(error, AstraError) else f"{type(error).__name__}. --debug logs where."
                self._warn(f"{self._title} failed: {cause}")
        finally:
            super()._fail(future, error)


def background(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Start work whose result the caller awaits. Any other work belongs in a `Scope`."""
    return Scope().start(work, *args, **kwargs)


@contextmanager
def call_after(seconds: float, work: Callable[[], object], again_after: Iterable[float] = ()) -> Iterator[None]:
    """Call `work` on another thread after `seconds`, and after each pause in `again_after`, until the block ends."""
    ended = threading.Event()

    def alarm() -> None:
        for pause in chain([seconds], again_after):
            if ended.wait(pause):
                return
            work()

    with Scope() as scope:
        try:
            scope.start(alarm)
            yield
        finally:
            ended.set()


class Deferred:
    """Background work that lets other work go first: it starts after `delay` seconds, or once it is hurried."""

    def __init__(self, delay: float, work: Callable[[], None]) -> None:
        self._due = threading.Event()
        self.future = background(self._run, delay, work)

    def hurry(self) -> Future[None]:
        """Start the work now if it is still waiting, and return its future."""
        self._due.set()
        return self.future

    def _run(self, delay: float, work: Callable[[], None]) -> None:
        self._due.wait(delay)
        work()


def wait_until_done(future: Future[Any], cancel: Cancel, timeout: float | None = None) -> bool:
    """Wait for the work, a cancellation or the timeout, and say whether the work is done."""
    woken: SimpleQueue[object] = SimpleQueue()
    future.add_done_callback(woken.put)
    with cancel.waking(lambda: woken.put(None)), suppress(Empty):
        woken.get(timeout=timeout)
    return future.done()


def wait_for(future: Future[T], cancel: Cancel) -> T:
    """Return the future's result, or raise `Stop` if `cancel` comes first. The thread is then left to end by itself."""
    if not wait_until_done(future, cancel):
        cancel.check()
    return future.result()
