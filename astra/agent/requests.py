"""A session's history in the user's terms: their requests, and which of those they have undone."""

from collections.abc import Sequence
from dataclasses import dataclass

from astra.agent.prompts import prompt
from astra.agent.transcript import parsed
from astra.base.text import listed
from astra.messages import Message
from astra.workbench.history.timeline import Checkpoint, Timeline
from astra.workbench.history.undos import in_force

_MAX_LISTED = 40


@dataclass
class PastRequest:
    text: str
    position: int
    """Where its message stands in the session."""
    steps: range
    """The steps up to the next message of the user's, or in `tasks`, up to the next task."""
    has_joined: bool = False
    """It was sent during a task, and became part of that."""
    has_acted: bool = False
    """Without an action, whatever changed during its steps is the work of an earlier request's background job."""
    report: str = ""

    @property
    def label(self) -> str:
        text = " ".join(as_typed(self.text)[:400].split())
        return text if len(text) <= 80 else f"{text[:79]}…"


def as_typed(request: str) -> str:
    """Return a request's text, or the command that stood for it."""
    if request == prompt("init"):
        return "/init"
    return "/build" if request.startswith(prompt("build-plan", plan="")) else request


def requests(messages: Sequence[Message]) -> list[PastRequest]:
    found: list[PastRequest] = []
    next_step = 1
    for at, message in enumerate(messages):
        if message.role == "user" and (message.extra.request or at == 1):
            has_joined = bool(found) and message.content.startswith(prompt("interjection", text=""))
            found.append(PastRequest(message.extra.request or message.content, at, range(next_step, 0), has_joined))
        next_step += message.role == "assistant"
        if found:
            found[-1].steps = range(found[-1].steps.start, next_step)
            if message.role == "assistant" and not found[-1].has_acted:
                found[-1].has_acted = bool(parsed(message).actions)
            found[-1].report = message.extra.submission or found[-1].report
    return found


def tasks(messages: Sequence[Message]) -> list[PastRequest]:
    """Return the requests that began a task, each with the steps of the messages that joined it."""
    found: list[PastRequest] = []
    for request in requests(messages):
        if request.has_joined:
            found[-1].steps, found[-1].report = range(found[-1].steps.start, request.steps.stop), request.report
            found[-1].has_acted |= request.has_acted
        else:
            found.append(request)
    return found


def undone_tasks(messages: Sequence[Message], checkpoints: Sequence[Checkpoint]) -> list[PastRequest]:
    """Return the tasks that changed files and have been undone."""
    if not (undos := in_force(checkpoints)):
        return []
    undone = {step for step in _changing_steps(checkpoints) if any(undo.covers(step) for undo in undos)}
    return [task for task in tasks(messages) if task.has_acted and not undone.isdisjoint(task.steps)]


def standing_work(messages: Sequence[Message], checkpoints: Sequence[Checkpoint]) -> list[PastRequest]:
    """Return the tasks whose changes stand. Questions are left out, unless no task changed a file."""
    undone, changing = undone_tasks(messages, checkpoints), _changing_steps(checkpoints)
    standing = [task for task in tasks(messages) if task not in undone]
    return [task for task in standing if task.has_acted and not changing.isdisjoint(task.steps)] or standing


def _changing_steps(checkpoints: Sequence[Checkpoint]) -> set[int]:
    return {each.step for each in checkpoints if each.is_agents and each.before != each.after}


def news_of_undos(timeline: Timeline) -> str:
    """Word for the model what the undos and redos since the user's last message add up to."""
    messages, checkpoints = timeline.session.messages, timeline.checkpoints
    last_told = max((at for at, message in enumerate(messages) if message.extra.request is not None), default=0)
    unheard = [at for at, each in enumerate(checkpoints) if each.undo and each.undo.messages > last_told]
    if not unheard:
        return ""
    before, now = undone_tasks(messages, checkpoints[: unheard[0]]), undone_tasks(messages, checkpoints)
    changed = [change.path for change in timeline.changes(checkpoints[at] for at in unheard) if not change.is_folder]
    lines = [
        undone_note([task for task in now if task not in before]),
        _note("redone", [task for task in before if task not in now]),
    ]
    if not (changed or any(lines)):
        return ""
    clashed = {path for at in unheard if (undo := checkpoints[at].undo) for path in undo.clashes} - set(changed)
    lines += [prompt("undo-clashes", paths=listed(sorted(clashed), _MAX_LISTED))] if clashed else []
    lines += [prompt("undo-files", paths=listed(changed, _MAX_LISTED) or "none")]
    return "\n".join(filter(None, lines))


def undone_note(undone: Sequence[PastRequest]) -> str:
    return _note("undone", undone)


def _note(name: str, named: Sequence[PastRequest]) -> str:
    return prompt(name, requests=listed([f'"{task.label}"' for task in named], _MAX_LISTED)) if named else ""
