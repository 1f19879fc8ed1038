"""A new session that starts as another one was after some step."""

from astra.history.timeline import Checkpoint, Timeline
from astra.info import Info
from astra.sessions.session import Session
from astra.sessions.store import SessionStore
from astra.trees.copies import amended


def duplicate(sessions: SessionStore, timeline: Timeline, target: Session | None = None) -> Timeline:
    """The same conversation and checkpoints under a new id. Its container is rebuilt when it is first run."""
    source = timeline.session
    session = target or sessions.new(None)
    session.header = source.header.model_copy(update={"id": session.id, "created": session.header.created}, deep=True)
    state = session.state
    state.commits, state.container = {}, "void"
    state.snapshot = state.scratch = state.undone = False
    session.append(*source.messages)
    twin = Timeline(session, timeline.trees)
    twin.replace(list(timeline.checkpoints))
    if state.applied:
        timeline.trees.pin(session.id, state.applied)
    return twin


def cut_back(timeline: Timeline, step: int, length: int) -> None:
    """Forget all that came after a step, and the messages past the first `length`. No file is touched."""
    session, kept = timeline.session, timeline.until(step)
    spent, state = session.info, session.state
    # The money was spent all the same.
    fields = spent.model_dump(include={"mode", "task", "model", "n_calls", "elapsed_seconds", "tokens", "cost"})
    session.header.info = Info.model_validate(fields | {"n_steps": step})
    if state.task and state.task.after_step > step:
        state.task.after_step = 0  # That step was part of an earlier task, whose work may never have been checked.
    state.rules, state.container = "", "void"
    session.truncate(length)
    timeline.replace(kept)


def move_to_copy(timeline: Timeline, later: list[Checkpoint]) -> None:
    """Give a session a copy of its own. `later` is what the agent went on to do to the real workspace."""
    header = timeline.session.header
    if not header.options.get("on_copy"):
        # Applying the copy then takes back those later steps, and keeps what the user did meanwhile.
        edits = {change.path: change.after for change in timeline.changes(later)}
        header.state.applied = amended(timeline.trees, header.id, timeline.checkpoints[-1].after, edits)
    header.options["on_copy"] = True
    timeline.session.save()
