"""Making a new session from another one's state after some step."""

from typing import NamedTuple

from astra.info import Info
from astra.sandbox.spec import SessionIdentity
from astra.storage.sessions.store import SessionStore
from astra.storage.trees.changes import between
from astra.storage.trees.copies import filtered, with_changes, with_entries
from astra.storage.trees.rules import git_folder
from astra.workbench.git.private_git import share_git_exports
from astra.workbench.history.timeline import Checkpoint, Sides, Timeline


def duplicate(sessions: SessionStore, timeline: Timeline, identity: SessionIdentity) -> Timeline:
    """Copy a session's conversation and checkpoints under a new id.

    Its files and container are made on its first run.
    """
    source, session = timeline.session, sessions.new(None)
    session.header = source.header.model_copy(update={"id": session.id, "created": session.header.created}, deep=True)
    state = session.state
    state.sandbox.commits, state.sandbox.container = {}, "void"
    state.sandbox.snapshot = state.scratch = state.conversation.undone = False
    session.append(*source.messages)
    copy = Timeline(session, timeline.trees)
    copy.pin(timeline.checkpoints, timeline.sides)
    copy.replace(list(timeline.checkpoints), timeline.sides)
    share_git_exports(identity.folder, identity.folder.with_name(session.id))
    return copy


class Point(NamedTuple):
    """A moment in a session: its last step, how many messages it had, and its checkpoints."""

    step: int
    length: int
    checkpoints: list[Checkpoint]


def truncate(timeline: Timeline, point: Point, sides: Sides) -> None:
    """Forget everything after `point`. No file is touched."""
    session, (step, length, kept) = timeline.session, point
    spent, state = session.info, session.state
    # The dropped steps still count towards the cost and the usage.
    fields = spent.model_dump(include={"mode", "task", "model", "n_calls", "elapsed_seconds", "tokens", "cost"})
    session.header.info = Info.model_validate(fields | {"n_steps": step})
    if (task := state.conversation.task) and task.after_step > step:
        task.after_step = 0  # That step was part of an earlier task, whose work may never have been checked.
    state.conversation.verdicts = {at: each for at, each in state.conversation.verdicts.items() if at <= step}
    state.conversation.rules, state.conversation.undone, state.conversation.ran = "", False, []
    state.sandbox.container, state.sandbox.stashes, state.sandbox.branches = "void", [], []
    session.truncate(length)
    timeline.replace([_within(checkpoint, length) for checkpoint in kept], sides)


def _within(checkpoint: Checkpoint, length: int) -> Checkpoint:
    """Move an undo that came after the first `length` messages to their end, so that the model hears of it once."""
    if (undo := checkpoint.undo) and undo.messages > length:
        return checkpoint.model_copy(update={"undo": undo.model_copy(update={"messages": length})})
    return checkpoint


def sides_at(timeline: Timeline, checkpoints: list[Checkpoint]) -> Sides:
    """Return the sides as of the last of these checkpoints, assuming that the user's folder was fully synced then."""
    store, owner, last = timeline.trees, timeline.session.id, checkpoints[-1]
    after = last.after
    if not last.sandbox:  # Version 0.1 kept an entry without content for each file that it could not record.
        after = filtered(store, owner, after, lambda _, entry: bool(entry.id))
    repositories = {git_folder(change.path) for change in timeline.changes(checkpoints)} - {""}
    work = with_entries(store, owner, after, dict.fromkeys(repositories))
    return Sides(base=work, work=work, sandbox=last.sandbox or after, hidden=timeline.sides.hidden)


def base_of_fork(parent: Timeline, work: str, later: list[Checkpoint]) -> str:
    """Return the `base` tree for a fork that starts from the tree `work`, of a parent that syncs its changes out.

    That is `work` plus what the parent's `later` checkpoints wrote to the user's folder. Applying the fork then takes
    back those later steps, and keeps what the user did meanwhile.
    """
    store, owner, sides = parent.trees, parent.session.id, parent.sides
    came_out = [change for change in parent.changes(later) if change.recorded and not git_folder(change.path)]
    held = {change.path: change.before for change in between(store, sides.base, sides.work)}
    return with_entries(store, owner, with_changes(store, owner, work, came_out), held)
