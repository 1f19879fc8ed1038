"""Undo and rewind, and what they share with apply. Each is planned first, so that the user sees every path."""

from collections.abc import Callable, Set
from dataclasses import dataclass

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.storage.sessions.store import SessionStore
from astra.storage.trees.changes import between, reverse
from astra.storage.trees.copies import with_changes
from astra.storage.trees.plan import PlannedChange, merge_changes
from astra.storage.trees.rules import git_folder, is_within
from astra.storage.trees.writer import JUST_CHANGED
from astra.workbench.history.fork import Point, duplicate, truncate
from astra.workbench.history.timeline import Checkpoint, Undo
from astra.workbench.history.undos import in_force, is_just_undone
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.revert import held_before, plan_revert

_ROUNDS = 5
"""How many times a file is merged again, if the user keeps saving it just as it is about to be replaced."""


@dataclass(frozen=True)
class Operation:
    """A planned undo, rewind or apply. It does not change the user's folder until `carry_out` is called."""

    title: str
    steps: list[PlannedChange]
    """The changes, in order of path. A path that needs no change has no step."""
    carry_out: Callable[[], list[PlannedChange]]
    """Makes the changes, and returns the steps that could not be written."""
    is_done: bool = False
    """A kill had cut off the same operation, and planning has finished it, so nothing is left to do."""
    is_all_or_nothing: bool = False
    """With any clash, or if any path cannot be written, the user's folder is left as it was."""

    @property
    def clashes(self) -> list[PlannedChange]:
        return [step for step in self.steps if step.clash]


def undo(workspace: HostWorkspace) -> Operation:
    """Plan to take back the agent's changes. If the last thing done was an undo, plan to take that back instead."""
    timeline, session = workspace.timeline, workspace.session
    finished = catch_up(workspace)
    if finished and finished.checkpoint and finished.checkpoint.kind == "undo":
        return Operation(f"Finished the undo of {session.id} that was cut off", [], list, is_done=True)
    if is_just_undone(timeline.checkpoints):
        return redo(workspace, f"Take back the last undo of {session.id}")
    return take_back(workspace, f"Take back the changes of {session.id}", timeline.checkpoints, Undo(scope="session"))


def take_back(workspace: HostWorkspace, title: str, checkpoints: list[Checkpoint], undo: Undo) -> Operation:
    """Plan to reverse what these checkpoints changed. The caller has called `catch_up`."""
    timeline, chosen = workspace.timeline, set(map(id, checkpoints))
    others = (each for each in timeline.checkpoints if each.kind == "step" and id(each) not in chosen)
    remaining = {change.path for change in timeline.changes(others)}
    transition, steps = plan_revert(workspace, reverse(timeline.changes(checkpoints)), remaining, undo)
    title += _where(workspace)
    if (landing := workspace.session.state.landing) and not landing.unfinished:
        title += f" (the branch {landing.branch} keeps its commits)"
    return Operation(title, steps, lambda: _carry_out(workspace, transition, steps))


def redo(workspace: HostWorkspace, title: str) -> Operation:
    """Plan to take back the last undo that is in force. The caller has called `catch_up`."""
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    last = in_force(timeline.checkpoints)[-1].checkpoint
    held, held_now = held_before(timeline, last), between(store, timeline.sides.base, timeline.sides.work)
    remaining = {change.path for change in (*held, *held_now)}
    transition, steps = plan_revert(workspace, reverse(timeline.changes([last])), remaining, Undo(scope="redo"))
    if held and workspace.syncs_out:
        sides = transition.sides
        waiting = {change.path for change in between(store, sides.base, sides.work)}
        applied = [change for change in held if change.path in waiting]
        transition.sides = sides.replace(base=merge_changes(store, owner, sides.base, applied)[0])
        transition.wanted = merge_changes(store, owner, transition.wanted, applied)[0]
    return Operation(title + _where(workspace), steps, lambda: _carry_out(workspace, transition, steps))


