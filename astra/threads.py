"""Work that overlaps other work."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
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


@cache
def wake_for_signals() -> None:
    """Only the main thread runs handlers, and it sleeps on if the kernel gives the signal to another. So nudge it."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.signal(signal.SIGURG, lambda *_: None)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def nudge(main: int) -> None:
        while numbers := os.read(reader, 64):
            if set(numbers) != {signal.SIGURG}:
                signal.pthread_kill(main, signal.SIGURG)

    background(nudge, threading.get_ident())
