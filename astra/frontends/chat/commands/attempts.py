"""/attempts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from astra.agent.approval.questions import Card
from astra.base.text import counted, listed
from astra.errors import AstraError, UsageError
from astra.events import AttemptEvent, Event, Notice, Replied, RunFinished
from astra.frontends.chat.changes import file_changes
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Changed, Report
from astra.messages import Request, Usage
from astra.models.endpoint import Endpoint
from astra.storage.sessions.state import SandboxState
from astra.workbench.history.timeline import Timeline

_ARGUMENTS = r"(?s)([0-9]{1,9})\s+(?:(?:-m|--model)\s+(\S+)\s+)?(?!(?:-m|--model)\s)(\S.*)"


def attempts(chat: ChatContext, argument: str) -> None:
    from astra.runtime.attempts import entrants

    if not (found := re.fullmatch(_ARGUMENTS, argument)):
        raise UsageError("Usage: /attempts N [-m MODEL,MODEL] REQUEST")
    active, count, models, text = chat.active, int(found[1]), entrants.model_names(found[2]), found[3]
    entrants.check_request(count, models, active.settings)
    endpoints = entrants.endpoints(active.launch, active.endpoint, models, count)
    if not (active.settings.yolo or chat.user.ask(_card(chat, endpoints), chat.cancel).yes):
        return chat.emit(Notice("Nothing was run."))
    request, before = chat.with_images(text), active.session.info.n_steps
    try:
        end = _run_contest(chat, endpoints, request, is_auto=active.settings.auto and not models)
    except AstraError as error:
        chat.exit_code = error.exit_code
        raise
    else:
        chat.exit_code = end.exit_code
        _report(chat, end, before)
    finally:
        if not chat.cancel.reason:
            chat.warm_up()
    return None


def _card(chat: ChatContext, endpoints: Sequence[Endpoint]) -> Card:
    limit, names = chat.active.settings.cost_limit, dict.fromkeys(endpoint.name for endpoint in endpoints)
    notes = [
        f"Each works on a copy of its own, with {listed([*names])}, and reaches only the hosts that you have allowed.",
        "Only the winner's changes reach your folder. This session's background jobs end.",
        f"Together they may spend ${limit:g}." if limit else "There is no limit on their cost.",
    ]
    return Card(f"Let {counted(len(endpoints), 'attempt')} run commands without asking?", notes=notes)


def _run_contest(chat: ChatContext, endpoints: Sequence[Endpoint], request: Request, *, is_auto: bool) -> RunFinished:
    from astra.runtime.attempts.contest import Contest

    def emit(event: Event) -> None:
        if not isinstance(event, AttemptEvent):
            chat.emit(event)

    def confirm(question: str) -> bool:
        return chat.user.confirm(question, chat.cancel)

    active, session = chat.active, chat.active.session
    chat.emit(Notice("Stopping the sandbox", "progress"))
    active.stop()
    if not session.entries("checkpoint"):  # The stop has dropped a session in which nothing had happened.
        session.state.sandbox = SandboxState(declared=session.state.sandbox.declared)
    launch = replace(active.launch, settings=active.settings.model_copy(update={"auto": is_auto}), emit=emit)
    contest = Contest(launch, endpoints, None if chat.is_piped else confirm, servers=active.servers)
    end = contest.run(request, chat.cancel)
    if end.session == session.id:
        session.info.mode = "interactive"
        session.save()
    return end


def _report(chat: ChatContext, end: RunFinished, steps_before: int) -> None:
    from astra.frontends.console.attempts import legend, table_lines
    from astra.frontends.console.summary import verification_rows

    table = [("", line) for line in (*table_lines(end.attempts), legend(end.attempts))]
    if not (winner := next((each for each in end.attempts if each.won), None)):
        return chat.emit(Report(end.reason, table, "bad"))
    timeline = Timeline(chat.active.session, chat.active.launch.home.trees)
    if files := file_changes(timeline, [saved for saved in timeline.checkpoints if saved.step > steps_before]):
        chat.emit(Changed(files))
    chat.emit(Replied(end.info.submission or "", Usage()))
    chat.emit(Report("Attempts", table))
    rows = [row for row in verification_rows(end.info.verification) if row[1]] if end.info.verification else []
    title = f"Attempt {winner.number} won, and the chat goes on from it. {end.reason}".strip()
    return chat.emit(Report(title, rows, "bad" if end.exit_code else "good"))
