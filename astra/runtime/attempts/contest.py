"""Setting up once, running the attempts, choosing among them, and keeping the winner."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from astra.base.text import counted
from astra.base.threads import Scope, call_after, wait_for, wait_until_done
from astra.cancel import Cancel
from astra.errors import Status, Stop, UsageError
from astra.events import Event, Notice, RunFinished, StepFinished
from astra.info import AttemptInfo, Info
from astra.messages import Request
from astra.models.endpoint import Endpoint
from astra.project.checks.discovery import discover
from astra.runtime.attempts import ranking, sessions
from astra.runtime.attempts.attempt import Attempt, Shared
from astra.runtime.attempts.new_tests import suite_of
from astra.runtime.attempts.progress import Progress
from astra.runtime.deliverables import Deliverables
from astra.runtime.launch import Launch
from astra.runtime.ledger import Ledger
from astra.workbench.owner import either

if TYPE_CHECKING:
    from astra.mcp.config import Server

_NO_CHECK = (
    "The project's check chooses among the attempts, and astra found none. Name one with --verify CMD, or in a chat "
    "with /verify CMD. With --no-verify, nothing is applied and you choose."
)


@dataclass
class Contest:
    """Makes one attempt for each of `endpoints`. The launch's session must have no sandbox running."""

    launch: Launch
    endpoints: Sequence[Endpoint]
    confirm: Callable[[str], bool] | None = None
    files: Deliverables = field(default_factory=Deliverables)
    """While the attempts run, these follow the first. The caller writes them at the end."""
    servers: Sequence["Server"] = ()
    """The MCP servers that an editor has brought."""
    _attempts: list[Attempt] = field(default_factory=list)

    def run(self, request: Request, cancel: Cancel) -> RunFinished:
        """Return how it ended. A failure of the set-up is raised, and a request without text goes on with the last."""
        launch, settings, began = self.launch, self.launch.settings, time.monotonic()
        self._progress = Progress(len(self.endpoints), launch.emit)
        with ExitStack() as resources:
            timed = resources.enter_context(either(cancel, Cancel()))
            if settings.wall:
                limit = f"Reached the time limit ({settings.wall:g} s). Change it with -w, where 0 lifts it."
                resources.enter_context(
                    call_after(settings.wall, lambda: timed.request(Stop(Status.TIME_EXCEEDED, limit)))
                )
            if settings.publish:
                launch.emit(Notice("The attempts publish no port. The session does again when it goes on."))
            on_copy = settings.model_copy(update={"on_copy": True, "publish": []})
            shared = Shared(request, on_copy, Ledger(settings.cost_limit), timed, self._listen, self.servers)
            self._set_up(shared, resources)
            self._run_attempts(cancel)
            best = self._choose(timed)
            best.result.won = ranking.may_win(best.result) and not cancel.reason
            seconds = round(launch.session.info.elapsed_seconds + time.monotonic() - began, 3)
            return self._keep(best, seconds) if best.result.won else self._keep_none(best, seconds, cancel.reason)

    def _set_up(self, shared: Shared, resources: ExitStack) -> None:
        """Start the first attempt's sandbox, which takes in the user's files and runs the set-up, and fork the rest."""
        launch, settings, count = self.launch, shared.settings, len(self.endpoints)
        origin = launch.home.settled(launch.session, launch.emit)
        first = Attempt(1, self.endpoints[0], origin, shared, resources, self.confirm)
        # These were given for this start, which is the fork's.
        launch.session.state.setup_given, launch.session.state.declared_given = False, []
        workbench = first.run.workbench
        wait_for(first.run.start(first.cancel), first.cancel)
        workbench.describe(first.cancel)
        if not (settings.verify or settings.no_verify or discover(workbench.root)):
            raise UsageError(_NO_CHECK)

        def fork_the_rest(_: object) -> list[Attempt]:
            first.session.state.detached = True  # All are judged on the same files, whatever the user edits meanwhile.
            rest = enumerate(self.endpoints[1:], 2)
            return [Attempt(number, endpoint, first.timeline, shared, resources) for number, endpoint in rest]

        self._attempts = [first, *workbench.preview(fork_the_rest, Cancel())]
        task = shared.request.text or launch.session.info.task or ""
        self._title = " ".join(first.session.redact(task)[:400].split())[:80]
        for attempt in self._attempts:
            attempt.session.header.title = f"Attempt {attempt.result.number} of {count}: {self._title}"
        self._progress.is_setting_up = False
        self.files.follow(first.session)
        resources.callback(self.files.follow, launch.session)
        ids = ", ".join(attempt.session.id for attempt in self._attempts)
        launch.emit(Notice(f"Making {counted(count, 'attempt')}, each on a copy of its own: {ids}."))

    def _run_attempts(self, cancel: Cancel) -> None:
        def work(attempt: Attempt) -> None:
            attempt.work()
            self._progress.finished(attempt.result)

        with Scope() as scope:
            for future in [scope.start(work, attempt) for attempt in self._attempts]:
                wait_until_done(future, cancel)
            if cancel.reason:  # A CI runner kills a few seconds after its signal, and stopping can take longer.
                self.files.write_failure(cancel.reason, None, final=False)

    def _choose(self, cancel: Cancel) -> Attempt:
        """Return the best attempt. If the new tests are cut short, the smallest change decides."""
        by_files: dict[str, AttemptInfo] = {}
        for leader in ranking.leaders([attempt.result for attempt in self._attempts]):
            by_files.setdefault(self._attempt(leader).timeline.sides.work, leader)
        best, *others = tied = list(by_files.values())
        if others and best.files and ranking.may_win(best) and not cancel.reason:
            suites, emit = [*filter(None, map(suite_of, self._attempts))], self.launch.emit
            try:
                best = ranking.by_new_tests(
                    tied,
                    [suite.size for suite in suites],
                    lambda result, at: suites[at].failures(self._attempt(result), emit, cancel),
                )
            except Stop as stop:
                emit(Notice(f"The attempts were not all run against each other's tests. {stop}", "warning"))
        return self._attempt(best)

    def _keep(self, winner: Attempt, seconds: float) -> RunFinished:
        launch, origin = self.launch, self.launch.session
        sessions.adopt(launch, winner.timeline, self._title)
        self._count_cost(origin.info, seconds, but_for=winner)
        winner.remove()
        winner.result.session = origin.id
        reason = sessions.hand_over(launch)
        origin.save()
        launch.home.sessions.write_file(origin)
        return self._finished(origin.id, Status.NEEDS_REVIEW.exit_code if reason else 0, reason, origin.info)

    def _keep_none(self, best: Attempt, seconds: float, stop: Stop | None) -> RunFinished:
        """End as the best attempt did, which becomes the last session. The origin keeps only the cost."""
        origin, result = self.launch.session, best.result
        info = best.session.info.model_copy(deep=True) if result.session else Info()
        self._count_cost(info, seconds, but_for=best)
        self._count_cost(origin.info, seconds)
        if origin.messages:
            origin.save()
        if result.session:
            best.session.save()
        if stop:
            info.exit_status, code, reason = stop.status, stop.exit_code, str(stop)
        elif result.exit_code:
            info.exit_status, code = best.status, result.exit_code
            reason = f"No attempt passed. Attempt {result.number} came closest: {result.reason}"
        else:
            info.exit_status, code = Status.NEEDS_REVIEW, Status.NEEDS_REVIEW.exit_code
            reason = "No check ran, so the choice among the attempts is yours."
        return self._finished(result.session, code, f"Nothing was applied. {reason}", info)

    def _count_cost(self, info: Info, seconds: float, but_for: Attempt | None = None) -> None:
        """Add the attempts' model calls to `info`. `but_for` is one whose calls it has already."""
        info.elapsed_seconds = seconds
        for usage in (usage for attempt in self._attempts if attempt is not but_for for usage in attempt.usages):
            info.count(usage)

    def _finished(self, session: str, code: int, reason: str, info: Info) -> RunFinished:
        return RunFinished(session, code, reason, info, [attempt.result for attempt in self._attempts])

    def _attempt(self, result: AttemptInfo) -> Attempt:
        return self._attempts[result.number - 1]

    def _listen(self, number: int, event: Event) -> None:
        self._progress(number, event)
        if number == 1 and isinstance(event, StepFinished):
            self.files.refresh()
