"""Giving a session of version 0.1 the `Sides` that it lacks, and checkpoints that are safe to make a copy from."""

from itertools import pairwise
from typing import TYPE_CHECKING

from astra.base.files import remove_tree
from astra.cancel import Cancel
from astra.storage.trees.changes import Change, between, reverse
from astra.storage.trees.copies import filtered, with_changes, with_entries
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.rules import DRAFT, Filter, git_folder, is_within
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.writer import write
from astra.workbench.guard.credentials import holds_credential, is_credential_path
from astra.workbench.guard.index import Index
from astra.workbench.history.fork import sides_at
from astra.workbench.history.timeline import Checkpoint
from astra.workbench.workspace.migration.crash import clean_up_after_crash
from astra.workbench.workspace.migration.legacy import awaits_adoption, stored
from astra.workbench.workspace.slots import Slot, SlotStatus

if TYPE_CHECKING:
    from astra.workbench.workspace.host import HostWorkspace


def adopt(workspace: "HostWorkspace", cancel: Cancel) -> bool:
    """Migrate the session if it is from version 0.1, and return whether it was. Call this before the first scan.

    Each part removes the sign that it is due only at its end, so the next command finishes what a kill has cut off.
    """
    is_old = awaits_adoption(workspace.timeline)
    if is_old:
        _give_sides(workspace)
    clean_up_after_crash(workspace, cancel)
    _take_in_held_files(workspace)
    return is_old


def _give_sides(workspace: "HostWorkspace") -> None:
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    credentials = _recorded_credentials(workspace)
    hidden = sorted({change.path for change in credentials})
    # With `--copy`, a repository that the agent made is private until `astra apply` hands it over.
    made = () if workspace.syncs_out else timeline.changes(timeline.checkpoints)
    repositories = {git_folder(change.path) for change in made} - {""}

    def without(tree: str, *paths: str) -> str:
        return with_entries(store, owner, tree, dict.fromkeys([*hidden, *paths]))

    checkpoints = []
    for old in timeline.checkpoints:
        before, after, whole = without(old.before, *repositories), without(old.after, *repositories), without(old.after)
        sandbox = None if whole == after else whole
        checkpoints.append(old.model_copy(update={"before": before, "after": after, "sandbox": sandbox}))
    sides = sides_at(timeline, checkpoints).replace(hidden=hidden)
    if workspace.syncs_out:
        sides = sides.replace(sandbox=sides.work)
    else:
        applied = without(stored(timeline, "applied", "") or sides.work, *repositories)
        sides = sides.replace(base=filtered(store, owner, applied, lambda _, entry: bool(entry.id)))
        _take_over_copy(workspace, credentials)
    timeline.pin(checkpoints, sides)
    timeline.replace(checkpoints, sides)
    timeline.release_unused_trees()


def _recorded_credentials(workspace: "HostWorkspace") -> list[Change]:
    """Find the credentials in the checkpoints, since version 0.1 hid only `.env` files.

    One that the agent changed is not returned: it must stay recorded, or no undo could restore it.
    """
    store, checkpoints = workspace.timeline.trees, workspace.timeline.checkpoints
    touched = {change.path for saved in checkpoints for change in between(store, saved.before, saved.after)}
    exposed = {workspace.relative_path(path, "--expose") for path in workspace.session.header.options.get("expose", ())}
    gaps = [(EMPTY, checkpoints[0].before), *((one.after, other.before) for one, other in pairwise(checkpoints))]
    found = {
        change.path: Change(change.path, None, entry)
        for gap in gaps
        for change in between(store, *gap)
        if (entry := change.after) and entry.is_file and entry.id and change.path not in touched
        if not ("." in exposed or is_within(change.path, exposed))
        if is_credential_path(change.path) or holds_credential(next(store.chunks(entry.id), b""))
    }
    index = Index.for_paths(workspace.folder, found)
    return [change for path, change in found.items() if not index.has_file(path)]


def _take_over_copy(workspace: "HostWorkspace", credentials: list[Change]) -> None:
    """Adopt the copy of a `--copy` session, which in version 0.1 never got the user's edits.

    It is marked busy, so that the next scan finds its unrecorded changes.
    """
    workspace.session.state.detached = True
    if (slot := Slot(workspace.identity.folder)).root.is_dir():
        write(workspace.timeline.trees, slot.root, reverse(credentials), f"{DRAFT}migration")
        slot.mark(SlotStatus(workspace.session.id, busy=True, owner=str(slot.root.stat()[4:6])))


def _take_in_held_files(workspace: "HostWorkspace") -> None:
    """Turn the files that version 0.1 moved to the session's `held` folder into held changes."""
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    if not (folder := workspace.identity.folder / "held").is_dir():
        return
    old = timeline.sides
    found = between(store, EMPTY, Scanner.once(store, owner, folder, Filter()))
    held = [c for c in found if not (git_folder(c.path) or (c.is_folder and store.find(old.work, c.path)))]
    new = old.replace(
        work=with_changes(store, owner, old.work, held), sandbox=with_changes(store, owner, old.sandbox, held)
    )
    # This is a background checkpoint, so that an undo just before it can still be taken back.
    step = workspace.session.info.n_steps
    timeline.advance(new, Checkpoint(step=step, before=old.work, after=new.work, background=True))
    remove_tree(folder)
