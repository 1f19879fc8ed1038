"""Holding one task to the batch's ledger, by listening to its events."""

import math

from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import Event, ModelRetry, Notice, Replied, StepStarted
from astra.frontends.batch.ledger import Ledger
from astra.models.base import SideUsage

_MAX_WARNINGS = 20


class Meter:
    """A step is announced just before its model call, on the loop's own thread, so waiting here holds that back."""

    def __init__(self, task: str, ledger: Ledger, cancel: Cancel) -> None:
        self.warnings: list[str] = []
        self.hit_cost_limit = False
        self._task, self._ledger, self._cancel = task, ledger, cancel

    def __call__(self, event: Event) -> None:
        match event:
            case StepStarted(step):
                self._wait_for_admission(step)
            case Replied(_, usage) | SideUsage(_, usage):
                self._ledger.charge(self._task, usage.cost, isinstance(event, Replied))
            case ModelRetry(delay=delay, rate_limited=True):
                self._cancel.sleep(max(0, self._ledger.back_off(delay) - delay))  # The client waits out the rest.
            case Notice(text, "warning") if len(self.warnings) < _MAX_WARNINGS:
                self.warnings.append(text)

    def _wait_for_admission(self, step: int) -> None:
        while wait := self._ledger.admit(self._task, step):
            if wait == math.inf:
                self.hit_cost_limit = True
                raise Stop(Status.COST_EXCEEDED, "The batch reached its cost limit.")
            self._cancel.sleep(wait)
