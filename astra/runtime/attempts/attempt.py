"""One attempt: an unattended run on a fork, whose failure ends only itself."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from astra.cancel import Cancel
from astra.errors import AstraError, Status
from astra.events import Event, ModelRetry, Replied
from astra.info import AttemptInfo, Info
from astra.messages import Request, Usage
from astra.models.base import SideUsage
from astra.models.endpoint import Endpoint
from astra.runtime.attempts.sessions import fork_for_attempt
from astra.runtime.attempts.size import measure
from astra.runtime.deliverables import ending
from astra.runtime.ledger import Ledger
from astra.runtime.meter import Meter
from astra.runtime.run import Run
from astra.sandbox.engine.client import Engine
from astra.settings import Settings
from astra.storage.trees.changes import Change
from astra.workbench.history.ignored import ignored
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home
from astra.workbench.housekeeping import remove_session
from astra.workbench.owner import either

if TYPE_CHECKING:
    from astra.mcp.config import Server

_JUDGED = (Status.SUBMITTED, Status.NEEDS_REVIEW, Status.VERIFICATION_FAILED)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shared:
    """What all the attempts at one request have in common."""

    request: Request
    settings: Settings
    ledger: Ledger
    cancel: Cancel
    listen: Callable[[int, Event], None]
    """Takes an attempt's number and one of its events, on any thread."""
    servers: Sequence["Server"]


class Attempt:
    """It holds its fork's claim, and connections of its own, until `resources` is closed."""

    def __init__(
        self,
        number: int,
        endpoint: Endpoint,
        source: Timeline,
        shared: Shared,
        resources: ExitStack,
        confirm: Callable[[str], bool] | None = None,
    ) -> None:
        self.result = AttemptInfo(number=number, model=endpoint.name)
        self.status = ""
        self.usages: list[Usage] = []
        self.changes: list[Change] = []
        """What it changed, apart from the files that git ignores."""
        self._shared, self._name = shared, str(number)
        self._home = home = resources.enter_context(Home())
        self._engine = resources.enter_context(closing(Engine()))
        self.cancel = resources.enter_context(either(shared.cancel, Cancel()))
        at_limit = f"Reached the cost limit (${shared.settings.cost_limit:g}) that all the attempts share."
        at_limit += " Change it with --max-cost."
        self._meter = Meter(self._name, shared.ledger, self.cancel, at_limit, endpoint.name)
        self.session = session = fork_for_attempt(home, source)
        resources.enter_context(home.sessions.claim(session.id))
        self._inherited = len(session.messages)
        unfinished = None if shared.request.text else session.state.conversation.task
        self._after_step = unfinished.after_step if unfinished else session.info.n_steps
        resources.callback(self._remove_if_unused)
        self._running = resources.enter_context(ExitStack())
        run = Run(
            home, session, shared.settings, endpoint, self._emit, None, confirm, self._engine, servers=shared.servers
        )
        self.run = self._running.enter_context(run)
        if run.mcp:
            run.mcp.may_be_discarded = True

    @property
    def timeline(self) -> Timeline:
        return self.run.workbench.timeline

    def work(self) -> None:
        """Work on the request, stop the sandbox, and fill in `result`."""
        run, result, request, began = self.run, self.result, self._shared.request, time.monotonic()
        try:
            with self._running:
                self._running.callback(self._shared.ledger.release, self._name)
                status = run.request(
                    request.text or None, self.cancel, "build", images=request.images, spent=self._spent
                )
            self.status, result.exit_code, result.reason = status, status.exit_code, run.reason
            self._measure()
        except Exception as error:
            _log.debug("An attempt failed.", exc_info=True)
            self.status, result.exit_code, reason = ending(error)
            result.reason = self.session.redact(reason)
        verification, spent = self.session.info.verification, Info()
        for usage in self.usages:
            spent.count(usage)
        result.verdict = verification.state if verification and self.status in _JUDGED else str(self.status)
        result.session = self.session.id if self._has_begun else ""
        result.cost, result.seconds = spent.cost, round(time.monotonic() - began, 3)

    def remove(self) -> None:
        with suppress(AstraError):  # The fork then stays, and can be removed like any session.
            remove_session(self._home, self._engine, self.session.id, keep_copy=True)

    @property
    def _has_begun(self) -> bool:
        return len(self.session.messages) > self._inherited

    def _spent(self) -> float:
        return self._shared.ledger.totals().spent

    def _remove_if_unused(self) -> None:
        if not self._has_begun:
            self.remove()

    def _measure(self) -> None:
        timeline = self.timeline
        changes = timeline.changes(saved for saved in timeline.checkpoints if saved.step > self._after_step)
        left_out = ignored(timeline, changes)
        self.changes = [change for change in changes if not (change.is_folder or change.path in left_out)]
        measure(self.result, timeline, self.changes)

    def _emit(self, event: Event) -> None:
        if isinstance(event, Replied | SideUsage):
            self.usages.append(event.usage)
        if isinstance(event, ModelRetry):  # The others must not wait for the price of a call that may never succeed.
            self._shared.ledger.release(self._name)
        self._shared.listen(self.result.number, event)
        self._meter(event)
