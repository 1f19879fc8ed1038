"""The state that tasks side by side share: the budget, the rate limit's pause, and the request to stop."""

import math
import random
import threading
import time
from dataclasses import dataclass

from astra.errors import Status

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class LedgerTotals:
    spent: float
    budget_exhausted: bool
    unpriced: bool
    paused_for: float
    steps: dict[str, int]
    halted: Status | None


class Ledger:
    """Accounts for the model calls of tasks that run side by side.

    No method blocks or raises, and all use plain data, so it can be a Ray actor.
    """

    def __init__(self, cap: float) -> None:
        self._cap = cap or math.inf
        self._spent = 0.0
        self._highest_cost: float | None = None if cap else 0
        self._unpriced = False
        self._calling: set[str] = set()
        self._steps: dict[str, int] = {}
        self._paused_until = 0.0
        self._halted: Status | None = None
        self._lock = threading.Lock()

    def admit(self, task: str, step: int) -> float:
        """Return 0 if the task may call the model now, else the seconds until it may ask again (infinity for never).

        Each call in progress is assumed to cost as much as the most expensive so far, so that together they cannot
        exceed the cap by much more than one call. Until a price is known, only one call is allowed at a time.
        """
        with self._lock:
            self._calling.discard(task)
            if self._spent >= self._cap:
                return math.inf
            if pause := self._pause():
                return pause
            expected = math.inf if self._highest_cost is None else self._highest_cost
            if self._calling and self._spent + len(self._calling) * expected >= self._cap:
                return _POLL_SECONDS
            self._calling.add(task)
            self._steps[task] = step
            return 0

    def charge(self, task: str, cost: float | None, ends_call: bool) -> None:
        """Add a cost, which is None if unknown.

        `ends_call` tells the call that was admitted from a side call, such as Jev's.
        """
        with self._lock:
            self._spent = round(self._spent + (cost or 0), 9)
            if ends_call:
                self._unpriced |= cost is None
                self._highest_cost = max(self._highest_cost or 0, cost or 0)
                self._calling.discard(task)

    def back_off(self, seconds: float) -> float:
        """Pause all tasks because one of them was rate limited. Return the seconds that this one should wait."""
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
            return self._pause()

    def release(self, task: str) -> None:
        """Forget a task that has ended, even in the middle of a call."""
        with self._lock:
            self._calling.discard(task)
            self._steps.pop(task, None)

    def halt(self, status: Status) -> None:
        self._halted = status

    def totals(self) -> LedgerTotals:
        with self._lock:
            paused_for = max(0, self._paused_until - time.monotonic())
            budget_exhausted = self._spent >= self._cap
            return LedgerTotals(
                self._spent, budget_exhausted, self._unpriced, paused_for, dict(self._steps), self._halted
            )

    def _pause(self) -> float:
        """Return the pause that is left, plus some jitter so that the tasks do not all resume at once."""
        left = self._paused_until - time.monotonic()
        return left * random.uniform(1, 1.25) if left > 0 else 0
