"""Undo, rewind and apply. Each is planned first, so that the user sees every path before it is written."""

import os
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path

from astra.errors import UsageError
from astra.files import remove_tree
from astra.guard.shield import Shield
from astra.history.fork import cut_back, duplicate
from astra.history.timeline import Checkpoint, without_final_undo
from astra.sessions.store import SessionStore
from astra.text import listed
from astra.trees.apply import apply
from astra.trees.changes import Change, between, reverse
from astra.trees.copies import amended
from astra.trees.objects import EMPTY
from astra.trees.plan import Plan, Step, plan
from astra.trees.record import refreshed
from astra.trees.rules import lineage
from astra.workbench.ground import Ground


@dataclass(frozen=True)
class Operation:
    title: str
    plan: Plan
    carry_out: Callable[[], list[Step]]
    """Returns the steps that could not be written after all."""


def undo(ground: Ground) -> Operation:
    """Take back the agent's changes, or if the last thing done was an undo, that."""
    timeline, trees, session = ground.timeline, ground.trees, ground.session
    checkpoints = timeline.until(None)
    is_at_rest = ground.is_at_rest
    if not is_at_rest:
        ground.recover()
    undos = checkpoints[len(without_final_undo(checkpoints)) :]
    is_redo = len(undos) % 2 == 1
    changes = reverse(timeline.changes(undos[-1:] if is_redo else checkpoints))
    # What the agent made can go, even where it would be left out by now, as a repository would.
    made = {change.path for change in changes if change.before and not change.after}
    planned = _plan(ground, ground.root, changes, timeline.rules.leave_out - made)
    if is_at_rest and any(step.clash or step.action == "clear" for step in planned.steps):
        # What is a mere cache, and what is protected, may have changed since the run. Only a full look tells.
        ground.recover()
        planned = _plan(ground, ground.root, changes, timeline.rules.leave_out - made)

    def carry_out() -> list[Step]:
        steps = [step for step in planned.steps if step.action not in ("keep", "clear")]

        def looked_at(tree: str) -> str:
            return refreshed(trees, session.id, tree, ground.root, (step.path for step in steps), planned.rules.limits)

        # A folder that is to go holds what the plan names, whatever it held when it was last seen.
        emptied = dict.fromkeys(step.path for step in steps if step.removes_folder)
        before = looked_at(amended(trees, session.id, ground.recorder.tree, emptied))
        failed = apply(trees, planned)
        session.state.undone = not is_redo
        timeline.add(Checkpoint(step=session.info.n_steps, before=before, after=looked_at(before), kind="undo"))
        return failed

    where = f" in its copy (`astra apply {session.id}` then brings that over)" if ground.on_copy else ""
    title = f"Take back {'the last undo' if is_redo else 'the changes'} of {session.id}{where}"
    return Operation(title, planned, carry_out)


def rewind(
    ground: Ground, sessions: SessionStore, step: int, length: int, kept_as: Callable[[str], object]
) -> Operation:
    """Go back to just after a step, when there were `length` messages. `kept_as` gets the id of a session that has
    everything as it is now."""
    timeline, session = ground.timeline, ground.session
    target = timeline.until(step)[-1].after
    ground.recover()
    now = ground.recorder.tree
    planned = _plan(ground, ground.root, _sure(ground, between(ground.trees, now, target)), timeline.rules.leave_out)

    def carry_out() -> list[Step]:
        twin = duplicate(sessions, timeline)
        twin.session.header.title = f"Before rewinding {session.id} to step {step}"
        twin.add(Checkpoint(step=session.info.n_steps, before=now, after=now))
        ground.trees.pin(twin.session.id, now)
        kept_as(twin.session.id)
        if not ground.on_copy:
            ground.shield.arm()  # What the agent had planted by that step must not come back with it.
        failed = apply(ground.trees, planned)
        ground.shield.sweep()
        ground.shield.disarm()
        cut_back(timeline, step, length)
        sessions.write_file(session)
        return failed

    return Operation(f"Rewind {session.id} to step {step}", planned, carry_out)


def apply_changes(ground: Ground) -> Operation:
    """Bring over a copy's changes, or else the files that were held back."""
    timeline, trees, state = ground.timeline, ground.trees, ground.session.state
    timeline.until(None)
    ground.recover()
    held = ground.shield.held
    if ground.on_copy:
        changes = _sure(ground, between(trees, state.applied, ground.recorder.tree))
    elif held.exists():
        changes = between(trees, EMPTY, timeline.record(held).tree)
        changes = [change for change in changes if not (change.is_folder and (ground.workspace / change.path).is_dir())]
    else:
        raise UsageError(f"Session {ground.session.id} worked in the workspace itself, and nothing was held back.")
    planned = plan(trees, ground.workspace, changes, timeline.rules)

    def carry_out() -> list[Step]:
        shield: Shield = ground.shield
        shield.arm()
        failed = apply(trees, planned)
        shield.sweep(only_git=True)
        shield.disarm()
        left = {step.path for step in (*planned.clashes, *failed)}
        if ground.on_copy:
            done = {change.path: change.after for change in changes if change.path not in left}
            state.applied = amended(trees, ground.session.id, state.applied, done)
            ground.session.save()
        elif not left:
            remove_tree(held)
        return failed

    return Operation(f"Apply the changes of {ground.session.id} to {ground.workspace}", planned, carry_out)


def _sure(ground: Ground, changes: list[Change]) -> list[Change]:
    """Without the deletions that only show that an older tree left a path out."""
    doubtful = ground.timeline.ever_left_out
    return [change for change in changes if change.after or doubtful.isdisjoint(lineage(change.path))]


def _plan(ground: Ground, folder: Path, changes: list[Change], leave_out: Set[str]) -> Plan:
    """A file that has grown too large to record is given back its old content, but none is ever deleted."""
    irreplaceable = ground.session.state.irreplaceable

    def must_stay(change: Change) -> bool:
        path = folder / change.path
        return not change.after or (os.path.lexists(path) and path.lstat().st_ino in irreplaceable)

    kept = {change.path for change in changes if not change.recorded and must_stay(change)}
    rules = ground.timeline.rules._replace(leave_out={*leave_out, *kept})
    planned = plan(ground.trees, folder, changes, rules, discard_unrecorded=True)

    def explained(step: Step) -> Step:
        stranded = sorted(path for path in leave_out if path.startswith(f"{step.path}/") and (folder / path).exists())
        return step.kept(f"it holds {listed(stranded)}, which astra never moves") if step.clash and stranded else step

    return planned._replace(steps=list(map(explained, planned.steps)))
