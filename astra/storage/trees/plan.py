"""Working out what a list of changes would do to a tree, and showing that path by path."""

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
    path: str
    action: Action
    found: Entry | None
    wanted: Entry | None
    clash: str = ""
    """Why the change is not made. With an action other than `keep`, only a part of it is not."""
    is_held: bool = False
    """The change is made in the session, and the user's folder stays as it is."""

    def kept(self, clash: str) -> "PlannedChange":
        return PlannedChange(self.path, "keep", self.found, self.found, clash)


def merge_changes(store: Store, owner: str, tree: str, changes: Sequence[Change]) -> tuple[str, dict[str, str]]:
    """Pin `tree` with `changes` made in it, keeping whatever else has changed there. Also returns the clashes."""
    by_path: dict[str, list[Change]] = {}
    clashes = {}
    for change in changes:
        if change.recorded or (change := _with_known_start(store, tree, change)).recorded:
            by_path.setdefault(change.path, []).append(change)
        else:
            clashes[change.path] = "it was too large or unreadable, so one of its versions is not recorded"
    for series in zip_longest(*by_path.values()):  # A path may change more than once.
        for due in _rounds([change for change in series if change]):
            folders = dict.fromkeys(
                (part for change in due for part in parents_and_self(change.path)[:-1]), EMPTY_FOLDER
            )
            before = with_entries(store, owner, EMPTY, folders | {change.path: change.before for change in due})
            after = _stored(store, owner, folders | {change.path: change.after for change in due})
            tree, more = merge_trees(store, owner, before, tree, after)
            clashes |= more
    return tree, clashes


def planned_changes(
    outcome: Sequence[Change], asked: Sequence[Change], clashes: Mapping[str, str]
) -> list[PlannedChange]:
    """`outcome` is what will happen of the changes that were `asked` for."""
    known = {change.after.id for change in asked if change.after}
    steps = {path: PlannedChange(path, "keep", None, None, reason) for path, reason in clashes.items()}
    for path, found, wanted in outcome:
        is_merged = found and wanted and wanted.is_file and wanted.id not in (found.id, *known & {wanted.id})
        action: Action = "delete" if not wanted else "create" if not found else "merge" if is_merged else "update"
        steps[path] = PlannedChange(path, action, found, wanted, clashes.get(path, ""))
    return sorted(steps.values(), key=lambda step: step.path.replace("/", "\0"))


def _stored(store: Store, owner: str, entries: Mapping[str, Entry | None]) -> str:
    """Pin a tree of these entries. Text that `net` has merged is only in memory, and a pinned tree must be whole."""
    with store.writing(owner) as batch:
        for entry in entries.values():
            if entry and entry.is_file and entry.size <= 2 * MERGE_BYTES:
                put_content(batch.put, as_file(store.chunks(entry.id)).read, entry.size)
        batch.flush()
        return with_entries(store, owner, EMPTY, entries)


def _rounds(changes: Sequence[Change]) -> Iterator[Sequence[Change]]:
    """Changes from different times may put one path beneath another that is a file. No one tree can hold both."""
    early = _beneath_files({change.path: change.before for change in changes})
    late = _beneath_files({change.path: change.after for change in changes}) - early
    if early or late:
        for paths in early, {change.path for change in changes} - early - late, late:
            yield from _rounds([change for change in changes if change.path in paths])
    elif changes:
        yield changes


def _beneath_files(entries: Mapping[str, Entry | None]) -> set[str]:
    files = {path for path, entry in entries.items() if entry and not entry.is_folder}
    return {path for path, entry in entries.items() if entry and not files.isdisjoint(parents_and_self(path)[:-1])}


def _with_known_start(store: Store, tree: str, change: Change) -> Change:
    """Version 0.1 noted only the size of a large file. One that still looks like that can get its old self back."""
    found = store.find(tree, change.path)
    is_alike = change.after and found and found.is_file and change.before == found._replace(id="")
    return change._replace(before=found) if is_alike else change
