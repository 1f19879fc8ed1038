"""Making a folder of astra's own hold exactly one tree. Nothing else may be writing to it meanwhile."""

import itertools
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from astra.cancel import Cancel
from astra.errors import StorageError
from astra.files import remove_tree
from astra.trees import live
from astra.trees.objects import EMPTY, Entry
from astra.trees.store import Store
from astra.workspace import paths

_WORTH_A_CLONE = 64 << 10


class Originals:
    """What a tree does not say of its files. This one knows nothing, so they get the current time."""

    def times(self, prefix: str, entries: Mapping[str, Entry]) -> Mapping[str, int]:
        """The modification time, in nanoseconds, for those of a folder's entries that are to have one."""
        return {}

    def clone(self, path: str, entry: Entry, target: int) -> bool:
        """Fill an empty file from another with the same content, if there is one, and say whether that worked."""
        return False


class Checkout:
    """`owner` is given all that is made. Folders that are to go are moved aside, and removed together by `finish`."""

    def __init__(self, store: Store, root: Path, owner: live.Owner, cancel: Cancel) -> None:
        self.written = 0
        """How many files it has made so far."""
        self._store, self._root, self._owner, self._cancel = store, root, owner, cancel
        self._trash, self._numbers = root.with_name(f"{root.name}-trash"), itertools.count()
        remove_tree(self._trash)

    def change(self, have: str, want: str, originals: Originals | None = None) -> None:
        """Turn the folder, which holds the tree `have`, into `want`."""
        try:
            with paths.open_folder(self._root) as descriptor:
                self._folder(descriptor, "", have, want, originals or Originals())
        except OSError as error:
            raise StorageError(f"Cannot copy files into {self._root}: {error}. Free some space.") from error

    def discard(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        with suppress(FileNotFoundError), paths.open_folder(self._root, parent) as folder, live.writable(folder):
            self._remove(folder, name)

    def finish(self) -> None:
        remove_tree(self._trash)

    def _folder(self, folder: int, prefix: str, have: str, want: str, originals: Originals) -> None:
        self._cancel.check()
        old, new = self._store.entries(have), self._store.entries(want)
        due = {name: entry for name, entry in new.items() if entry.id and entry != old.get(name)}
        times = originals.times(prefix, due)
        small = self._store.read_all(e.id for e in due.values() if e.is_file and e.size < _WORTH_A_CLONE)
        with live.writable(folder):
            for name in old.keys() - new.keys():
                self._remove(folder, name)
            for name, entry in due.items():
                found = old.get(name)
                if found and not (found.is_folder and entry.is_folder):
                    self._remove(folder, name)
                    found = None
                try:
                    self._make(folder, prefix, name, None if found else entry, times, small, originals)
                except FileExistsError:  # Something that no tree holds, such as a cache folder, is in the way.
                    self._remove(folder, name)
                    self._make(folder, prefix, name, entry, times, small, originals)
                if entry.is_folder:
                    with live.subfolder(folder, name) as descriptor:
                        self._folder(descriptor, f"{prefix}{name}/", found.id if found else EMPTY, entry.id, originals)
                        live.set_mode(descriptor, entry)

    def _make(
        self,
        folder: int,
        prefix: str,
        name: str,
        entry: Entry | None,
        times: Mapping[str, int],
        small: Mapping[str, bytes],
        originals: Originals,
    ) -> None:
        if not entry:
            return
        if not entry.is_file:
            live.make(self._store, folder, name, entry, self._owner)
            return
        descriptor = os.open(name, live.NEW_FILE, 0o600, dir_fd=folder)
        try:
            if entry.id in small:
                live.fill(descriptor, [small[entry.id]])
            elif not originals.clone(prefix + name, entry, descriptor):
                os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_SET))
                live.fill(descriptor, self._store.chunks(entry.id))
            os.fchmod(descriptor, entry.permissions)
            if self._owner:
                os.fchown(descriptor, *self._owner)
            if name in times:
                os.utime(descriptor, ns=(times[name], times[name]))
        finally:
            os.close(descriptor)
        self.written += 1

    def _remove(self, folder: int, name: str) -> None:
        try:
            os.unlink(name, dir_fd=folder)
        except (IsADirectoryError, PermissionError):
            self._trash.mkdir(exist_ok=True)
            os.chmod(name, 0o700, dir_fd=folder)  # Moving a folder takes leave to write to it.
            os.rename(name, self._trash / str(next(self._numbers)), src_dir_fd=folder)
        except FileNotFoundError:
            pass
