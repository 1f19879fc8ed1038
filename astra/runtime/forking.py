"""Going back to a step: in the session itself, or in a new one."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from astra.agent.plan import Plan
from astra.agent.requests import PastRequest, tasks
from astra.agent.transcript import length_after
from astra.base.callbacks import discard
from astra.errors import UsageError
from astra.events import Notice
from astra.settings import Settings
from astra.storage.sessions.session import Session
from astra.workbench.history import deltas
from astra.workbench.history.fork import Point, base_of_fork, duplicate, sides_at, truncate
from astra.workbench.history.timeline import Timeline
from astra.workbench.history.undos import latest
from astra.workbench.home import Home
from astra.workbench.workspace import migration, operations
from astra.workbench.workspace.host import HostWorkspace


def fork_session(home: Home, name: str, step: int | None, flags: Mapping[str, Any]) -> str:
    """Fork a session at a step, and return the new id. Its copy and its container are made when it is first used."""
    source = home.recorded(name, discard)
    parent = source.session
    kept, stored = latest(source) if step is None else source.until(step), parent.header.options
    step = parent.info.n_steps if step is None else step
    if migration.awaits_adoption(source):
        raise UsageError(
            f"Session {parent.id} is from version 0.1, and is still running or has lost its workspace. "
            "Let it end, or resume it once with -C FOLDER."
        )
    options = Settings.load(Path(parent.header.workspace or ""), flags, stored).to_store()
    twin = duplicate(home.sessions, source, home.identity(parent.id))
    sides = sides_at(twin, kept)
    if stored.get("on_copy"):
        base = source.sides.base
    else:
        base = base_of_fork(twin, sides.work, source.checkpoints[len(kept) :])
    header = twin.session.header
    header.title = f"Fork of {parent.id} at step {step}: {header.title}"
    header.options = options | {name: stored.get(name) for name in ("model", "base_url")}
    header.options |= {"on_copy": True, "mount": False}
    header.state.detached = True
    twin.pin((), sides := sides.replace(base=base))
    _forget_later_plan(twin.session, length := length_after(parent.messages, step))
    truncate(twin, Point(step, length, kept), sides)
    return header.id


def plan_rewind(
    home: Home, workspace: HostWorkspace, to: int | PastRequest, kept_as: Callable[[str], object]
) -> operations.Operation:
    """Plan to go back to just after a step, or to just before a request."""
    timeline, session = workspace.timeline, workspace.session
    find = partial(_point, timeline, to)

    def once_kept(backup: str) -> None:
        kept_as(backup)
        length = find().length
        _forget_later_plan(session, length)
        session.info.task = next((task.text for task in tasks(session.messages[:length])[-1:]), None)
        session.header.title = session.header.title if length else None

    if deltas.needed(find().checkpoints) is None:
        workspace.emit(
            Notice("The container's files at that step could not be recorded. It will have older ones.", "warning")
        )
    return operations.rewind(workspace, home.sessions, find, once_kept)


def typed_after(timeline: Timeline, to: int | PastRequest) -> list[str]:
    """Return the paths in which a rewind would take back the work of the user's own commands."""
    later = timeline.checkpoints[len(_point(timeline, to).checkpoints) :]
    return [change.path for change in timeline.changes(each for each in later if each.by_user) if not change.is_folder]


def _point(timeline: Timeline, to: int | PastRequest) -> Point:
    if isinstance(to, int):
        kept = timeline.until(to)
        return Point(to, length_after(timeline.session.messages, to), kept)
    step = to.steps.start - 1
    # The system message came with the first request.
    return Point(step, to.position if to.position > 1 else 0, timeline.until(step, to.position))


def _forget_later_plan(session: Session, length: int) -> None:
    """Drop the plan that /build would carry out, if the model wrote it after the first `length` messages."""
    conversation = session.state.conversation
    later = dropwhile(lambda message: message.role != "assistant", session.messages[length:])
    if conversation.plan and str(Plan.model_validate(conversation.plan)) in (each.extra.submission for each in later):
        conversation.plan = None
