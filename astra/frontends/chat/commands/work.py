"""Planning, checking, and what needs no asking."""

from functools import partial
from typing import TYPE_CHECKING

from astra.agent import transcript
from astra.agent.plan import Plan
from astra.agent.prompts import prompt
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.events import Report
from astra.sandbox.network.policy import parse_rule

if TYPE_CHECKING:
    from astra.agent.task import Task
    from astra.frontends.chat.controller import Chat
    from astra.project.checks.check import Check


def plan(chat: "Chat") -> None:
    chat.seat.change(plan=not chat.seat.settings.plan)
    if run := chat.seat.run:  # This decides whether what background jobs write from now on is kept.
        run.bench.begin_turn(run.settings)
    on = "Plan mode is on: no file is changed, and each request ends in a plan."
    chat.emit(Notice(on if chat.seat.settings.plan else "Plan mode is off."))


def build(chat: "Chat") -> None:
    if not (latest := chat.seat.session.state.plan):
        raise UsageError("There is no plan yet. Turn on /plan, then say what you want.")
    chat.seat.change(plan=False)
    chat.request(prompt("build-plan", plan=Plan.model_validate(latest)), "build")


def verify(chat: "Chat", command: str = "") -> None:
    seat = chat.seat
    with chat.task() as run:
        run.bench.begin_turn(seat.settings.model_copy(update={"verify": command or seat.settings.verify}))
        seat.session.state.task, seat.session.state.news = None, ""
        try:
            run.wake(chat.cancel)
            task = run.task()
            if not task.checks:
                raise UsageError("astra found no check in this project. Name one: /verify CMD")
            outcomes = [_run_check(chat, task, check) for check in task.checks]
        finally:
            run.rest()
    if None in outcomes:
        return
    if command:
        seat.change(verify=command, no_verify=False)
    kept = " It is this session's check from now on." if command else ""
    passed = all(outcomes)
    chat.emit(Report(f"The check {'passed' if passed else 'failed'}.{kept}", tone="good" if passed else "bad"))


def _run_check(chat: "Chat", task: "Task", check: "Check") -> bool | None:
    """None if it was declined. The model hears the result with the next request."""
    if (
        result := task.show_check(check, chat.cancel, partial(task.execute, check.command, chat.cancel, author="tool"))
    ) is None:
        return None
    chat.cancel.check()
    session, seen = chat.seat.session, transcript.observation(check.command, result).content
    if result.returncode or not session.state.news:
        session.state.news = session.redact(prompt("user-ran", command=check.command, observation=seen))
    return result.returncode == 0


def yolo(chat: "Chat") -> None:
    chat.seat.change(yolo=not chat.seat.settings.yolo)
    on = "Commands now run without asking. New hosts and system packages still need your approval."
    chat.emit(Notice(on if chat.seat.settings.yolo else "Commands need your approval again."))


def allow(chat: "Chat", host: str) -> None:
    seat, rule = chat.seat, parse_rule(host)
    seat.change(allow_host=list(dict.fromkeys([*seat.settings.allow_host, str(rule)])))
    if run := seat.run:
        run.bench.network.allow(rule)
    chat.emit(Notice(f"The sandbox may now reach {rule}."))
