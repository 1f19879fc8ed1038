"""Using the user's own files to fill a copy: for their modification times, and to clone them where that is possible."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from astra.base.untrusted import paths
from astra.storage.trees.checkout import Originals
from astra.storage.trees.objects import Entry
from astra.storage.trees.stamps import is_settled, stamp, unpack
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.private import dependency_folders

LONG_AGO = 315_619_200 * 10**9
"""A time in 1980, in nanoseconds. A zip file cannot hold an earlier year."""


class UserFileSource(Originals):
    """Supplies times and clones while a copy is filled.

    Set `keeps_times` only for a copy with no caches. In any other, an old time would make a stale build look fresh.
    """

    def __init__(self, user_folder: UserFolder, timeline: Timeline, *, keeps_times: bool) -> None:
        self._user_folder, self._store, self._sides, self._keeps_times = (
            user_folder,
            timeline.trees,
            timeline.sides,
            keeps_times,
        )
        self._dependencies = tuple(f"{path}/" for path in dependency_folders(self._store, self._sides))

    def times(self, prefix: str, entries: Mapping[str, Entry]) -> Mapping[str, int]:
        """By-products get an old date, so that no build tool takes them to be newer than their sources."""
        if not entries or prefix.startswith(self._dependencies):
            return {}
        work = self._store.entries_at(self._sides.work, prefix)
        times = {name: LONG_AGO for name, entry in entries.items() if work.get(name) != entry}
        if self._keeps_times and (listing := self._user_folder.listings.folders.get(prefix)):
            theirs = self._store.entries_at(self._user_folder.tree, prefix)
            alike = (name for name in entries.keys() & listing.stamps.keys() if theirs.get(name) == entries[name])
            times |= {name: unpack(listing.stamps[name]).mtime_ns for name in alike}
        return times

    def clone(self, path: str, entry: Entry, target: int) -> bool:
        """`copy_file_range` shares the blocks on a filesystem that has clones, and copies in the kernel elsewhere."""
        folder, slash, name = path.rpartition("/")
        listing = self._user_folder.listings.folders.get(folder + slash)
        if sys.platform != "linux" or not listing or self._store.find(self._user_folder.tree, path) != entry:
            return False
        with (
            suppress(OSError),
            paths.open_folder(self._user_folder.root, folder) as at,
            paths.open_file(at, name) as file,
        ):
            status, left = os.fstat(file.fileno()), entry.size
            is_as_recorded = stamp(status) == listing.stamps.get(name) and is_settled(
                status, self._user_folder.scanned_at
            )
            if is_as_recorded and path not in self._user_folder.unread and status.st_blocks * 512 >= entry.size:
                while left and (count := os.copy_file_range(file.fileno(), target, left)):
                    left -= count
                return not left and stamp(os.fstat(file.fileno())) == stamp(status)
        return False
