"""Writing changes into a folder that is in use, without losing anyone's edit.

A path is replaced or removed only if it still holds the version that the change starts from.
"""

import errno
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from astra.base.untrusted import paths
from astra.errors import StorageError
from astra.storage.trees import drafts, live, sqlite
from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.progress import Phase, WriteProgress
from astra.storage.trees.rules import parents_and_self
from astra.storage.trees.store import Store

JUST_CHANGED = "it has just changed"
COLLIDES = "another name there differs only in letter case or Unicode form"
OPEN = "a program has it open"
OCCUPIED = "its folder holds files that astra leaves alone"

_Step = Callable[[int, str, Change], object]


class _RefusedError(Exception):
    """Its message says why the path was left as it is."""


def write(store: Store, folder: Path, changes: Sequence[Change], draft: str) -> dict[str, str]:
    """Write `changes`, which must be sorted by path.

    Returns each path that was left as it is, with the reason. `draft` is the name for temporary files. If
    `progress.begin` was called with it and the process is killed, calling this again finishes the work. A folder that
    is to be removed stays if anything else is in it, and that is not a failure.
    """
    with closing(WriteProgress(store, folder, draft)) as progress:
        writer = _Writer(store, folder, draft, progress)
        if progress.is_resumed:
            writer.for_each(writer.clean_up_drafts, changes)
        writer.for_each(writer.check_database, changes)
        writer.keep_databases_whole(changes)
        writer.for_each(writer.remove, (change for change in reversed(changes) if _must_remove_first(change)), "remove")
        writer.for_each(writer.put, (change for change in changes if change.after), "put")
        # Modes are set last and from the inside out, since a folder's mode may block access to its contents.
        writer.for_each(writer.set_folder_mode, (c for c in reversed(changes) if c.after and c.after.is_folder))
    return writer.failures


def _must_remove_first(change: Change) -> bool:
    """Return whether the old entry must be removed in a step of its own.

    Only files and links can replace each other in one rename.
    """
    return change.before is not None and (not change.after or change.before.is_folder != change.after.is_folder)


