"""Working out what it takes to revert some of the agent's changes, for undo and rewind. No file is written here."""

from collections.abc import Sequence, Set

from astra.storage.trees.changes import Change, between
from astra.storage.trees.copies import with_changes, with_subtrees
from astra.storage.trees.objects import Entry
from astra.storage.trees.plan import PlannedChange, merge_changes, planned_changes
from astra.storage.trees.rules import git_folder, parents_and_self
from astra.workbench.guard.auto_run import with_dependants
from astra.workbench.history.timeline import Checkpoint, Timeline, Undo
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.new_repositories import plan_repository_undo


def plan_revert(
    workspace: HostWorkspace, changes: list[Change], remaining: Set[str], undo: Undo
) -> tuple[Transition, list[PlannedChange]]:
    """Plan to make `changes`, which reverse some of the agent's, in the session and in the user's folder.

    `remaining` are the paths that still have changes of the agent's afterwards. Only those can need holding back.
    """
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    old = timeline.sides
    due = [change for change in changes if not git_folder(change.path)]
    work, clashes = merge_changes(store, owner, old.work, due)
    if spared := _blocked_renames(due, clashes.keys()):
        work, clashes = merge_changes(store, owner, old.work, [c for c in due if c.path not in spared])
        clashes |= spared
    clashes |= {path: "it now holds a credential" for path in clashes if path in old.hidden}
    edits = between(store, old.work, work)
    sides = old.replace(work=work, sandbox=with_changes(store, owner, old.sandbox, edits))
    before, after, transition = old.work, work, Transition(sides=sides)
    unwritten: set[str] = set()
    if workspace.syncs_out:

        def hold(pending: Sequence[Change]) -> Set[str]:
            unasked = workspace.sync.auto_run_paths(work, pending) & remaining if workspace.holds_back else set()
            held = unasked | ({c.path for c in pending} - {c.path for c in edits})
            # A folder that stays only for the sake of a held file does not hold the rest of what is in it.
            above = {part for path in held for part in parents_and_self(path)[:-1]}
            removed = {c.path for c in pending if not (c.after and c.after.is_folder)}
            return with_dependants(pending, held - (above & removed))

        transition, more = workspace.sync.plan_outgoing(sides, hold)
        unwritten = {c.path for now in (old, transition.sides) for c in between(store, now.base, now.work)}
        unwritten -= {change.path for change in between(store, transition.found, transition.wanted)}
        found, wanted, used = plan_repository_undo(store, owner, workspace.folder, changes)
        clashes |= more | used
        gone: dict[str, Entry | None] = {path: None for path, entry in wanted.items() if not entry}
        transition = Transition(
            sides=transition.sides.replace(sandbox=with_subtrees(store, owner, sides.sandbox, gone)),
            found=with_subtrees(store, owner, transition.found, found),
            wanted=with_subtrees(store, owner, transition.wanted, wanted),
        )
        before, after = with_subtrees(store, owner, before, found), with_subtrees(store, owner, after, wanted)
    step = workspace.session.info.n_steps
    undo = undo.model_copy(update={"messages": len(workspace.session.messages), "clashes": sorted(clashes)})
    # An undo that changes nothing is stored only where /undo or /redo must get past it. Any other can be tried again.
    if before != after or undo.scope in ("request", "rewind") or (undo.scope == "redo" and not clashes):
        transition.checkpoint = Checkpoint(step=step, before=before, after=after, kind="undo", base=old.base, undo=undo)
    steps = planned_changes(between(store, before, after), changes, clashes)
    return transition, [each._replace(is_held=each.path in unwritten) for each in steps]


def held_before(timeline: Timeline, undo: Checkpoint) -> list[Change]:
    """For each path that was held before an undo, return the change that restores the user's version of that time."""
    held = between(timeline.trees, undo.base or undo.before, undo.before)
    return [Change(path, timeline.trees.find(undo.after, path), applied) for path, applied, _ in held]


def _blocked_renames(changes: Sequence[Change], clashes: Set[str]) -> dict[str, str]:
    """Return the renamed files whose old names are now taken, with the reason. Removing one would lose its content."""
    taken = {new.id: path for path, old, new in changes if path in clashes and not old and new and new.size}
    removed = ((path, old.id) for path, old, new in changes if old and not new)
    return {path: f"its old name, {taken[id]}, is in use" for path, id in removed if id in taken}