def rewind(
    workspace: HostWorkspace, sessions: SessionStore, find: Callable[[], Point], kept_as: Callable[[str], object]
) -> Operation:
    """Plan to go back to the point that `find` gives. The user's own edits stay.

    The present state is first saved as a new session, and `kept_as` is called with that session's id.
    """
    timeline, store, session = workspace.timeline, workspace.timeline.trees, workspace.session
    find()  # This refuses a wrong step before anything is recorded.
    catch_up(workspace)
    step, _, kept = point = find()
    later = reverse(timeline.changes(timeline.checkpoints[len(kept) :]))
    remaining = {change.path for change in timeline.changes(kept)}
    transition, steps = plan_revert(workspace, later, remaining, Undo(scope="rewind", since=step + 1))
    # The dependencies and the private git directories go back to that step too.
    edits = between(store, kept[-1].after, transition.sides.work)
    sandbox = with_changes(
        store, session.id, kept[-1].sandbox or kept[-1].after, [c for c in edits if not git_folder(c.path)]
    )
    sides = transition.sides.replace(sandbox=sandbox, clashes=[], unresolved=[])

    def carry_out() -> list[PlannedChange]:
        backup = duplicate(sessions, timeline, workspace.identity)
        backup.session.header.title = f"Before rewinding {session.id} to step {step}"
        backup.pin([transition.checkpoint] if transition.checkpoint else [], transition.sides)
        backup.advance(transition.sides, transition.checkpoint)
        kept_as(backup.session.id)
        rewinding = transition.model_copy(update={"sides": sides, "checkpoint": None})
        failed = _carry_out(workspace, rewinding, steps, lambda: truncate(timeline, point, timeline.sides))
        sessions.write_file(session)
        return failed

    return Operation(f"Rewind {session.id} to step {step}", steps, carry_out)


def catch_up(workspace: HostWorkspace, *, everything: bool = True) -> Transition | None:
    """Bring the timeline up to date before planning. Returns the cut-off write that this finished, if there was one.

    A plan that is only shown can do without `everything`, which checks each file and not just the watchers' events.
    """
    workspace.timeline.until(None)  # This raises if the session has never run.
    finished = workspace.catch_up(everything=everything)
    if workspace.syncs_out:
        workspace.bring_in()
    return finished


def _where(workspace: HostWorkspace) -> str:
    return "" if workspace.syncs_out else f" in its copy (`astra apply {workspace.session.id}` then brings that over)"


def _carry_out(
    workspace: HostWorkspace, transition: Transition, steps: list[PlannedChange], also: Callable[[], object] = discard
) -> list[PlannedChange]:
    """Write an undo or a rewind, and return the failed steps.

    What could not be taken back in the user's folder is still the agent's change, so it is kept in `astra diff`.
    """
    timeline, work = workspace.timeline, workspace.timeline.sides.work
    failed = write(workspace, transition, steps, also)
    places = {step.path for step in failed}
    since = between(timeline.trees, timeline.sides.work, work) if places else []
    if edits := {change.path: change.after for change in since if is_within(change.path, places)}:
        workspace.sync.rewrite(edits)
    return failed


def write(
    workspace: HostWorkspace, transition: Transition, steps: list[PlannedChange], also: Callable[[], object]
) -> list[PlannedChange]:
    """Write the transition, merging again each file that the user saves meanwhile. Returns the failed steps."""
    failures = workspace.journal.carry_out(transition, also)
    for _ in range(_ROUNDS):
        if not (saved := {path for path, reason in failures.items() if reason == JUST_CHANGED}):
            break
        failures = {path: reason for path, reason in failures.items() if path not in saved}
        failures |= _merge_again(workspace, saved)
    return [step.kept(failures[step.path]) for step in steps if step.path in failures]


def _merge_again(workspace: HostWorkspace, paths: Set[str]) -> dict[str, str]:
    """Merge the changes that wait at these paths with what the user has saved since the plan. Returns the failures."""
    sides = workspace.timeline.sides
    waiting = {change.path for change in between(workspace.timeline.trees, sides.base, sides.work)}
    workspace.user_folder.scan(Cancel())
    transition, clashes = workspace.sync.plan_outgoing(sides, lambda _: waiting - paths)
    left = {path: clashes.get(path, JUST_CHANGED) for path in paths if path in clashes or path not in waiting}
    return left | workspace.journal.carry_out(transition)
