"""Making changes in a folder that is in use. A path is replaced or removed only if it holds what the store does."""

import errno
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from astra.trees import live, sqlite
from astra.trees.changes import Change
from astra.trees.objects import Entry, same
from astra.trees.rules import is_within, lineage
from astra.trees.store import Store
from astra.workspace import paths

MOVED = "it has just changed"
COLLIDES = "another name there differs only in letter case or Unicode form"
OPEN = "a program has that database open"
OCCUPIED = "its folder holds files that astra leaves alone"


class _RefusedError(Exception):
    """Its message says why the path was left as it is."""


def write(store: Store, folder: Path, changes: Sequence[Change], draft: str) -> dict[str, str]:
    """Make `changes`, which are in order of path. Returns the paths that were left as they are, with the reasons.

    Doing it again after a kill, with the same name for its `draft` files, finishes the work and removes those.
    A folder that is to go stays if anything else is in it, and that is no failure.
    """
    writer = _Writer(store, folder, draft)
    writer.each(writer.check_database, changes)
    writer.keep_databases_whole(changes)
    writer.each(writer.remove, (change for change in reversed(changes) if _needs_room(change)))
    writer.each(writer.put, (change for change in changes if change.after))
    # Last and from the inside out, since a folder's mode may shut the door on what it holds.
    writer.each(writer.finish, (change for change in reversed(changes) if change.after and change.after.is_folder))
    return writer.failures


def _needs_room(change: Change) -> bool:
    """Only files and links can take each other's place in one rename."""
    return change.before is not None and (not change.after or change.before.is_folder != change.after.is_folder)


class _Writer:
    def __init__(self, store: Store, root: Path, draft: str) -> None:
        self._store, self._root, self._draft = store, root, draft
        self._owner = live.owner_of(os.stat(root))
        self._above_failures: dict[str, str] = {}
        self.failures: dict[str, str] = {}

    def each(self, work: Callable[[int, str, Change], None], changes: Iterable[Change]) -> None:
        for change in changes:
            parent, _, name = change.path.rpartition("/")
            if is_within(change.path, self.failures.keys()):
                self._fail(change.path, next(self.failures[at] for at in lineage(change.path) if at in self.failures))
                continue
            try:
                with paths.open_folder(self._root, parent) as folder:
                    work(folder, name, change)
            except _RefusedError as error:
                self._fail(change.path, str(error))
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EEXIST):
                    self._fail(change.path, f"it could not be written ({error.strerror})")
                elif work in (self.put, self.finish):
                    self._fail(change.path, MOVED)

    def check_database(self, folder: int, name: str, change: Change) -> None:
        if sqlite.is_open(folder, sqlite.database_of(name)):
            raise _RefusedError(OPEN)

    def keep_databases_whole(self, changes: Sequence[Change]) -> None:
        """If one of a database's files has just changed, none of them is written."""
        together = {sqlite.database_of(c.path) for c in changes if sqlite.database_of(c.path) != c.path}
        members = [change for change in changes if sqlite.database_of(change.path) in together]
        self.each(lambda folder, name, change: self._look(folder, name, change.before, change.after) and None, members)
        reasons = {sqlite.database_of(path): reason for path, reason in self.failures.items()}
        for change in members:
            if reason := reasons.get(sqlite.database_of(change.path)):
                self._fail(change.path, reason)

    def remove(self, folder: int, name: str, change: Change) -> None:
        assert change.before
        with live.writable(folder):
            self._remove_draft(folder)
            if change.before.is_folder:
                return self._remove_folder(folder, name, change)
            status, found = self._look(folder, name, change.before, None, change.after)
            if status and same(found, change.before):
                # A save may come between the look and the removal, so the file is first moved to where none can.
                os.rename(name, self._draft, src_dir_fd=folder, dst_dir_fd=folder)
                if not self._draft_is(folder, status):
                    os.rename(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder)
                    raise _RefusedError(MOVED)
                self._remove_draft(folder)
        return None

    def put(self, folder: int, name: str, change: Change) -> None:
        wanted, expected = change.after, None if _needs_room(change) else change.before
        assert wanted
        with live.writable(folder):
            self._remove_draft(folder)
            status, found = self._look(folder, name, expected, wanted)
            if wanted.is_folder and not found:
                live.make(self._store, folder, name, wanted, self._owner)
            elif not (wanted.is_folder or found == wanted):
                # Even a change of mode makes a new file: the old one may be a hard link to a file outside the folder.
                try:
                    live.make(
                        self._store, folder, self._draft, wanted, live.owner_of(status) if status else self._owner
                    )
                    (self._replace(folder, name, status) if status else self._create(folder, name))
                finally:
                    self._remove_draft(folder)

    def finish(self, folder: int, name: str, change: Change) -> None:
        assert change.after
        with live.subfolder(folder, name) as descriptor:
            live.set_mode(descriptor, change.after)

    def _look(self, folder: int, name: str, *allowed: Entry | None) -> tuple[os.stat_result | None, Entry | None]:
        """What is at the name now, which must be one of `allowed`. Any folder passes for any other."""
        try:
            status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            if None in allowed:
                return None, None
            raise _RefusedError(MOVED) from None
        if allowed[0] is None and name not in os.listdir(folder):
            raise _RefusedError(COLLIDES)
        found = live.identify(folder, name, status)
        if not any(entry and (entry == found or (entry.is_folder and found.is_folder)) for entry in allowed):
            raise _RefusedError(MOVED)
        return status, found

    def _remove_folder(self, folder: int, name: str, change: Change) -> None:
        try:
            os.rmdir(name, dir_fd=folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
                raise
            if change.after or change.path in self._above_failures:
                raise _RefusedError(self._above_failures.get(change.path, OCCUPIED)) from error

    def _replace(self, folder: int, name: str, expected: os.stat_result) -> None:
        """A swap keeps the old file, so a save that slipped in after the look is noticed and put back."""
        if live.exchange(folder, self._draft, name):
            if self._draft_is(folder, expected):
                return
            live.exchange(folder, self._draft, name)
        elif _identity(os.lstat(name, dir_fd=folder)) == _identity(expected):
            os.replace(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            return
        raise _RefusedError(MOVED)

    def _create(self, folder: int, name: str) -> None:
        """Unlike a rename, a link refuses to replace a file that has just appeared."""
        try:
            os.link(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        except FileExistsError:
            raise _RefusedError(MOVED) from None
        except OSError:  # This filesystem has no hard links.
            self._look(folder, name, None)
            os.rename(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    def _draft_is(self, folder: int, expected: os.stat_result) -> bool:
        return _identity(os.lstat(self._draft, dir_fd=folder)) == _identity(expected)

    def _remove_draft(self, folder: int) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._draft, dir_fd=folder)

    def _fail(self, path: str, reason: str) -> None:
        self.failures.setdefault(path, reason)
        self._above_failures |= dict.fromkeys(lineage(path)[:-1], reason)


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    """A rename changes the ctime, so that is left out."""
    return status.st_ino, status.st_size, status.st_mtime_ns
