"""Stopping blocked work from a signal handler, a timer or another thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from astra.errors import Stop


class Cancel:
    """A request to stop, which cannot be withdrawn. It takes no locks, so a signal handler may make it at any time."""

    def __init__(self) -> None:
        self.reason: Stop | None = None
        self._wakers: list[Callable[[], object]] = []

    def request(self, reason: Stop) -> None:
        """Ask the work to stop. The first reason stands."""
        self.reason = self.reason or reason
        for wake in self._wakers.copy():
            wake()

    def check(self) -> None:
        if self.reason:
            raise self.reason

    @contextmanager
    def waking(self, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake` if a stop is requested before or during the block. It must not block: use a `SimpleQueue`."""
        self._wakers.append(wake)
        try:
            if self.reason:
                wake()
            yield
        finally:
            self._wakers.remove(wake)

    def sleep(self, seconds: float) -> None:
        """Wait, or raise the reason as soon as there is one."""
        woken: SimpleQueue[None] = SimpleQueue()
        with self.waking(lambda: woken.put(None)), suppress(Empty):
            woken.get(timeout=seconds)
        self.check()
