"""/build, /verify and /allow."""

from functools import partial
from typing import TYPE_CHECKING

from astra.agent import transcript
from astra.agent.plan import Plan
from astra.agent.prompts import prompt
from astra.agent.tools.base import Action
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report
from astra.sandbox.network.policy import parse_rule

if TYPE_CHECKING:
    from astra.agent.task import Task
    from astra.project.checks.check import Check


def build(chat: ChatContext) -> None:
    if not (latest := chat.active.session.state.conversation.plan):
        raise UsageError("There is no plan yet. Turn on /plan, then say what you want.")
    chat.active.change(plan=False)
    chat.request(prompt("build-plan", plan=Plan.model_validate(latest)), "build")


def verify(chat: ChatContext, command: str = "") -> None:
    active = chat.active
    with chat.task() as run:
        run.workbench.begin_turn(active.settings.model_copy(update={"verify": command or active.settings.verify}))
        active.session.state.conversation.task, active.session.state.conversation.news = None, ""
        try:
            run.begin_turn(chat.cancel)
            task = run.task()
            if not task.checks:
                raise UsageError("astra found no check in this project. Name one: /verify CMD")
            outcomes = [_run_check(chat, task, check) for check in task.checks]
        finally:
            run.abandon_turn()
    if None in outcomes:
        return
    if command:
        active.change(verify=command, no_verify=False)
    kept = " It is this session's check from now on." if command else ""
    passed = all(outcomes)
    chat.emit(Report(f"The check {'passed' if passed else 'failed'}.{kept}", tone="good" if passed else "bad"))


def _run_check(chat: ChatContext, task: "Task", check: "Check") -> bool | None:
    """Say whether the check passed, or return None if it was declined.

    The model gets the result with the next request.
    """
    action = Action(check.command)
    if (
        result := task.show_check(check, chat.cancel, partial(task.execute, action, chat.cancel, author="tool"))
    ) is None:
        return None
    chat.cancel.check()
    session = chat.active.session
    if result.returncode or not session.state.conversation.news:
        session.state.conversation.news = session.redact(transcript.user_ran(check.plain_command, result))
    return result.returncode == 0


def allow(chat: ChatContext, host: str) -> None:
    active, rule = chat.active, parse_rule(host)
    active.change(allow_host=list(dict.fromkeys([*active.settings.allow_host, str(rule)])))
    if run := active.run:
        run.workbench.network.allow(rule)
    chat.emit(Notice(f"The sandbox may now reach {rule}."))
