"""Enforces a shared budget and rate limit on one task, by listening to its events."""

import math

from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import Event, ModelRetry, Notice, Replied, StepStarted
from astra.models.base import SideUsage
from astra.runtime.ledger import Ledger

_MAX_WARNINGS = 20


class Meter:
    """Reports a task's costs to the ledger, and makes it wait when the ledger says so.

    `StepStarted` is emitted on the agent's own thread just before the model is called, so waiting here delays the call.
    """

    def __init__(self, task: str, ledger: Ledger, cancel: Cancel, at_limit: str, model: str = "") -> None:
        """`at_limit` is the reason with which the task stops once the budget is spent. `model` tells prices apart."""
        self.warnings: list[str] = []
        self.hit_cost_limit = False
        self._task, self._ledger, self._cancel, self._at_limit = task, ledger, cancel, at_limit
        self._model = model

    def __call__(self, event: Event) -> None:
        match event:
            case StepStarted(step):
                self._wait_for_admission(step)
            case Replied(_, usage) | SideUsage(_, usage):
                self._ledger.charge(self._task, usage.cost, isinstance(event, Replied), self._model)
            case ModelRetry(delay=delay, rate_limited=True):
                # The model's client then waits for `delay` itself.
                self._cancel.sleep(max(0, self._ledger.back_off(delay) - delay))
            case Notice(text, "warning") if len(self.warnings) < _MAX_WARNINGS:
                self.warnings.append(text)

    def _wait_for_admission(self, step: int) -> None:
        while wait := self._ledger.admit(self._task, step, self._model):
            if wait == math.inf:
                self.hit_cost_limit = True
                raise Stop(Status.COST_EXCEEDED, self._at_limit)
            self._cancel.sleep(wait)
