"""One request, from the loop's point of view: where its actions run, and when its work is accepted."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Protocol

from astra.agent.acting import run_with_events
from astra.agent.context import context
from astra.agent.plan import BadPlanError, Plan, read_plan
from astra.agent.prompts import prompt
from astra.agent.tools.base import Action
from astra.base.text import listed
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop
from astra.events import CheckStarted, Emit, Notice
from astra.info import Verification
from astra.messages import CheckRun, Result
from astra.models.routing.jev import Jev
from astra.project.checks.check import Check, is_check
from astra.project.checks.discovery import custom, discover
from astra.project.checks.verifier import Verifier
from astra.project.map.context import RepoContext
from astra.sandbox.exec.output import Show, clipped
from astra.storage.sessions.state import TaskState
from astra.workbench.history.timeline import Author, Checkpoint
from astra.workbench.workbench import Workbench

MAX_REPAIRS = 2
_CHECK_OUTPUT = 1 << 20


class User(Protocol):
    """The person in an interactive session. Each method may block until they answer."""

    def objection(self, action: Action, task: "Task", cancel: Cancel) -> str | None:
        """Return None if the action may run, and otherwise the user's reason, which may be empty."""

    def allows_host(self, host: str, port: int) -> bool: ...


@dataclass
class Task:
    """Runs the loop's actions on a workbench, and judges the submitted work by the project's check."""

    workbench: Workbench
    repo_context: RepoContext
    jev: Jev
    user: User | None
    emit: Emit
    run_on: Callable[[str, str, Cancel], Result]
    """Runs a command in a throwaway copy of the sandbox whose workspace is a given tree."""
    whole_check: bool = False
    """Run the whole check at once, without first trying the tests that are nearest to the changes."""
    _repairs: int = 0
    _approved: str | None = None
    """The command that the user has just let through. It may install packages whatever the settings say."""
    _verifier: Verifier = field(init=False)

    def __post_init__(self) -> None:
        self._session, self._settings = self.workbench.session, self.workbench.settings
        conversation = self._session.state.conversation
        self._state = conversation.task = conversation.task or TaskState(after_step=self._session.info.n_steps)
        root, verify = self.workbench.root, self._settings.verify
        if self._state.checks is None or self._state.verify != verify:
            self._state.checks = [*map(asdict, [custom(root, verify)] if verify else discover(root))]
            self._state.verify = verify
        self.checks = [Check(**check) for check in self._state.checks]
        used = [] if self._settings.no_verify else self.checks
        self._verifier = Verifier(root, used, self.run_check, self._run_check_at_start, self.repo_context.tests_for)

    @property
    def is_chat(self) -> bool:
        return self.user is not None and not self._settings.plan

    def objection(self, action: Action, cancel: Cancel) -> str | None:
        reason = self.user.objection(action, self, cancel) if self.user else None
        self._approved = action.command if self.user and reason is None else None
        return reason

    def execute(self, action: Action, cancel: Cancel, show: Show, author: Author = "agent") -> Result:
        command, may_install = action.command, True if action.command == self._approved else None
        timeout = self._settings.action_timeout(action.timeout, is_check=is_check(command, self.checks))
        return self.workbench.execute(command, timeout or None, cancel, show, author=author, may_install=may_install)

    def guidance(self, command: str) -> str:
        return "\n\n".join(
            filter(None, [self.repo_context.instructions_for(command, self._changed()), *self.workbench.take_news()])
        )

    def review(self, report: str, cancel: Cancel) -> str | None:
        if self._settings.plan:
            return self._review_plan(report)
        changes = self.workbench.timeline.changes(self._checkpoints(cancel, everything=True))
        self._changed()
        verdict = self._verifier.verify(
            changes, cancel, narrow_first=self._repairs < MAX_REPAIRS and not self.whole_check
        )
        advice = None
        if verdict.state == "failed" and self._repairs < MAX_REPAIRS:
            advice = self.jev.recovery(
                verdict.check or "", [change.path for change in changes], verdict.failures, cancel
            )
        if advice == "broaden" and not self.whole_check:
            self.whole_check = True
            return self.review(report, cancel)
        return self.settle(verdict, may_repair=advice != "escalate")

    def settle(self, verdict: Verification, *, may_repair: bool = True) -> str | None:
        """Record the verdict. Then accept the work, ask for a repair, or stop."""
        verdict.repairs, self._session.info.verification = self._repairs, verdict
        if verdict.state == "failed" and self._repairs < MAX_REPAIRS and may_repair:
            return self._ask_for_repair(verdict)
        if verdict.state in ("failed", "blocked"):
            raise Stop(Status.VERIFICATION_FAILED, self.rejection(verdict))
        return None

    def rejection(self, verdict: Verification) -> str:
        if verdict.state == "failed":
            return f"`{verdict.check}` failed after {verdict.repairs} of {MAX_REPAIRS} repairs."
        return (
            f"`{verdict.check}` could not start. {verdict.detail} "
            "Resume with --setup auto to fetch what it needs, or with --no-verify to do without it."
        )

    def show_check(self, check: Check, cancel: Cancel, run: Callable[[Show], Result]) -> Result | None:
        """Ask for approval of a check, and run it with its output shown. Return None if the user declines."""
        if self.objection(Action(check.command), cancel) is not None:
            return None
        return run_with_events(CheckStarted(check.label, check.evidence), run, self.emit)

    def run_check(self, check: Check, cancel: Cancel) -> Result | None:
        timeout = self._settings.long_timeout or None
        run = partial(self.workbench.execute, check.command, timeout, cancel, max_output=_CHECK_OUTPUT, author="tool")
        if (result := self.show_check(check, cancel, run)) is None:
            return None
        output, last = clipped(result.output, self._settings.max_output), self._session.messages[-1]
        ran = CheckRun(command=check.command, returncode=result.returncode, output=output)
        extra = last.extra.model_copy(update={"checks": [*(last.extra.checks or ()), ran]})
        # The run is stored so that a replay can repeat it. The model is never sent a message's `extra`.
        self._session.replace_last(last.model_copy(update={"extra": extra}))
        return result

    def essentials(self) -> str:
        """Word what a compaction must not lose: the changed files, the rules, the plan and the last verdict."""
        state, verdict = self._session.state.conversation, self._session.info.verification
        paths = [change.path for change in self.workbench.timeline.changes(self._checkpoints(Cancel()))]
        lines = [f"Files that you have changed: {listed(paths, 60) or 'none'}"]
        if state.rules not in context(self._session.messages)[1].content:
            lines.append(state.rules)
        if state.plan:
            lines.append(f"The plan:\n{Plan.model_validate(state.plan)}")
        if verdict and verdict.check:
            lines.append(f"The last check, `{verdict.check}`, {verdict.state}.\n{(verdict.detail or '')[:1500]}")
        self.repo_context.restore([context(self._session.messages)[1].content])
        return "\n".join(lines)

    def _changed(self) -> list[str]:
        """Take the paths that have changed since the last call, and bring the repository map up to date."""
        changed = self.workbench.take_changed()
        self.repo_context.refresh(path for path in changed if path and not path.endswith("/"))
        return changed

    def _checkpoints(self, cancel: Cancel, *, everything: bool = False) -> list[Checkpoint]:
        saved = self.workbench.checkpoints(cancel, everything=everything)
        return [checkpoint for checkpoint in saved if checkpoint.step > self._state.after_step]

    def _review_plan(self, report: str) -> str | None:
        try:
            plan = read_plan(report)
        except BadPlanError as error:
            self._repairs += 1
            if self._repairs > MAX_REPAIRS:
                raise Stop(Status.REPEATED_FORMAT_ERROR, f"The model gave no valid plan. {error}") from None
            return str(error)
        self._session.state.conversation.plan = plan.model_dump()
        info = self._session.info
        info.submission, info.verification, info.planned = str(plan), Verification(state="unchanged"), True
        return None

    def _ask_for_repair(self, verdict: Verification) -> str:
        self._repairs += 1
        self.emit(Notice(f"The check failed. Repair {self._repairs} of {MAX_REPAIRS}."))
        old = f"These failed before you began, too: {listed(verdict.predating)}." if verdict.predating else ""
        return prompt(
            "check-failed", check=verdict.check, detail=verdict.detail, predating=old, left=MAX_REPAIRS - self._repairs
        )

    def _run_check_at_start(self, check: Check, cancel: Cancel) -> Result | None:
        self.emit(Notice("Running the check on the files as they were, to see what failed before", "progress"))
        try:
            return self.run_on(self._checkpoints(cancel)[0].before, check.command, cancel)
        except SandboxError:
            return None
