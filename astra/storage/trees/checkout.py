"""Checking a tree out into a folder that astra owns. Nothing else may be writing to that folder meanwhile."""

import itertools
import os
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from astra.base.files import remove_tree
from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.errors import StorageError
from astra.storage.trees import live
from astra.storage.trees.objects import EMPTY, Entry
from astra.storage.trees.store import Store

_MIN_CLONE_BYTES = 64 << 10
_WRITER_THREADS = 2
"""Creating a file is mostly the kernel's work, so threads can do it in parallel."""
_MAX_PENDING_FOLDERS = 16


class Originals:
    """Supplies what a tree does not record: modification times, and real files to clone.

    This default supplies nothing, so files get the current time.
    """

    def times(self, prefix: str, entries: Mapping[str, Entry]) -> Mapping[str, int]:
        """Return the modification time, in nanoseconds, of those entries of a folder that should keep one."""
        return {}

    def clone(self, path: str, entry: Entry, target: int) -> bool:
        """Fill an empty file from another with the same content, if there is one, and say whether that worked."""
        return False


class FolderBuilder:
    """Turns a folder from one tree into another, and gives all that it creates to `owner`.

    Folders to be deleted are only moved aside, and `finish` removes them together.
    """

    def __init__(self, store: Store, root: Path, owner: live.Owner, cancel: Cancel) -> None:
        self.written = 0
        """Roughly how many files it has written so far."""
        self._store, self._root, self._cancel = store, root, cancel
        self._owner = owner if owner != (os.geteuid(), os.getegid()) else None
        self._trash, self._numbers = root.with_name(f"{root.name}-trash"), itertools.count()
        self._originals = Originals()
        self._modes_safe_from_umask: set[int] = set()
        """The modes that the umask is known to leave intact. A file with such a mode needs no `fchmod`."""
        self._pending: deque[Future[None]] = deque()
        remove_tree(self._trash)

    def change(self, have: str, want: str, originals: Originals | None = None) -> None:
        """Turn the folder, which holds the tree `have`, into `want`."""
        self._originals = originals or Originals()
        try:
            with ThreadPoolExecutor(_WRITER_THREADS) as pool, paths.open_folder(self._root) as descriptor:
                self._update_folder(pool, descriptor, "", have, Entry(os.fstat(descriptor).st_mode, 0, want))
                while self._pending:
                    self._pending.popleft().result()
        except OSError as error:
            raise StorageError(f"Cannot copy files into {self._root}: {error}. Free some space.") from error

    def discard(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        with suppress(FileNotFoundError), paths.open_folder(self._root, parent) as folder, live.writable(folder):
            self._remove(folder, name)

    def finish(self) -> None:
        remove_tree(self._trash)

    def _update_folder(self, pool: ThreadPoolExecutor, folder: int, prefix: str, have: str, want: Entry) -> None:
        self._cancel.check()
        old, new = self._store.entries(have), self._store.entries(want.id)
        to_write = {name: entry for name, entry in new.items() if entry.id and entry != old.get(name)}
        files = {name: entry for name, entry in to_write.items() if entry.is_file}
        kept_folders = {
            name for name in to_write.keys() & old.keys() if old[name].is_folder and to_write[name].is_folder
        }
        os.fchmod(folder, 0o700 | os.fstat(folder).st_mode)
        # An unrecorded path, such as a cache folder, may also be in the way of a new entry.
        for name in ((old.keys() - new.keys()) | (to_write.keys() & set(os.listdir(folder)))) - kept_folders:
            self._remove(folder, name)
        for name in to_write.keys() - files.keys():
            if name not in kept_folders:
                live.make(self._store, folder, name, to_write[name], self._owner)
            if to_write[name].is_folder:
                with live.subfolder(folder, name) as descriptor:
                    self._update_folder(
                        pool,
                        descriptor,
                        f"{prefix}{name}/",
                        old[name].id if name in kept_folders else EMPTY,
                        to_write[name],
                    )
        if len(self._pending) > _MAX_PENDING_FOLDERS:
            self._pending.popleft().result()
        times = self._originals.times(prefix, files)
        self._pending.append(pool.submit(self._write_files, os.dup(folder), prefix, files, times, want))

    def _write_files(
        self, folder: int, prefix: str, files: dict[str, Entry], times: Mapping[str, int], entry: Entry
    ) -> None:
        """Make a folder's files and set its mode, on a thread of the pool. This closes `folder`."""
        try:
            small = self._store.read_all(file.id for file in files.values() if file.size < _MIN_CLONE_BYTES)
            for name, file in files.items():
                self._cancel.check()
                descriptor = os.open(name, live.NEW_FILE, file.permissions, dir_fd=folder)
                try:
                    self._fill(descriptor, prefix + name, file, small.get(file.id))
                    if name in times:
                        os.utime(descriptor, ns=(times[name], times[name]))
                finally:
                    os.close(descriptor)
            self.written += len(files)
            live.set_mode(folder, entry)
        finally:
            os.close(folder)

    def _fill(self, descriptor: int, path: str, file: Entry, data: bytes | None) -> None:
        if data is not None:
            live.fill(descriptor, [data])
        elif not self._originals.clone(path, file, descriptor):
            os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_SET))
            live.fill(descriptor, self._store.chunks(file.id))
        if file.mode not in self._modes_safe_from_umask:
            if os.fstat(descriptor).st_mode == file.mode:
                self._modes_safe_from_umask.add(file.mode)
            os.fchmod(descriptor, file.permissions)
        if self._owner:
            os.fchown(descriptor, *self._owner)

    def _remove(self, folder: int, name: str) -> None:
        try:
            os.unlink(name, dir_fd=folder)
        except (IsADirectoryError, PermissionError):
            self._trash.mkdir(exist_ok=True)
            os.chmod(name, 0o700, dir_fd=folder)  # Moving a folder needs permission to write to it.
            os.rename(name, self._trash / str(next(self._numbers)), src_dir_fd=folder)
        except FileNotFoundError:
            pass
