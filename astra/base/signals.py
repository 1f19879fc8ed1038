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

_BEFORE_A_NUDGE = 0.02


@contextmanager
def interruptible(*, ctrl_c: bool = True) -> Iterator[Cancel]:
    """The first signal asks for an orderly stop. A second Ctrl-C ends astra at once, which it can resume from."""
    cancel = Cancel()
    _nudger()

    def handle(number: int, _: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        status = Status.INTERRUPTED if number == signal.SIGINT else Status.TERMINATED
        cancel.request(Stop(status, f"Stopped by {signal.Signals(number).name}."))

    heeded = [signal.SIGTERM, signal.SIGINT] if ctrl_c else [signal.SIGTERM]
    heeded += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # As under nohup.
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, heeded)  # A command may hold them back while it loads.
        yield cancel
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_until_cancelled(work: Callable[[], T], cancel: Cancel) -> T:
    """Do work that knows nothing of `cancel`, such as a prompt, on the main thread. A stop is raised inside it."""
    nudger, report = _nudger(), sys.unraisablehook
    sys.unraisablehook = lambda dropped: None if dropped.exc_value is cancel.reason else report(dropped)
    with cancel.waking(nudger.wake):
        try:
            nudger.abrupt = cancel
            cancel.check()
            outcome = work()
        except Exception:
            cancel.check()  # On its way out, the stop may have been turned into another error.
            raise
        finally:
            nudger.abrupt, sys.unraisablehook = None, report
    cancel.check()
    return outcome


class _Nudger:
    """Sends SIGURG to the main thread until that has answered a signal.

    Only the main thread runs handlers, and it sleeps through a signal that goes to another thread or that comes just
    before it blocks. What a handler raises can be lost as well: Python drops it in a finalizer, and imports run those.
    """

    def __init__(self) -> None:
        self.abrupt: Cancel | None = None
        self._is_heard = True
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        signal.signal(signal.SIGURG, self._hear)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        # Not `threads.background`: every command loads this module, and that one is slow to import.
        threading.Thread(target=self._nudge, args=[threading.get_ident()], daemon=True).start()

    def wake(self) -> None:
        os.write(self._writer, b"\0")

    def _nudge(self, main: int) -> None:
        while numbers := os.read(self._reader, 64):
            time.sleep(_BEFORE_A_NUDGE)
            if set(numbers) != {signal.SIGURG}:  # Each nudge comes back here, and so prompts the next.
                self._is_heard = False
            if not self._is_heard or self._owed():
                signal.pthread_kill(main, signal.SIGURG)

    def _hear(self, *_: object) -> None:
        self._is_heard = True
        if (stop := self._owed()) and not _is_being_handled(stop):
            raise stop

    def _owed(self) -> Stop | None:
        return cancel.reason if (cancel := self.abrupt) else None


@cache
def _nudger() -> _Nudger:
    return _Nudger()


def _is_being_handled(stop: Stop) -> bool:
    """If so, to raise it again would cut its clean-up short."""
    error = sys.exception()
    while error and error is not stop:
        error = error.__context__
    return error is stop
