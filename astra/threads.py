"""Work that overlaps other work."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from astra.cancel import Cancel

P = ParamSpec("P")
T = TypeVar("T")


def background(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Start `work` on a daemon thread: unlike an executor's, it cannot keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Deferred:
    """Background work that lets other work go first: it starts after `delay` seconds, or once it is hurried."""

    def __init__(self, delay: float, work: Callable[[], None]) -> None:
        self._due = threading.Event()
        self.future = background(self._run, delay, work)

    def hurry(self) -> Future[None]:
        self._due.set()
        return self.future

    def _run(self, delay: float, work: Callable[[], None]) -> None:
        self._due.wait(delay)
        work()


def finishes(future: Future[Any], cancel: Cancel, timeout: float | None = None) -> bool:
    """Wait for the work, a cancellation or the timeout, and say whether the work is done."""
    woken: SimpleQueue[object] = SimpleQueue()
    future.add_done_callback(woken.put)
    with cancel.waking(lambda: woken.put(None)), suppress(Empty):
        woken.get(timeout=timeout)
    return future.done()


def result(future: Future[T], cancel: Cancel) -> T:
    """The work's result, unless it is cancelled first. The thread is then left to end by itself."""
    if not finishes(future, cancel):
        cancel.check()
    return future.result()
