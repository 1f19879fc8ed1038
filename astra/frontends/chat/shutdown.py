"""Closes a chat, and prints a summary that stays on the terminal."""

from collections.abc import Callable, Iterator

from astra.base.text import counted, listed
from astra.base.threads import call_after
from astra.events import Notice
from astra.frontends.chat.controller import Chat
from astra.frontends.console.summary import totals


def close_chat(chat: Chat, say: Callable[[str], object]) -> None:
    with call_after(1, lambda: say("Saving the session…")):
        chat.close()
    for line in _exit_summary(chat):
        say(line)


def _exit_summary(chat: Chat) -> Iterator[str]:
    """Yield the warnings that were never shown, then the session's totals and the commands to go on with."""
    while not chat.events.empty():
        if isinstance(event := chat.events.get(), Notice) and event.level == "warning":
            yield event.text
    name, info = chat.active.session.id, chat.active.session.info
    if not chat.active.session.messages:
        return
    yield f"{counted(info.n_steps, 'step')} · {totals(info.tokens, info.cost)}"
    if changed := info.sandbox.changed_files:
        next_command = "apply" if info.sandbox.copy_folder else "undo"
        yield f"Changed {counted(changed, 'file')}: astra diff {name}, astra {next_command} {name}"
    if info.sandbox.held:
        yield f"Held back {listed(info.sandbox.held)}: astra apply {name}"
    if info.sandbox.branches:
        yield f"Commits are on {listed(info.sandbox.branches)}"
    yield f"Go on with: astra resume {name}"
