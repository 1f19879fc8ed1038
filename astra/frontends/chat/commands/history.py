"""/rewind and /fork, and what the other commands on a session's history share with them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from astra.agent import transcript
from astra.agent.approval.questions import Card, Menu
from astra.agent.requests import PastRequest, as_typed, requests
from astra.base.text import counted, listed
from astra.base.threads import wait_until_done
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.commands.sessions import switch_to
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report, Unsent
from astra.messages import Message

if TYPE_CHECKING:
    from astra.storage.trees.plan import PlannedChange
    from astra.workbench.workspace.host import HostWorkspace
    from astra.workbench.workspace.operations import Operation

T = TypeVar("T")


def rewind(chat: ChatContext, step: str = "") -> None:
    from astra.runtime.forking import plan_rewind, typed_after

    def plan(workspace: "HostWorkspace") -> "Operation":
        assert target is not None
        return plan_rewind(chat.active.launch.home, workspace, target, kept.append)

    require_steps(chat)
    if (target := _parse_step(step) if step else _pick_target(chat)) is None:
        return
    kept: list[str] = []
    last = chat.active.session.info.n_steps
    place = f"step {target}" if isinstance(target, int) else f'just before "{target.label}"'
    shown, typed = on_workspace(chat, lambda workspace: (plan(workspace), typed_after(workspace.timeline, target)))
    notes = [f"This also takes back what you changed with ! or /shell: {listed(typed)}"] if typed else []
    # The commands that came before a message stay, so the model has to hear of them again.
    ran = None if isinstance(target, int) else chat.active.session.messages[target.position].extra.ran
    if confirm(chat, f"Rewind to {place}?", shown, notes):
        unchanged = with_sandbox_stopped(chat, lambda workspace: carry_out(plan(workspace)))
        chat.active.session.state.conversation.ran = ran or []
        chat.show_session()
        chat.emit(outcome(f"Rewound to {place}", unchanged))
        chat.emit(Notice(f"All as it was is kept: `astra rewind {kept[0]} --step {last}` brings it back."))
        if isinstance(target, PastRequest):
            chat.emit(Unsent(as_typed(target.text)))


def fork(chat: ChatContext, step: str = "") -> None:
    from astra.runtime.forking import fork_session

    require_steps(chat)
    active, parent = chat.active, chat.active.session.id
    active.session.save()
    forked = fork_session(active.launch.home, parent, _parse_step(step) if step else None, {})
    switch_to(chat, forked, {"env": active.settings.env})
    chat.emit(Notice(f"This fork of {parent} works on a copy. `astra apply {forked}` brings its changes over."))


def require_steps(chat: ChatContext) -> None:
    if not chat.active.session.messages:
        raise UsageError("Nothing has happened in this session yet.")


def on_workspace(chat: ChatContext, plan: "Callable[[HostWorkspace], T]") -> T:
    """Call `plan` with the session's workspace. A running sandbox keeps its jobs."""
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


def with_sandbox_stopped(chat: ChatContext, work: "Callable[[HostWorkspace], T]") -> T:
    """Stop the sandbox, call `work` with the session's workspace, and start the sandbox again."""
    chat.emit(Notice("Stopping the sandbox", "progress"))
    chat.active.stop()
    try:
        with chat.active.launch.home.at_rest(chat.active.session, chat.emit) as workspace:
            return work(workspace)
    finally:
        if not chat.cancel.reason:
            chat.warm_up()


def confirm(chat: ChatContext, question: str, operation: "Operation", notes: Sequence[str] = ()) -> bool:
    from astra.frontends.console.diff import plan_lines

    paths = "\n".join(line.strip() for line in plan_lines(operation.steps)) or "No file changes."
    if not (is_confirmed := chat.user.ask(Card(question, paths, notes), chat.cancel).yes):
        chat.emit(Notice("Nothing was changed."))
    return is_confirmed


def carry_out(operation: "Operation") -> "list[PlannedChange]":
    """Make the changes, and return those that clashed or could not be written."""
    return [*operation.clashes, *operation.carry_out()]


def outcome(done: str, unchanged: "list[PlannedChange]", remark: str = "") -> Report:
    from astra.frontends.console.diff import plan_lines

    if not unchanged:
        return Report(f"{done}. {remark}".strip(), tone="good")
    rows = [("", line.strip()) for line in plan_lines(unchanged)]
    return Report(f"{done}, except for {counted(len(unchanged), 'path')}. {remark}".strip(), rows, "bad")


def _pick_target(chat: ChatContext) -> int | PastRequest | None:
    """List the user's messages, each with its steps under it. The latest message is chosen at first."""
    messages = chat.active.session.messages
    replies = [reply for reply, _ in transcript.steps(messages)]
    choices: list[tuple[int | PastRequest, tuple[str, str]]] = []
    latest, undone = 0, [task.position for task in chat.undone_tasks()]
    for request in requests(messages):
        latest = len(choices)
        choices.append((request, (request.label + " (undone)" * (request.position in undone), "")))
        choices += [(step, (f"  step {step}", _summary(replies[step - 1]))) for step in request.steps]
    menu = Menu("Rewind to just before a message, or just after a step", [row for _, row in choices], latest)
    position = chat.user.choose(menu, chat.cancel)
    return None if position is None else choices[position][0]


def _summary(reply: Message) -> str:
    parsed = transcript.parsed(reply)
    commands = [f"$ {_first_line(action.command)}" for action in parsed.actions if action.command]
    return "  ".join(commands)[:200] or _first_line(parsed.prose) or "no action"


def _first_line(text: str) -> str:
    return text[:200].split("\n")[0]


def _parse_step(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise UsageError("Give the number of a step, or none to choose from a list. 0 is the start.")
    return int(text)
