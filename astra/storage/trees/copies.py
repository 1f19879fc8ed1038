"""Copies of a tree: as a new folder, or as another tree with some paths changed or left out."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from astra.cancel import Cancel
from astra.errors import UsageError
from astra.storage.trees import live, objects
from astra.storage.trees.changes import Change
from astra.storage.trees.checkout import FolderBuilder
from astra.storage.trees.objects import Entry, Put
from astra.storage.trees.store import Store


def materialise(store: Store, tree: str, folder: Path) -> None:
    """Write all that `tree` recorded into `folder`, which must be empty and is made if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    if os.listdir(folder):
        raise UsageError(f"{folder} is not empty. Choose a new folder.")
    FolderBuilder(store, folder, live.owner_of(folder.stat()), Cancel()).change(objects.EMPTY, tree)


def with_changes(store: Store, owner: str, tree: str, changes: Iterable[Change]) -> str:
    """Pin a copy of `tree` in which each changed path has its new version, whatever it held before."""
    return with_entries(store, owner, tree, {change.path: change.after for change in changes})


def with_subtrees(store: Store, owner: str, tree: str, edits: Mapping[str, Entry | None]) -> str:
    """Pin a copy of `tree` with each path set to its entry, or removed for None.

    A folder's entry brings its own contents, which replace any that were there.
    """
    with store.writing(owner) as batch:
        return batch.pin(_edit(store, batch.put, tree, edits, with_contents=True))


def with_entries(store: Store, owner: str, tree: str, edits: Mapping[str, Entry | None]) -> str:
    """Pin a copy of `tree` with each path set to its entry, or removed for None.

    A folder's entry sets only the mode, so the folder keeps the contents that it had in `tree`. Missing parents are
    made.
    """
    if not edits:
        return tree
    with store.writing(owner) as batch:
        return batch.pin(_edit(store, batch.put, tree, edits, with_contents=False))


def _edit(store: Store, put: Put, tree: str, edits: Mapping[str, Entry | None], *, with_contents: bool) -> str:
    entries = store.entries(tree)
    deeper: dict[str, dict[str, Entry | None]] = {}
    for path, entry in edits.items():
        name, _, rest = path.partition("/")
        if rest:
            deeper.setdefault(name, {})[rest] = entry
        elif entry is None:
            entries.pop(name, None)
        elif entry.is_folder and entry.id and not with_contents:
            old = entries.get(name)
            entries[name] = entry._replace(id=old.id if old and old.is_folder and old.id else objects.EMPTY)
        else:
            entries[name] = entry
    for name, inner in deeper.items():
        folder = entries.get(name)
        if not (folder and folder.is_folder and folder.id):
            folder = Entry(objects.FOLDER_MODE, 0, objects.EMPTY) if any(inner.values()) else None
        if folder:
            entries[name] = folder._replace(id=_edit(store, put, folder.id, inner, with_contents=with_contents))
    return objects.put_folder(put, entries)


def filtered(store: Store, owner: str, tree: str, keep: Callable[[str, Entry], bool]) -> str:
    """Pin a copy of `tree` with only the paths that `keep` accepts. A rejected folder is dropped with its contents."""
    with store.writing(owner) as batch:
        return batch.pin(_filter(store, batch.put, tree, "", keep))


def _filter(store: Store, put: Put, tree: str, prefix: str, keep: Callable[[str, Entry], bool]) -> str:
    entries = {name: entry for name, entry in store.entries(tree).items() if keep(prefix + name, entry)}
    for name, entry in entries.items():
        if entry.is_folder and entry.id:
            entries[name] = entry._replace(id=_filter(store, put, entry.id, f"{prefix}{name}/", keep))
    return objects.put_folder(put, entries)
