"""/undo, /rewind, /fork and /shell."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from astra.agent import transcript
from astra.agent.approval.questions import Card, Menu
from astra.base.text import counted
from astra.base.threads import wait_for, wait_until_done
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.commands.sessions import switch_to
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report, TerminalHandover

if TYPE_CHECKING:
    from astra.workbench.workspace.host import HostWorkspace
    from astra.workbench.workspace.operations import Operation

    Planner = Callable[[HostWorkspace], Operation]

T = TypeVar("T")


def undo(chat: ChatContext) -> None:
    from astra.workbench.workspace import operations

    require_steps(chat)
    if not (operation := on_workspace(chat, operations.undo)).steps:
        chat.emit(Notice("There is nothing to undo."))
    elif _confirm(chat, operation):
        chat.emit(_perform(chat, operations.undo, "/undo again takes it back."))


def rewind(chat: ChatContext, step: str = "") -> None:
    from astra.runtime.forking import plan_rewind

    require_steps(chat)
    if (number := _parse_step(step) if step else _pick_step(chat)) is None:
        return
    kept: list[str] = []
    last, plan = (
        chat.active.session.info.n_steps,
        partial(plan_rewind, chat.active.launch.home, step=number, kept_as=kept.append),
    )
    if _confirm(chat, on_workspace(chat, plan)):
        report = _perform(chat, plan, "")
        chat.show_session()
        chat.emit(report)
        chat.emit(Notice(f"All as it was is kept: `astra rewind {kept[0]} --step {last}` brings it back."))


def fork(chat: ChatContext, step: str = "") -> None:
    from astra.runtime.forking import fork_session

    require_steps(chat)
    active, parent = chat.active, chat.active.session.id
    active.session.save()
    forked = fork_session(active.launch.home, parent, _parse_step(step) if step else None, {})
    switch_to(chat, forked, {"env": active.settings.env})
    chat.emit(Notice(f"This fork of {parent} works on a copy. `astra apply {forked}` brings its changes over."))


def shell(chat: ChatContext) -> None:
    if not chat.has_terminal:
        raise UsageError("/shell needs a terminal.")
    with chat.task() as run:
        try:
            run.begin_turn(chat.cancel)
            greeting = "This is the sandbox. `exit` takes you back to astra."
            # Only the shell runs on the main thread. Its changes are recorded here, safe from signals.
            # interrupt that.
            with run.workbench.terminal(chat.cancel) as attach:
                chat.emit(handover := TerminalHandover(greeting, attach))
                try:
                    code = wait_for(handover.future, chat.cancel)
                finally:
                    handover.future.cancel()
        finally:
            run.abandon_turn()
    chat.emit(Notice(f"The shell exited with {code}. What you changed there counts as part of the last step."))


def on_workspace(chat: ChatContext, plan: "Callable[[HostWorkspace], T]") -> T:
    """Call `plan` with the session's workspace. A running sandbox keeps its jobs, as the user may yet decline."""
    active = chat.active
    if (
        active.run
        and active.starting
        and wait_until_done(active.starting, chat.cancel)
        and not active.starting.exception()
    ):
        return active.run.workbench.preview(plan, chat.cancel)
    chat.cancel.check()
    active.stop()
    with active.launch.home.at_rest(active.session, chat.emit) as workspace:
        return plan(workspace)


def _confirm(chat: ChatContext, operation: "Operation") -> bool:
    from astra.frontends.console.diff import plan_lines

    paths = "\n".join(line.strip() for line in plan_lines(operation.steps)) or "No file changes."
    if not (is_confirmed := chat.user.ask(Card(f"{operation.title}?", paths), chat.cancel).yes):
        chat.emit(Notice("Nothing was changed."))
    return is_confirmed


def _perform(chat: ChatContext, plan: "Planner", remark: str) -> Report:
    """Do the undo or the rewind. The sandbox is stopped first, or a background job could write the changes again."""
    from astra.frontends.console.diff import plan_lines

    chat.emit(Notice("Stopping the sandbox", "progress"))
    chat.active.stop()
    try:
        with chat.active.launch.home.at_rest(chat.active.session, chat.emit) as workspace:
            operation = plan(workspace)
            unchanged = [*operation.clashes, *operation.carry_out()]
    finally:
        if not chat.cancel.reason:
            chat.warm_up()
    if unchanged:
        rows = [("", line.strip()) for line in plan_lines(unchanged)]
        return Report(f"Done, except for {counted(len(unchanged), 'path')}.", rows, "bad")
    return Report(f"Done. {remark}".strip(), tone="good")


def _pick_step(chat: ChatContext) -> int | None:
    rows = [("0", "The start")]
    for number, (reply, _) in enumerate(transcript.steps(chat.active.session.messages), 1):
        parsed = transcript.parsed(reply)
        commands = [f"$ {_first_line(action.command)}" for action in parsed.actions if action.command]
        rows.append((str(number), "  ".join(commands)[:200] or _first_line(parsed.prose)))
    position = chat.user.choose(Menu("Rewind to just after which step?", rows[::-1]), chat.cancel)
    return None if position is None else len(rows) - 1 - position


def _first_line(text: str) -> str:
    return text[:200].split("\n")[0]


def _parse_step(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise UsageError("Give the number of a step. 0 is the start.")
    return int(text)


def require_steps(chat: ChatContext) -> None:
    if not chat.active.session.messages:
        raise UsageError("Nothing has happened in this session yet.")
