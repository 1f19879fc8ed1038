"""Merging a list of changes into a tree, and describing the outcome path by path."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from astra.storage.trees.changes import Change
from astra.storage.trees.copies import with_entries
from astra.storage.trees.merge import MERGE_BYTES, merge_trees
from astra.storage.trees.objects import EMPTY, EMPTY_FOLDER, Entry, put_content
from astra.storage.trees.rules import parents_and_self
from astra.storage.trees.store import Store
from astra.storage.trees.streams import as_file

Action = Literal["create", "update", "merge", "delete", "keep"]


class PlannedChange(NamedTuple):
    """What will be done at one path, which holds `found` now and `wanted` afterwards."""

    path: str
    action: Action
    found: Entry | None
    wanted: Entry | None
    clash: str = ""
    """Why the change cannot be made. If the action is not `keep`, this applies to only a part of the change."""
    is_held: bool = False
    """The change is made only in the session, and is held back from the user's folder."""

    def kept(self, clash: str) -> "PlannedChange":
        """Return a plan that leaves this path as it is, for the reason `clash`."""
        return PlannedChange(self.path, "keep", self.found, self.found, clash)


def merge_changes(store: Store, owner: str, tree: str, changes: Sequence[Change]) -> tuple[str, dict[str, str]]:
    """Merge `changes` into `tree` and pin the result, keeping whatever else has changed there.

    Returns that tree, and the reason for each path that clashed.
    """
    by_path: dict[str, list[Change]] = {}
    clashes = {}
    for change in changes:
        if change.recorded or (change := _with_recorded_before(store, tree, change)).recorded:
            by_path.setdefault(change.path, []).append(change)
        else:
            clashes[change.path] = "it was too large or unreadable, so one of its versions is not recorded"
    for series in zip_longest(*by_path.values()):  # A path may change more than once.
        for group in _compatible_groups([change for change in series if change]):
            folders = dict.fromkeys(
                (part for change in group for part in parents_and_self(change.path)[:-1]), EMPTY_FOLDER
            )
            before = with_entries(store, owner, EMPTY, folders | {change.path: change.before for change in group})
            after = _pin_entries(store, owner, folders | {change.path: change.after for change in group})
            tree, more = merge_trees(store, owner, before, tree, after)
            clashes |= more
    return tree, clashes


def planned_changes(
    outcome: Sequence[Change], asked: Sequence[Change], clashes: Mapping[str, str]
) -> list[PlannedChange]:
    """Describe each path of a merge.

    `asked` are the changes that were requested, and `outcome` are those that the merge really makes.
    """
    known = {change.after.id for change in asked if change.after}
    planned = {path: PlannedChange(path, "keep", None, None, reason) for path, reason in clashes.items()}
    for path, found, wanted in outcome:
        is_merged = found and wanted and wanted.is_file and wanted.id not in (found.id, *known & {wanted.id})
        action: Action = "delete" if not wanted else "create" if not found else "merge" if is_merged else "update"
        planned[path] = PlannedChange(path, action, found, wanted, clashes.get(path, ""))
    return sorted(planned.values(), key=lambda change: change.path.replace("/", "\0"))


def _pin_entries(store: Store, owner: str, entries: Mapping[str, Entry | None]) -> str:
    """Pin a tree of these entries.

    Their content is stored first, because text that `changes.net` merged is only in memory and a pinned tree must be
    complete.
    """
    with store.writing(owner) as batch:
        for entry in entries.values():
            if entry and entry.is_file and entry.size <= 2 * MERGE_BYTES:
                put_content(batch.put, as_file(store.chunks(entry.id)).read, entry.size)
        batch.flush()
        return with_entries(store, owner, EMPTY, entries)


def _compatible_groups(changes: Sequence[Change]) -> Iterator[Sequence[Change]]:
    """Split changes into groups that each fit in one tree.

    Changes from different times may put a path beneath another path that is a file, and no tree can hold both.
    """
    early = _beneath_files({change.path: change.before for change in changes})
    late = _beneath_files({change.path: change.after for change in changes}) - early
    if early or late:
        for paths in early, {change.path for change in changes} - early - late, late:
            yield from _compatible_groups([change for change in changes if change.path in paths])
    elif changes:
        yield changes


def _beneath_files(entries: Mapping[str, Entry | None]) -> set[str]:
    files = {path for path, entry in entries.items() if entry and not entry.is_folder}
    return {path for path, entry in entries.items() if entry and not files.isdisjoint(parents_and_self(path)[:-1])}


def _with_recorded_before(store: Store, tree: str, change: Change) -> Change:
    """Fill in a change's unrecorded `before` with the file in `tree`, if that has the same mode and size.

    Checkpoints of version 0.1 hold only the size of a large file, and this lets such a change be undone.
    """
    found = store.find(tree, change.path)
    is_alike = change.after and found and found.is_file and change.before == found._replace(id="")
    return change._replace(before=found) if is_alike else change
