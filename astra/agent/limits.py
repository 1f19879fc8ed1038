"""The limits on a run's steps, time and cost, and on how often the model may repeat itself."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from astra.agent.prompts import prompt
from astra.base.text import counted
from astra.base.threads import call_after
from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.settings import Settings
from astra.storage.sessions.session import Session

NUDGE_AT_REPEAT = 4
MAX_REPEATS = 6
_LAST_SHARE, _LAST_STEPS = 0.1, 3
"""The model is warned when this share of a limit is left, or enough for this many average steps."""


class Limits:
    """What one request may spend, counted from when this is made. A limit of 0 is none."""

    def __init__(
        self, settings: Settings, session: Session, *, is_chat: bool = False, spent: Callable[[], float] | None = None
    ) -> None:
        """`spent` gives the dollars that count against the cost limit, if other runs share that."""
        self._steps, self._wall, self._cost = settings.steps, settings.wall, settings.cost_limit
        self._info = info = session.info
        go_on = "Each message gets" if is_chat else f"`astra resume {session.id}` goes on with"
        self._go_on, self._cost_flag = f"{go_on} as much again. ", "--max-cost"
        if session.state.scratch:  # A batch's task cannot be resumed.
            self._go_on, self._cost_flag = "", "--max-task-cost"
        self._steps_before, self._cost_before, self._began = info.n_steps, info.cost.usd or 0, time.monotonic()
        self._has_warned, self._spent = False, spent

    def check(self) -> None:
        steps, cost, _ = self._used()
        if self._steps and steps >= self._steps:
            raise self._reached(Status.LIMITS_EXCEEDED, f"step limit ({self._steps})", "-s")
        if self._cost and cost >= self._cost:
            raise self._reached(Status.COST_EXCEEDED, f"cost limit (${self._cost:g})", self._cost_flag)

    def clock(self, cancel: Cancel) -> AbstractContextManager[None]:
        """Interrupt whatever is going on when the time is up."""
        reason = self._reached(Status.TIME_EXCEEDED, f"time limit ({self._wall:g} s)", "-w")
        return call_after(self._wall, lambda: cancel.request(reason)) if self._wall else nullcontext()

    def take_warning(self) -> str:
        """Return a warning for the model the first time that a limit is near."""
        steps, cost, seconds = self._used()
        if self._has_warned or not steps:
            return ""
        limits = (("step", self._steps, steps), ("cost", self._cost, cost), ("time", self._wall, seconds))
        near = [
            ((limit - used) * steps / used, name)
            for name, limit, used in limits
            if limit and limit - used <= max(limit * _LAST_SHARE, used / steps * _LAST_STEPS)
        ]
        if not near:
            return ""
        self._has_warned, (left, name) = True, min(near)
        return prompt("limit-near", limit=name, left=counted(max(1, int(left)), "more step"))

    def _used(self) -> tuple[int, float, float]:
        cost = self._spent() if self._spent else (self._info.cost.usd or 0) - self._cost_before
        return self._info.n_steps - self._steps_before, cost, time.monotonic() - self._began

    def _reached(self, status: Status, limit: str, flag: str) -> Stop:
        return Stop(status, f"Reached the {limit}. {self._go_on}Change it with {flag}, where 0 lifts it.")


class Streak:
    """Counts how many times in a row the same thing has happened."""

    def __init__(self) -> None:
        self._last: object = None
        self._length = 0

    def add(self, happening: object) -> int:
        self._length = self._length + 1 if happening == self._last else 1
        self._last = happening
        return self._length
