"""One request, from the loop's point of view: where its actions run, and when its work is accepted."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Protocol

from astra.agent.acting import run_with_events
from astra.agent.briefing import working_rules
from astra.agent.check_runs import CheckRuns, Scratch
from astra.agent.context import context
from astra.agent.parse.pauses import has_question
from astra.agent.plan import BadPlanError, Plan, is_meant_as_plan, read_plan
from astra.agent.prompts import prompt
from astra.agent.requests import undone_note, undone_tasks
from astra.agent.review import MAX_REPAIRS, Reviewer
from astra.agent.tools.base import Action
from astra.base.text import listed
from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import CheckStarted, Emit
from astra.info import Verification
from astra.messages import Result
from astra.models.routing.jev import Jev
from astra.project.checks.check import Check, is_check
from astra.project.checks.discovery import custom, discover
from astra.project.checks.verifier import Verifier
from astra.project.map.context import RepoContext
from astra.sandbox.exec.output import Show
from astra.storage.sessions.state import TaskState
from astra.workbench.history.timeline import Author, Checkpoint
from astra.workbench.workbench import Workbench

CHECK_TOOL = "check"
"""The `tool` of the action with which astra asks to run the check itself."""


class User(Protocol):
    """The person in an interactive session. Each method may block until they answer."""

    @property
    def wants_plan(self) -> bool:
        """Whether the user has plan mode on at this moment."""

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
    scratch: Scratch
    whole_check: bool = False
    """Run the whole check at once, without first trying the tests that are nearest to the changes."""
    _bad_plans: int = 0
    _questions: int = 0
    _approved: str | None = None
    """The command that the user has just let through. It may install packages whatever the settings say."""

    def __post_init__(self) -> None:
        self._session, self._settings = self.workbench.session, self.workbench.settings
        self._has_planned_for_user = bool(self.user and self.user.wants_plan and self._settings.plan)
        self._mode_news = ""
        conversation = self._session.state.conversation
        self._state = conversation.task = conversation.task or TaskState(after_step=self._session.info.n_steps)
        root, verify = self.workbench.root, self._settings.verify
        if self._state.checks is None or self._state.verify != verify:
            self._state.checks = [*map(asdict, [custom(root, verify)] if verify else discover(root))]
            self._state.verify = verify
        self.checks = [Check(**check) for check in self._state.checks]
        used = [] if self._settings.no_verify else self.checks
        self._runs = CheckRuns(self.workbench, self.show_check, self.scratch, self.emit)
        verifier = Verifier(root, used, self.repo_context.tests_for)
        self.reviewer = Reviewer(verifier, self._runs, self.jev, self.emit, self.whole_check)

    @property
    def is_chat(self) -> bool:
        return self.is_question or self.user is not None

    @property
    def is_question(self) -> bool:
        return self._settings.plan and self.user is None and self._session.state.conversation.is_question

    @property
    def rules(self) -> str:
        return working_rules(self.workbench, self.checks, is_chat=self.user is not None, is_question=self.is_question)

    def ending(self, prose: str) -> Status | None:
        if self.is_question or not self._settings.plan:
            return Status.ANSWERED if self.is_chat else None
        return Status.SUBMITTED if is_meant_as_plan(prose) else Status.ANSWERED if has_question(prose) else None

    def news(self, cancel: Cancel) -> str:
        self._follow_mode(cancel)
        news, self._mode_news = self._mode_news, ""
        return news

    def objection(self, action: Action, cancel: Cancel) -> str | None:
        reason = self.user.objection(action, self, cancel) if self.user else None
        self._approved = action.command if self.user and reason is None else None
        return reason

    def execute(self, action: Action, cancel: Cancel, show: Show, author: Author = "agent") -> Result:
        command, may_install = action.command, True if action.command == self._approved else None
        timeout = self._settings.action_timeout(action.timeout, is_check=is_check(command, self.checks))
        self._follow_mode(cancel)
        self._runs.notice(command)
        return self.workbench.execute(command, timeout or None, cancel, show, author=author, may_install=may_install)

    def guidance(self, command: str) -> str:
        return "\n\n".join(
            filter(None, [self.repo_context.instructions_for(command, self._changed()), *self.workbench.take_news()])
        )

    def review(self, report: str, cancel: Cancel) -> str | None:
        if self.is_question:
            return None
        if self._settings.plan:
            return self._review_plan(report)
        checkpoints = self._checkpoints(cancel, everything=True)
        self._changed()
        return self.reviewer.review(checkpoints, cancel)

    def show_check(self, check: Check, cancel: Cancel, run: Callable[[Show], Result]) -> Result | None:
        """Ask for approval of a check, and run it with its output shown. Return None if the user declines."""
        if self.objection(Action(check.plain_command, CHECK_TOOL), cancel) is not None:
            return None
        return run_with_events(CheckStarted(check.label, check.evidence), run, self.emit)

    def essentials(self) -> str:
        """Word what a compaction must not lose: the changed files, the rules, the plan and the last verdict."""
        state, verdict = self._session.state.conversation, self._session.info.verification
        paths = [change.path for change in self.workbench.timeline.changes(self._checkpoints(Cancel()))]
        lines = [f"Files that you have changed: {listed(paths, 60) or 'none'}"]
        if undone := undone_tasks(self._session.messages, self.workbench.timeline.checkpoints):
            lines.append(undone_note(undone))
        if state.rules not in context(self._session.messages)[1].content:
            lines.append(state.rules)
        if state.plan:
            lines.append(f"The plan:\n{Plan.model_validate(state.plan)}")
        if verdict and verdict.check:
            lines.append(f"The last check, `{verdict.check}`, {verdict.state}.\n{(verdict.detail or '')[:1500]}")
        self.repo_context.restore([context(self._session.messages)[1].content])
        return "\n".join(lines)

    def _follow_mode(self, cancel: Cancel) -> None:
        """Start or stop planning, if the user has turned plan mode on or off during the task."""
        if not self.user or (plans := self.user.wants_plan) == self._has_planned_for_user:
            return
        self.workbench.checkpoints(cancel)  # What was done so far falls under the mode that it was done in.
        state, old_rules = self._session.state.conversation, self.rules
        self._has_planned_for_user, self._settings = plans, self._settings.model_copy(update={"plan": plans})
        self.workbench.begin_turn(self._settings)
        state.rules = state.rules.replace(old_rules, self.rules)
        self._mode_news = prompt("plan-on" if plans else "plan-off", rules=self.rules)

    def _changed(self) -> list[str]:
        """Take the paths that have changed since the last call, and bring the repository map up to date."""
        changed = self.workbench.take_changed()
        self.repo_context.refresh(path for path in changed if path and not path.endswith("/"))
        return changed

    def _checkpoints(self, cancel: Cancel, *, everything: bool = False) -> list[Checkpoint]:
        saved = self.workbench.checkpoints(cancel, everything=everything)
        return [checkpoint for checkpoint in saved if checkpoint.step > self._state.after_step]

    def _review_plan(self, report: str) -> str | None:
        info, is_question = self._session.info, has_question(report) and not is_meant_as_plan(report)
        if is_question and self.is_chat:
            info.verification = Verification(state="unchanged")
            return None
        if is_question and self._questions < MAX_REPAIRS:
            self._questions += 1
            return prompt("plan-alone")
        try:
            plan = read_plan(report)
        except BadPlanError as error:
            self._bad_plans += 1
            if self._bad_plans > MAX_REPAIRS:
                raise Stop(Status.REPEATED_FORMAT_ERROR, f"The model gave no valid plan. {error}") from None
            return str(error)
        self._session.state.conversation.plan = plan.model_dump()
        info.submission, info.verification, info.planned = str(plan), Verification(state="unchanged"), True
        return None
