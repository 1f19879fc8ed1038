"""Turning signals into a stop that cannot be missed."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from astra.cancel import Cancel
from astra.errors import Status, Stop

T = TypeVar("T")

_WAKE_DELAY_SECONDS = 0.02


@contextmanager
def interruptible(*, ctrl_c: bool = True) -> Iterator[Cancel]:
    """Yield a `Cancel` that the first signal triggers, for an orderly stop.

    A second Ctrl-C ends astra at once, and the session can still be resumed.
    """
    cancel = Cancel()
    _main_thread_waker()

    def handle(number: int, _: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        status = Status.INTERRUPTED if number == signal.SIGINT else Status.TERMINATED
        cancel.request(Stop(status, f"Stopped by {signal.Signals(number).name}."))

    handled = [signal.SIGTERM, signal.SIGINT] if ctrl_c else [signal.SIGTERM]
    # nohup ignores SIGHUP, and that must stay so.
    handled += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    previous_handlers = {number: signal.signal(number, handle) for number in handled}
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)  # A command may have blocked them during its imports.
        yield cancel
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def run_until_cancelled(work: Callable[[], T], cancel: Cancel) -> T:
    """Run work that never checks `cancel`, such as a prompt, and raise the `Stop` inside it on cancellation.

    This must be called on the main thread.
    """
    waker, previous_hook = _main_thread_waker(), sys.unraisablehook
    sys.unraisablehook = lambda dropped: None if dropped.exc_value is cancel.reason else previous_hook(dropped)
    with cancel.waking(waker.wake):
        try:
            waker.watched_cancel = cancel
            cancel.check()
            outcome = work()
        except Exception:
            cancel.check()  # The work may have caught the `Stop` and raised another error instead.
            raise
        finally:
            waker.watched_cancel, sys.unraisablehook = None, previous_hook
    cancel.check()
    return outcome


class _MainThreadWaker:
    """Sends SIGURG to the main thread until it has run its signal handlers and raised any pending `Stop`.

    Only the main thread runs handlers, and it sleeps through a signal that goes to another thread or that comes just
    before it blocks. What a handler raises can be lost as well: Python drops it in a finalizer, and imports run those.
    """

    def __init__(self) -> None:
        self.watched_cancel: Cancel | None = None
        self._has_handler_run = True
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        signal.signal(signal.SIGURG, self._handle_wake_up)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        # This thread lasts as long as the process. It avoids `threads`, which is too slow to import for every command.
        threading.Thread(target=self._keep_waking, args=[threading.get_ident()], daemon=True).start()

    def wake(self) -> None:
        os.write(self._writer, b"\0")

    def _keep_waking(self, main: int) -> None:
        while numbers := os.read(self._reader, 64):
            time.sleep(_WAKE_DELAY_SECONDS)
            if set(numbers) != {signal.SIGURG}:  # Each SIGURG is reported on this pipe too, which keeps the loop going.
                self._has_handler_run = False
            if not self._has_handler_run or self._pending_stop():
                signal.pthread_kill(main, signal.SIGURG)

    def _handle_wake_up(self, *_: object) -> None:
        self._has_handler_run = True
        if (stop := self._pending_stop()) and not _is_being_handled(stop):
            raise stop

    def _pending_stop(self) -> Stop | None:
        return cancel.reason if (cancel := self.watched_cancel) else None


@cache
def _main_thread_waker() -> _MainThreadWaker:
    return _MainThreadWaker()


def _is_being_handled(stop: Stop) -> bool:
    """Return whether `stop` is already being handled. Raising it again would cut that clean-up short."""
    error = sys.exception()
    while error and error is not stop:
        error = error.__context__
    return error is stop
