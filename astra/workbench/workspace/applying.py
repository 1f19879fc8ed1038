"""Applying: writing the changes that wait in a session to the user's folder, either all of them or none."""

from collections.abc import Iterable, Sequence

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.storage.trees.changes import Change, between
from astra.storage.trees.copies import with_changes, with_entries, with_subtrees
from astra.storage.trees.merge import with_markers
from astra.storage.trees.plan import PlannedChange, planned_changes
from astra.storage.trees.rules import is_within
from astra.workbench.git.filters import is_absent
from astra.workbench.history.timeline import Checkpoint, Sides
from astra.workbench.workspace import private
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.new_repositories import new_repositories
from astra.workbench.workspace.operations import Operation, catch_up, write

MARKED = "you changed the same lines, so it gets conflict markers"


def apply_changes(workspace: HostWorkspace, names: Sequence[str] = (), *, markers: bool = False) -> Operation:
    """Plan to write the held changes to the user's folder.

    `names` limits that to some paths. A named path also brings out the agent's side of a clash, or a by-product.
    Nothing is written if anything clashes, unless `markers` is given. Then text files get conflict markers, and any
    other clash goes on waiting in the session.
    """
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    catch_up(workspace)
    old, places = timeline.sides, {workspace.relative_path(name, "The path") for name in names}

    def is_named(path: str) -> bool:
        return "." in places or is_within(path, places)

    extra = [c for c in (*private.by_products(store, old), *old.set_aside) if is_named(c.path)] if places else []
    extra = [change for change in extra if not is_absent(store, change.after)]
    sides = old.replace(
        work=with_changes(store, owner, old.work, extra),
        sandbox=with_changes(store, owner, old.sandbox, extra),
        clashes=[clash for clash in old.clashes if not is_named(clash[0])],
        unresolved=[path for path in old.unresolved if not is_named(path)],
    )
    waiting = between(store, sides.base, sides.work)
    due = [change for change in waiting if not places or is_named(change.path)]
    if unknown := sorted(p for p in places - {"."} if not any(is_within(change.path, {p}) for change in due)):
        raise UsageError(f"Session {owner} holds no change to {unknown[0]}. `astra diff {owner}` shows what it has.")
    if not due and workspace.syncs_out:
        raise UsageError(f"All the changes of {owner} are in your folder already, and nothing is held back.")
    transition, clashes = workspace.sync.plan_outgoing(
        sides, lambda _: {c.path for c in waiting} - {c.path for c in due}
    )
    repositories = {} if places else new_repositories(timeline, workspace.user_folder, workspace.emit)
    transition.wanted = with_subtrees(store, owner, transition.wanted, repositories)
    after = with_subtrees(store, owner, sides.work, repositories)
    transition.checkpoint = Checkpoint(step=workspace.session.info.n_steps, before=old.work, after=after)
    marked = _add_markers(workspace, transition, sides, clashes.keys()) if markers else set()
    clashes |= dict.fromkeys(marked, MARKED)
    return _operation(workspace, transition, due, clashes, is_all_or_nothing=not markers)


def bring_out(workspace: HostWorkspace) -> tuple[Operation, str, set[str]]:
    """Plan to give the user's folder what a session without `--copy` would have written there.

    Also returns the tree that the folder then has, and the paths that are still held back.
    """
    catch_up(workspace)
    store, sides = workspace.timeline.trees, workspace.timeline.sides
    workspace.user_folder.scan(Cancel())
    waiting = between(store, sides.base, sides.work)
    held = {c.path for c in waiting} if workspace.syncs_out else workspace.sync.auto_run_paths(sides.work, waiting)
    transition, clashes = workspace.sync.plan_outgoing(sides, lambda _: held)
    return _operation(workspace, transition, waiting, clashes, is_all_or_nothing=True), transition.wanted, held


def _add_markers(workspace: HostWorkspace, transition: Transition, sides: Sides, clashes: Iterable[str]) -> set[str]:
    """Make the transition write conflict markers where it can, and return those paths.

    The agent's version counts as applied there, so the markers and their resolution are edits of the user's.
    """
    store, owner = workspace.timeline.trees, workspace.session.id
    trees = sides.base, transition.found, sides.work
    with store.writing(owner) as batch:
        merged = {path: with_markers(store, batch.put, *(store.find(tree, path) for tree in trees)) for path in clashes}
        marked = {path: entry for path, entry in merged.items() if entry}
        batch.flush()
        transition.wanted = with_entries(store, owner, transition.wanted, marked)
    applied = {path: store.find(sides.work, path) for path in marked}
    transition.sides = transition.sides.replace(base=with_entries(store, owner, transition.sides.base, applied))
    return set(marked)


def _operation(
    workspace: HostWorkspace,
    transition: Transition,
    due: Sequence[Change],
    clashes: dict[str, str],
    *,
    is_all_or_nothing: bool,
) -> Operation:
    timeline = workspace.timeline
    steps = planned_changes(between(timeline.trees, transition.found, transition.wanted), due, clashes)

    def carry_out() -> list[PlannedChange]:
        if clashes and is_all_or_nothing:
            return [step for step in steps if step.clash]
        sides, count = timeline.sides, len(timeline.checkpoints)
        failed = write(workspace, transition, steps, discard)
        if failed and is_all_or_nothing:
            _roll_back(workspace, transition, {step.path for step in failed}, sides, timeline.checkpoints[count:])
        return failed

    title = f"Apply the changes of {workspace.session.id} to {workspace.folder}"
    return Operation(title, steps, carry_out, is_all_or_nothing=is_all_or_nothing)


def _roll_back(
    workspace: HostWorkspace, transition: Transition, failed: set[str], sides: Sides, added: Sequence[Checkpoint]
) -> None:
    """Take back what a transition did write. `sides` are those from before it, and `added` has its checkpoint."""
    store, owner = workspace.timeline.trees, workspace.session.id
    written = with_subtrees(
        store, owner, transition.wanted, {path: store.find(transition.found, path) for path in failed}
    )
    opposite = next((Checkpoint(step=each.step, before=each.after, after=each.before) for each in added), None)
    workspace.journal.carry_out(Transition(sides=sides, found=written, wanted=transition.found, checkpoint=opposite))
