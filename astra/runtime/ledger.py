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
        self._highest_costs: dict[str, float] = {}
        """For each model, the cost of its most expensive call."""
        self._unpriced = False
        self._calling: dict[str, str] = {}
        """For each task whose call is in progress, its model."""
        self._steps: dict[str, int] = {}
        self._paused_until = 0.0
        self._halted: Status | None = None
        self._lock = threading.Lock()

    def admit(self, task: str, step: int, model: str = "") -> float:
        """Return 0 if the task may call the model now, else the seconds until it may ask again (infinity for never).

        Each call in progress is assumed to cost as much as its model's most expensive so far, so that together they
        cannot exceed the cap by much more than one call. Until a model's price is known, it takes one call at a time.
        """
        with self._lock:
            self._calling.pop(task, None)
            if self._spent >= self._cap:
                return math.inf
            if pause := self._pause():
                return pause
            expected = sum(self._highest_costs.get(each, 0) for each in self._calling.values())
            awaits_price = model not in self._highest_costs and model in self._calling.values()
            if self._spent + expected >= self._cap or (awaits_price and self._cap < math.inf):
                return _POLL_SECONDS
            self._calling[task] = model
            self._steps[task] = step
            return 0

    def charge(self, task: str, cost: float | None, ends_call: bool, model: str = "") -> None:
        """Add a cost, which is None if unknown.

        `ends_call` tells the call that was admitted from a side call, such as Jev's.
        """
        with self._lock:
            self._spent = round(self._spent + (cost or 0), 9)
            if ends_call:
                self._unpriced |= cost is None
                self._highest_costs[model] = max(self._highest_costs.get(model, 0), cost or 0)
                self._calling.pop(task, None)

    def back_off(self, seconds: float) -> float:
        """Pause all tasks because one of them was rate limited. Return the seconds that this one should wait."""
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
            return self._pause()

    def release(self, task: str) -> None:
        """Forget a task that has ended, even in the middle of a call."""
        with self._lock:
            self._calling.pop(task, None)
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
