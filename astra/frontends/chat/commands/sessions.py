"""/new, /resume, /history, /clear, /compact and /init."""

from dataclasses import replace
from typing import Any

from astra.agent.approval.questions import Menu
from astra.agent.context import clear_mark, context
from astra.agent.prompts import prompt
from astra.base.text import counted
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Opened, Report
from astra.models.endpoint import Endpoint, NoKeyError
from astra.runtime.launch import Launch
from astra.storage.sessions.listing import overview

_MAX_LISTED = 20


def new(chat: ChatContext) -> None:
    """Start a new session with the command line's options and the model that is now in use."""
    active = chat.active
    # Consent to the project's container files was for the files as they were then, so the new session asks.
    flags = {name: value for name, value in chat.flags.items() if not (value and name in ("devcontainer", "compose"))}
    flags["auto"] = active.settings.auto
    active.open(flags, active.launch.workspace, None, lambda _: active.endpoint)
    chat.show_session()
    chat.warm_up()


def resume(chat: ChatContext, name: str = "") -> None:
    active = chat.active
    if not name:
        others = [row for row in _sessions(chat) if row["id"] != active.session.id]
        if not others:
            raise UsageError("There is no other session to resume.")
        menu = Menu("Resume a session", [(row["id"], _describe(chat, row)) for row in others])
        if (position := chat.user.choose(menu, chat.cancel)) is None:
            return
        name = others[position]["id"]
    if active.launch.home.sessions.resolve(name) == active.session.id:
        raise UsageError("You are in that session.")
    switch_to(chat, name)


def switch_to(chat: ChatContext, name: str, flags: dict[str, Any] | None = None) -> None:
    current = chat.active.endpoint

    def choose(launch: Launch) -> Endpoint:
        """Keep the current key, which may be stored nowhere, if the other session uses the same address."""
        try:
            endpoint = launch.endpoint()
        except NoKeyError as error:
            endpoint = error.endpoint
        return replace(endpoint, key=current.key) if current.key and endpoint.base_url == current.base_url else endpoint

    chat.active.open(flags or {}, None, name, choose)
    chat.show_session()
    chat.warm_up()


def history(chat: ChatContext) -> None:
    rows = _sessions(chat)
    more = [("", f"and {len(rows) - _MAX_LISTED:,} more: astra sessions list")] if rows[_MAX_LISTED:] else []
    listed = [(row["id"], _describe(chat, row)) for row in rows[:_MAX_LISTED]]
    chat.emit(Report("Sessions" if rows else "There are no sessions yet.", listed + more))


def clear(chat: ChatContext) -> None:
    session = chat.active.session
    session.state.conversation.ran = []
    if len(context(session.messages)) > 1:
        session.info.tokens.last_context = 0
        session.state.conversation.plan = None
        session.append(clear_mark())
    chat.emit(Opened(session.id, str(chat.active.launch.workspace), [Notice("The model's context is empty.")]))


def compact(chat: ChatContext) -> None:
    session = chat.active.session
    if len(context(session.messages)) < 2:
        raise UsageError("The context is empty.")
    run = chat.start_run()
    run.begin_turn(chat.cancel)
    run.abandon_turn()
    window = run.window(run.task())
    before = window.tokens()
    if not window.compact(before):
        return chat.emit(Notice("The context is too short to compact."))
    session.info.tokens.last_context = after = window.tokens()
    return chat.emit(Report(f"Compacted from about {before:,} to {counted(after, 'token')}.", tone="good"))


def init(chat: ChatContext) -> None:
    chat.request(prompt("init"), "build")


def _sessions(chat: ChatContext) -> list[dict[str, Any]]:
    """List the sessions, with this workspace's ahead of the others and the newest first in each group."""
    rows = [row for row in overview() if row["title"]]
    return sorted(rows, key=lambda row: row["workspace"] != str(chat.active.launch.workspace))


def _describe(chat: ChatContext, row: dict[str, Any]) -> str:
    place = "" if row["workspace"] == str(chat.active.launch.workspace) else f" (in {row['workspace']})"
    mark = " (this one)" if row["id"] == chat.active.session.id else place
    return f"{row['updated'][5:16].replace('T', ' ')}  {' '.join(row['title'][:80].split())}{mark}"
