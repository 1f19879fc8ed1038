"""Recording a folder as a tree, while hostile code may be changing it."""

import marshal
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from astra.cancel import Cancel
from astra.errors import StorageError
from astra.trees import live, objects
from astra.trees.copies import amended
from astra.trees.objects import Entry
from astra.trees.rules import MAX_DEPTH, TOO_DEEP, Limits, Rules, lineage
from astra.trees.stamps import by_folder, list_folder, stamp, unpacked
from astra.trees.store import Batch, Store
from astra.workspace import paths

_SECOND = 10**9


class Recording(NamedTuple):
    tree: str
    skipped: dict[str, str]
    """Each path that is there but was not recorded, with the reason. The tree has it as an entry with no id."""


def record(
    store: Store,
    owner: str,
    folder: Path,
    rules: Rules,
    cancel: Cancel | None = None,
    listed: Mapping[str, bytes] | None = None,
) -> Recording:
    """Record `folder` and pin its tree. Only files that changed since any earlier recording of it are read.

    What a survey has just `listed` is not listed again.
    """
    with store.writing(owner) as batch:
        walk = _Walk(store, batch, os.path.abspath(folder), rules, cancel or Cancel(), listed or {})
        try:
            with paths.open_folder(folder) as descriptor:
                return Recording(batch.pin(walk.folder(descriptor, "")), walk.skipped)
        except OSError as error:
            raise StorageError(f"Cannot record {folder}: {error.strerror}. Check that you can read it.") from error


def refreshed(store: Store, owner: str, tree: str, folder: Path, only: Iterable[str], limits: Limits) -> str:
    """Pin `tree` with `only` these paths, and the folders above them, as they now are in `folder`."""
    found: dict[str, Entry | None] = dict.fromkeys(part for path in only for part in lineage(path))
    with store.writing(owner) as batch:
        for path in found:
            parent, _, name = path.rpartition("/")
            with suppress(OSError), paths.open_folder(folder, parent) as descriptor:
                entry = live.look(descriptor, name, limits, batch.put)
                found[path] = entry if entry and (entry.id or entry.is_file) else None
        batch.flush()
        return amended(store, owner, tree, found)


def _settled(status: os.stat_result, now: int) -> bool:
    """Whether any later write must give another ctime. Whole seconds betray a filesystem with a coarse clock."""
    tick = _SECOND // 10 if status.st_ctime_ns % _SECOND else 3 * _SECOND
    return status.st_ctime_ns < now - tick


class _Walk:
    def __init__(
        self, store: Store, batch: Batch, root: str, rules: Rules, cancel: Cancel, listed: Mapping[str, bytes]
    ) -> None:
        self.listed, self.left_out = listed, by_folder(rules.leave_out)
        self.store, self.batch, self.root, self.rules, self.cancel = store, batch, root, rules, cancel
        self.skipped: dict[str, str] = {}
        self.bytes_left, self.paths_left = rules.limits.total_bytes, rules.limits.paths

    def folder(self, descriptor: int, prefix: str) -> str:
        """A folder's stamps say how each name looked when it was read. If none differs, its last tree stands."""
        self.cancel.check()
        stamps, entries = self._scan(descriptor, prefix)
        key = os.fsencode(f"{self.root}/{prefix}")
        recalled = self.batch.recall(key)
        last_tree, last_stamps = (recalled[0], marshal.loads(recalled[1])) if recalled else (objects.EMPTY, None)
        if stamps == last_stamps:
            return last_tree
        last_entries = self.store.entries(last_tree)
        for name in sorted(stamps.keys() - entries.keys()):
            if last_stamps and stamps[name] == last_stamps.get(name):
                entries[name] = last_entries[name]
            elif taken := self._file(descriptor, prefix, name):
                entries[name], stamps[name] = taken
            else:
                del stamps[name]
        tree = objects.put_folder(self.batch.put, entries)
        self.batch.remember(key, tree, marshal.dumps(stamps, 2))
        return tree

    def _scan(self, descriptor: int, prefix: str) -> tuple[dict[str, bytes], dict[str, Entry]]:
        """A stamp for every name, and entries for the subfolders."""
        listing = unpacked(self.listed[prefix]) if prefix in self.listed else list_folder(descriptor)
        listing.drop(self.left_out.get(prefix, ()))
        stamps, folders = listing.stamps, {}
        for name, mode in listing.folders.items():
            if entry := self._subfolder(descriptor, prefix + name, Entry(objects.kept_mode(mode))):
                folders[name], stamps[name] = entry, f"{entry.mode} {entry.id}".encode()
        return stamps, folders

    def _subfolder(self, parent: int, path: str, unrecorded: Entry) -> Entry | None:
        if self.rules.is_cache(path):
            return None
        if path.count("/") >= MAX_DEPTH:
            return self._skip(path, unrecorded, TOO_DEEP)
        try:
            with live.subfolder(parent, path.rpartition("/")[2]) as descriptor:
                return Entry(unrecorded.mode, 0, self.folder(descriptor, path + "/"))
        except FileNotFoundError:
            return None
        except OSError as error:
            return self._skip(path, unrecorded, f"unreadable ({error.strerror})")

    def _file(self, folder: int, prefix: str, name: str) -> tuple[Entry, bytes] | None:
        """A file's entry and stamp, or None if it has gone. An empty stamp has it read again next time."""
        self.cancel.check()
        now, limits = time.time_ns(), self.rules.limits
        try:
            status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            return None
        too_much = status.st_size > self.bytes_left or not self.paths_left
        if reason := limits.objection_to(status) or (limits.over_total if too_much else ""):
            return self._skip(prefix + name, live.unrecorded(status), reason), b""
        try:
            entry = live.take(folder, name, status, self.batch.put)
        except FileNotFoundError:
            return None
        except OSError as error:
            return self._skip(prefix + name, live.unrecorded(status), f"unreadable ({error.strerror})"), b""
        self.bytes_left -= entry.size
        self.paths_left -= 1
        return entry, stamp(status) if _settled(status, now) else b""

    def _skip(self, path: str, unrecorded: Entry, reason: str) -> Entry:
        self.skipped[path] = reason
        return unrecorded
