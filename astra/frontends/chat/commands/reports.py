"""/status, /tokens, /diff, /copy and /trace."""

from astra.agent.requests import tasks
from astra.agent.trace import traces
from astra.base.text import counted, listed, size, visible
from astra.errors import UsageError
from astra.events import Notice, Replied
from astra.frontends.chat.changes import file_changes
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Changed, Copied, Report
from astra.frontends.chat.status import ChatStatus
from astra.frontends.chat.turn import history_events
from astra.workbench.history.timeline import Timeline
from astra.workbench.history.undos import standing


def status(chat: ChatContext) -> None:
    active, current = chat.active, ChatStatus.of(chat.active)
    settings, info = active.settings, active.session.info
    limits = f"{size(settings.memory)} of memory, {settings.cpus:g} CPUs"
    hosts = f"{listed(settings.allow_host)}; asks about others" if settings.allow_host else "asks about each host"
    verdict = info.verification
    rows = [
        (
            "Workspace",
            f"{active.launch.workspace}{' (on a copy)' if settings.on_copy else ' (mounted)' * settings.mount}",
        ),
        ("Model", f"{current.model} at {active.endpoint.title}"),
        ("Mode", " ".join([current.mode, *current.badges])),
        ("Sandbox", f"{current.sandbox}: {settings.image or 'the default image'}, {limits}"),
        ("Network", "any public host" if settings.network == "public" else hosts),
        ("Check", "off" if settings.no_verify else settings.verify or "whichever astra finds"),
        ("Last check", f"{verdict.state}: {verdict.check}" if verdict and verdict.check else "none"),
        ("So far", f"{counted(info.n_steps, 'step')}, {current.cost}"),
    ]
    chat.emit(Report(f"Session {active.session.id}", rows))


def tokens(chat: ChatContext) -> None:
    info, window = chat.active.session.info, chat.active.window
    used = info.tokens
    rows = [
        ("In", f"{used.prompt:,} ({used.cached:,} from the cache)"),
        ("Out", f"{used.completion:,}"),
        ("Context", f"{used.last_context:,}" + (f" of {window:,}" if window else "")),
        ("Cost", ChatStatus.of(chat.active).cost),
    ]
    chat.emit(Report(f"Tokens in {counted(info.n_calls, 'call')}", rows))


def diff(chat: ChatContext, scope: str = "") -> None:
    if scope.lower() not in ("", "last"):
        raise UsageError("Usage: /diff for the whole session, or /diff last for the last request that changed a file.")
    timeline = Timeline(chat.active.session, chat.active.launch.home.trees)
    checkpoints = timeline.checkpoints
    if scope:
        work = standing(checkpoints)
        by_task = (
            [each for each in work if each.step in task.steps] for task in tasks(timeline.session.messages)[::-1]
        )
        checkpoints = next(filter(timeline.changes, by_task), [])
    files = file_changes(timeline, checkpoints)
    chat.emit(Changed(files) if files else Notice("The agent has changed nothing that still stands."))


def copy(chat: ChatContext) -> None:
    if not chat.has_terminal:
        raise UsageError("/copy needs a terminal.")
    events = history_events(chat.active.session.messages)
    if not (answers := [event.prose for event in events if isinstance(event, Replied) and event.prose.strip()]):
        raise UsageError("There is no answer to copy yet.")
    # A control character could end a bracketed paste, and run the rest in the user's shell.
    text = visible(answers[-1].replace("\r\n", "\n").strip())
    chat.emit(Copied(text))
    chat.emit(Notice(f"Sent the last answer to the terminal's clipboard: {counted(len(text.splitlines()), 'line')}."))


def trace(chat: ChatContext, task: str = "") -> None:
    if not (stored := traces(chat.active.session)):
        raise UsageError("No task has ended yet, so there is no trace.")
    numbers = [str(number) for number in range(1, len(stored) + 1)]
    if (task := task or numbers[-1]) not in numbers:
        raise UsageError(f"Give a task's number, from 1 to {len(stored)}.")
    summary, *operations = str(stored[int(task) - 1]).split("\n")
    chat.emit(Report(f"Task {task} of {len(stored)}: {summary}", [("", line) for line in operations]))
