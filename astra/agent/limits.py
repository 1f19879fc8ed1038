"""The limits on a run's steps, time and cost, and on how often the model may repeat itself."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from astra.base.threads import call_after
from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.info import Info

MAX_FORMAT_ERRORS = 3
NUDGE_AT_REPEAT = 4
MAX_REPEATS = 6


@dataclass(frozen=True)
class Limits:
    """A value of 0 means no limit. Each limit counts from the start of a run, not of its session."""

    steps: int = 40
    wall: float = 0
    cost: float = 0

    def check(self, start: Info, now: Info) -> None:
        if self.steps and now.n_steps - start.n_steps >= self.steps:
            raise Stop(Status.LIMITS_EXCEEDED, f"Reached the step limit ({self.steps}). Change it with -s.")
        if self.cost and (now.cost.usd or 0) - (start.cost.usd or 0) >= self.cost:
            raise Stop(Status.COST_EXCEEDED, f"Reached the cost limit (${self.cost:g}). Change it with --max-cost.")

    def clock(self, cancel: Cancel) -> AbstractContextManager[None]:
        """Interrupt whatever is going on when the time is up."""
        reason = Stop(Status.TIME_EXCEEDED, f"Reached the time limit ({self.wall:g} s). Change it with -w.")
        return call_after(self.wall, lambda: cancel.request(reason)) if self.wall else nullcontext()


class Streak:
    """Counts how many times in a row the same thing has happened."""

    def __init__(self) -> None:
        self._last: object = None
        self._length = 0

    def add(self, happening: object) -> int:
        self._length = self._length + 1 if happening == self._last else 1
        self._last = happening
        return self._length
