"""Going back, going aside, and looking inside."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from astra.agent import transcript
from astra.chat.commands.sessions import switch_to
from astra.chat.events import Report, Takeover
from astra.errors import UsageError
from astra.events import Notice
from astra.questions import Card, Menu
from astra.text import counted
from astra.threads import result

if TYPE_CHECKING:
    from astra.chat.controller import Chat
    from astra.workbench.ground import Ground
    from astra.workbench.operations import Operation


def undo(chat: "Chat") -> None:
    from astra.workbench import operations

    with _stopped(chat) as ground:
        operation = operations.undo(ground)
        if not operation.plan.steps:
            chat.emit(Notice("There is nothing to undo."))
        elif report := _carry_out(chat, operation, "/undo again takes it back."):
            chat.emit(report)


def rewind(chat: "Chat", step: str = "") -> None:
    from astra.runtime.forking import plan_rewind

    _require_steps(chat)
    if (number := _step(step) if step else _pick_step(chat)) is None:
        return
    kept: list[str] = []
    with _stopped(chat) as ground:
        last, operation = ground.session.info.n_steps, plan_rewind(chat.seat.launch.home, ground, number, kept.append)
        if report := _carry_out(chat, operation, ""):
            chat.show_session()
            chat.emit(report)
            chat.emit(Notice(f"All as it was is kept: `astra rewind {kept[0]} --step {last}` brings it back."))


def fork(chat: "Chat", step: str = "") -> None:
    from astra.runtime.forking import fork_session

    _require_steps(chat)
    seat, parent = chat.seat, chat.seat.session.id
    seat.session.save()
    forked = fork_session(seat.launch.home, parent, _step(step) if step else None, {})
    switch_to(chat, forked, {"env": seat.settings.env})
    chat.emit(Notice(f"This fork of {parent} works on a copy. `astra apply {forked}` brings its changes over."))


def shell(chat: "Chat") -> None:
    if not _has_terminal():
        raise UsageError("/shell needs a terminal.")
    with chat.task() as run:
        try:
            run.wake(chat.cancel)
            greeting = "This is the sandbox. `exit` takes you back to astra."
            with run.bench.terminal(chat.cancel) as attach:  # On this thread, no signal cuts the recording short.
                chat.emit(takeover := Takeover(greeting, attach))
                try:
                    code = result(takeover.future, chat.cancel)
                finally:
                    takeover.future.cancel()
        finally:
            run.rest()
    chat.emit(Notice(f"The shell exited with {code}. What you changed there counts as part of the last step."))


@contextmanager
def _stopped(chat: "Chat") -> Iterator["Ground"]:
    """Files are restored only while nothing can write to them."""
    _require_steps(chat)
    seat = chat.seat
    chat.emit(Notice("Stopping the sandbox", "progress"))
    seat.stop(chat.cancel)
    try:
        yield seat.launch.home.ground(seat.session, chat.emit)
    finally:
        if not chat.cancel.reason:
            chat.warm_up()


def _carry_out(chat: "Chat", operation: "Operation", remark: str) -> Report | None:
    from astra.console.diff import plan_lines

    paths = "\n".join(line.strip() for line in plan_lines(operation.plan.steps)) or "No file changes."
    if not chat.person.ask(Card(f"{operation.title}?", paths), chat.cancel).yes:
        chat.emit(Notice("Nothing was changed."))
        return None
    if left := [*operation.plan.clashes, *operation.carry_out()]:
        rows = [("", line.strip()) for line in plan_lines(left)]
        return Report(f"Done, except for {counted(len(left), 'path')}.", rows, "bad")
    return Report(f"Done. {remark}".strip(), tone="good")


def _pick_step(chat: "Chat") -> int | None:
    rows = [("0", "The start")]
    for number, (reply, _) in enumerate(transcript.steps(chat.seat.session.messages), 1):
        parsed = transcript.parsed(reply)
        rows.append((str(number), (f"$ {parsed.command}" if parsed.command else parsed.prose)[:200].split("\n")[0]))
    position = chat.person.choose(Menu("Rewind to just after which step?", rows[::-1]), chat.cancel)
    return None if position is None else len(rows) - 1 - position


def _has_terminal() -> bool:
    """The full-screen app puts streams of its own in place of the usual ones."""
    return os.isatty(0) and os.isatty(1)


def _step(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise UsageError("Give the number of a step. 0 is the start.")
    return int(text)


def _require_steps(chat: "Chat") -> None:
    if not chat.seat.session.messages:
        raise UsageError("Nothing has happened in this session yet.")