class _Writer:
    def __init__(self, store: Store, root: Path, draft: str, progress: WriteProgress) -> None:
        self._store, self._root, self._draft, self._progress = store, root, draft, progress
        self._owner = live.owner_of(os.stat(root))
        self._failures_beneath: dict[str, str] = {}
        self.failures: dict[str, str] = {}

    def for_each(self, step: _Step, changes: Iterable[Change], phase: Phase | None = None) -> None:
        """Run `step` for each change, noting successes under `phase` and failures in `failures`.

        A change that was made before a crash is not made again, and does not fail if its path was edited since.
        """
        for change in changes:
            if phase and self._progress.has(phase, change.path):
                continue
            if reason := self._inherited_failure(change.path) or self._attempt(step, change):
                if not self._progress.has("put" if change.after else "remove", change.path):
                    self._fail(change.path, reason)
            elif phase:
                self._progress.note(phase, change.path)

    def _inherited_failure(self, path: str) -> str:
        """Return the reason why this path or a folder above it has already failed, or ""."""
        return next((self.failures[at] for at in parents_and_self(path) if at in self.failures), "")

    def _attempt(self, step: _Step, change: Change) -> str:
        """Run `step` in the folder that holds the changed path. Returns the reason for a failure, or ""."""
        parent, _, name = change.path.rpartition("/")
        try:
            with paths.open_folder(self._root, parent) as folder:
                step(folder, name, change)
        except _RefusedError as error:
            return str(error)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EEXIST):
                return f"it could not be written ({error.strerror})"
            return JUST_CHANGED if step == self.put else ""
        return ""

    def check_database(self, folder: int, name: str, change: Change) -> None:
        """Refuse to write a SQLite database that is open, or that has a journal which the store has not seen."""
        if not sqlite.is_database(folder, database := sqlite.database_of(name)):
            return
        if sqlite.is_open(folder, database):
            raise _RefusedError(OPEN)
        for journal in sqlite.members(database)[1:]:
            if (found := drafts.entry_at(folder, journal)) and not self._is_stored(found):
                raise _RefusedError(
                    JUST_CHANGED
                )  # SQLite would play that journal back into a database that it does not fit.

    def keep_databases_whole(self, changes: Sequence[Change]) -> None:
        """If one of a database's files has just changed, none of them is written."""
        together = {
            sqlite.database_of(c.path) for c in changes if sqlite.database_of(c.path) != c.path and not c.is_folder
        }
        members = [change for change in changes if sqlite.database_of(change.path) in together]
        self.for_each(lambda folder, name, change: self._expect(folder, name, change.before, change.after), members)
        reasons = {sqlite.database_of(path): reason for path, reason in self.failures.items()}
        for change in members:
            if reason := reasons.get(sqlite.database_of(change.path)):
                self._fail(change.path, reason)

    def remove(self, folder: int, name: str, change: Change) -> None:
        assert change.before
        with live.writable(folder):
            if change.before.is_folder:
                self._remove_folder(folder, name, change)
            elif self._expect(folder, name, change.before, None, change.after)[1] == change.before:
                os.rename(name, drafts.spare_name(self._draft, name), src_dir_fd=folder, dst_dir_fd=folder)
                self.clean_up_drafts(folder, name, change)

    def put(self, folder: int, name: str, change: Change) -> None:
        """Create or replace one path. A file is written as a draft and then moved into place."""
        wanted, expected = change.after, None if _must_remove_first(change) else change.before
        assert wanted
        with live.writable(folder):
            status, found = self._expect(folder, name, expected, wanted)
            if wanted.is_folder and not found:
                live.make(self._store, folder, name, wanted, self._owner)
            elif not (wanted.is_folder or found == wanted):
                if status and live.is_open_elsewhere(folder, name, for_writing=True):
                    # What that program writes from now on would go to a file that no longer has a name.
                    raise _RefusedError(JUST_CHANGED if status.st_mtime > time.time() - 1 else OPEN)
                # Even a change of mode makes a new file: the old one may be a hard link to a file outside the folder.
                try:
                    live.make(
                        self._store, folder, self._draft, wanted, live.owner_of(status) if status else self._owner
                    )
                    (self._replace(folder, name, change) if status else self._create(folder, name))
                finally:
                    self.clean_up_drafts(folder, name, change)

    def set_folder_mode(self, folder: int, name: str, change: Change) -> None:
        assert change.after
        with live.subfolder(folder, name) as descriptor:
            live.set_mode(descriptor, change.after)

    def _expect(self, folder: int, name: str, *allowed: Entry | None) -> tuple[os.stat_result | None, Entry | None]:
        """Return the status and entry of `name`, and refuse the change unless the entry is one of `allowed`.

        Any folder matches any other.
        """
        try:
            status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            if None in allowed:
                return None, None
            raise _RefusedError(JUST_CHANGED) from None
        if allowed[0] is None and name not in os.listdir(folder):
            raise _RefusedError(COLLIDES)
        found = live.identify(folder, name, status)
        if not any(entry and (entry == found or (entry.is_folder and found.is_folder)) for entry in allowed):
            raise _RefusedError(JUST_CHANGED)
        return status, found

    def _is_stored(self, entry: Entry) -> bool:
        try:
            return bool(self._store.load(entry.id))
        except StorageError:
            return False

    def _remove_folder(self, folder: int, name: str, change: Change) -> None:
        try:
            os.rmdir(name, dir_fd=folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
                raise
            if change.after or change.path in self._failures_beneath:
                raise _RefusedError(self._failures_beneath.get(change.path, OCCUPIED)) from error

    def _replace(self, folder: int, name: str, change: Change) -> None:
        """Swap the draft with the file `name`, which is left at the spare name.

        The draft gets that name only once it is complete, so that half a draft is never mistaken for someone's save.
        """
        spare = drafts.spare_name(self._draft, name)
        drafts.copy_attributes(folder, name, self._draft)
        os.rename(self._draft, spare, src_dir_fd=folder, dst_dir_fd=folder)
        if not live.exchange(folder, spare, name):
            self._expect(folder, name, change.before)
            os.replace(spare, name, src_dir_fd=folder, dst_dir_fd=folder)

    def _create(self, folder: int, name: str) -> None:
        """Give the draft its real name.

        A hard link is used because, unlike a rename, it will not replace a file that has just appeared.
        """
        try:
            os.link(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        except FileExistsError:
            raise _RefusedError(JUST_CHANGED) from None
        except OSError:  # This filesystem has no hard links.
            self._expect(folder, name, None)
            os.rename(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    def clean_up_drafts(self, folder: int, name: str, change: Change) -> None:
        """Remove the temporary files of this write, or of one that a crash cut off.

        If the spare file turns out to hold someone's save, it is put back and the change is refused.
        """
        drafts.discard(folder, self._draft)
        spare, stored = drafts.spare_name(self._draft, name), drafts.files_of([change])
        if not (found := drafts.entry_at(folder, spare)):
            return
        if found not in stored:
            drafts.put_back(folder, spare, name, stored)
            raise _RefusedError(JUST_CHANGED)
        if found == change.before:  # Once the spare file is gone, only the log can show that this step is done.
            self._progress.note("remove" if _must_remove_first(change) else "put", change.path)
        drafts.discard(folder, spare)

    def _fail(self, path: str, reason: str) -> None:
        self.failures.setdefault(path, reason)
        self._failures_beneath |= dict.fromkeys(parents_and_self(path)[:-1], reason)
