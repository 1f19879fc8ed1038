"""Making a folder of astra's own hold exactly one tree. Nothing else may be writing to it meanwhile."""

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

_WORTH_A_CLONE = 64 << 10
_WRITERS = 2
"""Making a file is mostly the kernel's work, which threads can do side by side."""
_FOLDERS_AHEAD = 16


class Originals:
    """What a tree does not say of its files. This one knows nothing, so they get the current time."""

    def times(self, prefix: str, entries: Mapping[str, Entry]) -> Mapping[str, int]:
        """The modification time, in nanoseconds, for those of a folder's entries that are to have one."""
        return {}

    def clone(self, path: str, entry: Entry, target: int) -> bool:
        """Fill an empty file from another with the same content, if there is one, and say whether that worked."""
        return False


class FolderBuilder:
    """`owner` is given all that is made. Folders that are to go are moved aside, and removed together by `finish`."""

    def __init__(self, store: Store, root: Path, owner: live.Owner, cancel: Cancel) -> None:
        self.written = 0
        """About how many files it has made so far."""
        self._store, self._root, self._cancel = store, root, cancel
        self._owner = owner if owner != (os.geteuid(), os.getegid()) else None
        self._trash, self._numbers = root.with_name(f"{root.name}-trash"), itertools.count()
        self._originals = Originals()
        self._unmasked: set[int] = set()
        """The modes from which the umask has been seen to take nothing, so that they need no second call."""
        self._pending: deque[Future[None]] = deque()
        remove_tree(self._trash)

    def change(self, have: str, want: str, originals: Originals | None = None) -> None:
        """Turn the folder, which holds the tree `have`, into `want`."""
        self._originals = originals or Originals()
        try:
            with ThreadPoolExecutor(_WRITERS) as pool, paths.open_folder(self._root) as descriptor:
                self._folder(pool, descriptor, "", have, Entry(os.fstat(descriptor).st_mode, 0, want))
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

    def _folder(self, pool: ThreadPoolExecutor, folder: int, prefix: str, have: str, want: Entry) -> None:
        self._cancel.check()
        old, new = self._store.entries(have), self._store.entries(want.id)
        due = {name: entry for name, entry in new.items() if entry.id and entry != old.get(name)}
        files = {name: entry for name, entry in due.items() if entry.is_file}
        kept = {name for name in due.keys() & old.keys() if old[name].is_folder and due[name].is_folder}
        os.fchmod(folder, 0o700 | os.fstat(folder).st_mode)
        # What no tree holds, such as a cache folder, may be in the way too.
        for name in ((old.keys() - new.keys()) | (due.keys() & set(os.listdir(folder)))) - kept:
            self._remove(folder, name)
        for name in due.keys() - files.keys():
            if name not in kept:
                live.make(self._store, folder, name, due[name], self._owner)
            if due[name].is_folder:
                with live.subfolder(folder, name) as descriptor:
                    self._folder(
                        pool, descriptor, f"{prefix}{name}/", old[name].id if name in kept else EMPTY, due[name]
                    )
        if len(self._pending) > _FOLDERS_AHEAD:
            self._pending.popleft().result()
        times = self._originals.times(prefix, files)
        self._pending.append(pool.submit(self._finish, os.dup(folder), prefix, files, times, want))

    def _finish(
        self, folder: int, prefix: str, files: dict[str, Entry], times: Mapping[str, int], entry: Entry
    ) -> None:
        """Make a folder's files and set its mode, on a thread of the pool. This closes `folder`."""
        try:
            small = self._store.read_all(file.id for file in files.values() if file.size < _WORTH_A_CLONE)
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
        if file.mode not in self._unmasked:
            if os.fstat(descriptor).st_mode == file.mode:
                self._unmasked.add(file.mode)
            os.fchmod(descriptor, file.permissions)
        if self._owner:
            os.fchown(descriptor, *self._owner)

    def _remove(self, folder: int, name: str) -> None:
        try:
            os.unlink(name, dir_fd=folder)
        except (IsADirectoryError, PermissionError):
            self._trash.mkdir(exist_ok=True)
            os.chmod(name, 0o700, dir_fd=folder)  # Moving a folder takes leave to write to it.
            os.rename(name, self._trash / str(next(self._numbers)), src_dir_fd=folder)
        except FileNotFoundError:
            pass
