"""Recording a folder as a tree, again and again, while other programs, perhaps hostile ones, are changing it."""

import marshal
import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.storage.trees import objects, sqlite
from astra.storage.trees.listings import Listings, parent_of
from astra.storage.trees.objects import EMPTY, Entry
from astra.storage.trees.reader import BEING_WRITTEN, Reader
from astra.storage.trees.rules import DRAFT, Filter, TreeLimits
from astra.storage.trees.store import Store, WriteBatch

_DEFAULT_LIMITS = TreeLimits()
_NOTHING_REMEMBERED = marshal.dumps(({}, []))


class _Recording(NamedTuple):
    """The state that all folders share during one call of `Scanner.record`."""

    batch: WriteBatch
    reader: Reader
    previous: str
    trust: bool


class Scanner:
    """Scans a folder in two steps: `refresh` lists the folders, and `record` reads the files that have changed.

    A file's stamp is kept in the store, so what any session has read once is not read again. A path that cannot be read
    does not count as deleted: it keeps the entry that it had.
    """

    def __init__(
        self, store: Store, owner: str, root: Path, rules: Filter, limits: TreeLimits = _DEFAULT_LIMITS
    ) -> None:
        self.root = root
        self.listings = Listings(root, rules)
        self.revision = 0
        """A counter that goes up whenever a refresh finds a change."""
        self._store, self._owner, self._filter, self._limits = store, owner, rules, limits
        self._trees: dict[str, str] = {}
        """The tree of each folder that has not changed since it was recorded."""
        self._unsettled: set[str] = set()
        """The folders with a file that could not be read, or that was too new for its stamp to be relied on."""
        self._unread: dict[str, dict[str, str]] = {}
        self._hidden: dict[str, list[str]] = {}

    @classmethod
    def once(cls, store: Store, owner: str, root: Path, rules: Filter) -> str:
        """Pin the tree of a folder as it is now."""
        with closing(cls(store, owner, root, rules)) as scanner:
            scanner.refresh(Cancel())
            return scanner.record(EMPTY, Cancel())

    @property
    def unread(self) -> dict[str, str]:
        """Each path that is there but could not be read, with the reason."""
        files = {prefix + name: why for prefix, names in self._unread.items() for name, why in names.items()}
        return files | {prefix[:-1]: why for prefix, why in self.listings.unreadable.items()}

    @property
    def hidden(self) -> set[str]:
        """The files that the filter has vetted and refused."""
        return {prefix + name for prefix, names in self._hidden.items() for name in names}

    @property
    def is_recorded(self) -> bool:
        return "" in self._trees

    def refresh(self, cancel: Cancel, *, everything: bool = False) -> set[str]:
        """Bring the listings up to date, and return the prefixes of the folders that have changed."""
        try:
            changed = self.listings.refresh(cancel, everything=everything)
        except BaseException:
            self._trees.clear()
            raise
        self.invalidate(changed | (self.listings.relisted & self._unsettled))
        self.listings.relisted.clear()
        self.revision += bool(changed)
        return changed

    def invalidate(self, prefixes: Iterable[str]) -> None:
        """Have these folders and their parents recorded again, as is needed when the filter's rules change."""
        for prefix in prefixes:
            self._trees.pop(prefix, None)
            if prefix not in self.listings.folders or prefix in self.listings.skipped:
                self._unread.pop(prefix, None)
                self._hidden.pop(prefix, None)
            while prefix and self._trees.pop(prefix := parent_of(prefix), ""):
                pass

    def record(self, previous: str, cancel: Cancel, *, trust: bool = False) -> str:
        """Pin the folder's tree. What cannot be read is taken from `previous`.

        With `trust`, astra has just written `previous` into the folder, so no file needs reading.
        """
        self.listings.rewritten.clear()
        if not self.is_recorded:
            recorded = dict(self._trees)
            try:
                with self._store.writing(self._owner) as batch:
                    reader = Reader(batch.put, self._filter, self._limits, cancel)
                    batch.pin(self._record_folder("", _Recording(batch, reader, previous, trust)))
            except BaseException:
                self._trees = recorded  # The trees made since then may not have reached the store.
                raise
        tree = self._trees[""]
        self.invalidate([prefix for prefix, names in self._unread.items() if BEING_WRITTEN in names.values()])
        return tree

    def close(self) -> None:
        self.listings.close()

    def _record_folder(self, prefix: str, recording: _Recording) -> str:
        if tree := self._trees.get(prefix):
            return tree
        listing = self.listings.folders[prefix]
        stamps, entries = dict(listing.stamps), {}
        for name in self._filter.left_out(prefix, listing):
            stamps.pop(name, None)
        for name, mode in listing.folders.items():
            if entry := self._record_subfolder(f"{prefix}{name}/", mode, recording):
                entries[name], stamps[name] = entry, f"{entry.mode} {entry.id}".encode()
        self._trees[prefix] = tree = self._record_files(prefix, stamps, entries, recording)
        return tree

    def _record_subfolder(self, prefix: str, mode: int, recording: _Recording) -> Entry | None:
        if prefix in self.listings.unreadable:
            return self._store.find(recording.previous, prefix[:-1])
        if prefix in self.listings.skipped or prefix not in self.listings.folders:
            return None
        return Entry(objects.kept_mode(mode), 0, self._record_folder(prefix, recording))

    def _record_files(
        self, prefix: str, stamps: dict[str, bytes], entries: dict[str, Entry], recording: _Recording
    ) -> str:
        """Add a folder's files to `entries`, which has its subfolders, and return the folder's tree.

        `stamps` has the current stamp of each name. If all match those that were stored last time, so does the tree.
        """
        key = os.fsencode(f"vetted:{self.root}/{prefix}")
        recalled = recording.batch.recall(key)
        last_tree, remembered = recalled or (EMPTY, _NOTHING_REMEMBERED)
        last_stamps, plain = marshal.loads(remembered)
        doubtful = self._filter.doubtful(prefix, self.listings.folders[prefix]) & stamps.keys()
        unvetted = doubtful - set(plain)
        self._unsettled.discard(prefix)
        self._unread.pop(prefix, None)
        self._hidden.pop(prefix, None)
        if stamps == last_stamps and not unvetted:
            return last_tree
        last_entries = self._store.entries(last_tree)
        written = self._store.entries_at(recording.previous, prefix) if recording.trust else {}
        to_read = []
        for name in sorted(stamps.keys() - entries.keys()):
            if stamps[name] == last_stamps.get(name) and name not in unvetted:
                entries[name] = last_entries[name]
            elif name in written:
                entries[name] = written[name]
            elif name.startswith(DRAFT) or sqlite.is_shared_memory(name, stamps):
                del stamps[name]
            else:
                to_read.append(name)
        plain = {name for name in plain if name in entries}
        if to_read:
            plain |= self._read(prefix, {name: name in doubtful for name in to_read}, stamps, entries, recording)
        tree = objects.put_folder(recording.batch.put, entries)
        recording.batch.remember(key, tree, marshal.dumps((stamps, sorted(plain)), 2))
        return tree

    def _read(
        self,
        prefix: str,
        to_read: dict[str, bool],
        stamps: dict[str, bytes],
        entries: dict[str, Entry],
        recording: _Recording,
    ) -> set[str]:
        """Add the `to_read` files to `entries` and renew their `stamps`. Returns the names that were found plain."""
        listed = self.listings.folders[prefix].stamps
        with ExitStack() as stack:
            try:
                descriptor = stack.enter_context(paths.open_folder(self.root, prefix))
            except OSError:
                descriptor = None
            found = recording.reader.read(descriptor, prefix, to_read, listed)
        previous = self._store.entries_at(recording.previous, prefix) if found.unread else {}
        for name in (*to_read, *found.unread):
            entries.pop(name, None)
            stamps.pop(name, None)
        entries |= found.entries | {name: previous[name] for name in found.unread if name in previous}
        # An empty stamp matches no file, so such an entry is read again.
        stamps |= {name: found.stamps.get(name, b"") for name in (*found.entries, *found.unread) if name in entries}
        if found.unread or len(found.stamps) < len(found.entries):
            self._unsettled.add(prefix)
        if found.unread:
            self._unread[prefix] = found.unread
        if found.hidden:
            self._hidden[prefix] = found.hidden
        return found.plain
