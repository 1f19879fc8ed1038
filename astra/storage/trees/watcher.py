"""Learning from the kernel which folders have changed, so that a scan need not list them all.

inotify queues an event before the write that caused it returns. A drain therefore sees every save that has finished.
Each folder is watched by itself, because a recursive watcher would follow the links in a hostile folder.
"""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from astra.base.threads import background

_SHARED_FILESYSTEMS = {0x6969, 0x1021997, 0x65735546, 0x517B, 0xFF534D42, 0xFE534D42, 0xC36400, 0x786F4256, 0x5346414F}
"""The magic numbers of NFS, 9p, FUSE, SMB, Ceph, vboxsf and AFS, where another machine's writes raise no event."""


class Events(NamedTuple):
    changed: set[str]
    """The prefixes of folders whose own entries may have changed."""
    renewed: set[str]
    """The prefixes at which a folder was created, moved or deleted, so that all beneath them must be listed again."""


class Watcher:
    """Reports which of the added folders have changed.

    If the kernel cannot watch them, or has run out of watches, `drain` always returns None and the caller must list
    everything.
    """

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._prefixes: dict[int, str] = {}
        self._inotify: Any = None
        self._has_started = False

    def add(self, prefix: str) -> None:
        """Watch a folder. Call this before listing it, so that no change falls between the two."""
        try:
            if self._inotify:
                mask = self._name_events | self._write_events | self._only_folders
                self._prefixes[self._inotify.add_watch(self._root + prefix[:-1], mask)] = prefix
        except (FileNotFoundError, NotADirectoryError):
            pass  # The folder is gone, and its parent's watch reports that.
        except OSError:
            self.close()

    def drain(self) -> Events | None:
        """Return what has happened since the last call, or None if events may have been lost."""
        if not self._inotify:
            self._start()
            return None
        events = Events(set(), set())
        for event in self._inotify.read(timeout=0):
            if event.wd < 0:  # The kernel's queue overflowed.
                return None
            if event.mask & self._watch_removed and self._prefixes.pop(event.wd, None) == "":
                return None  # The root was deleted. A new one may reuse its inode, so only this event shows that.
            if (prefix := self._prefixes.get(event.wd)) is not None:
                events.changed.add(prefix)
                if event.mask & self._name_events and event.mask & self._is_folder:
                    events.renewed.add(f"{prefix}{event.name}/")
        return events

    def close(self) -> None:
        if inotify := self._inotify:
            self._inotify = None
            # Closing takes the kernel ten milliseconds or more, and nothing depends on its outcome, so it is not
            # awaited.
            background(inotify.close)

    def _start(self) -> None:
        has_started, self._has_started = self._has_started, True
        if sys.platform == "linux" and not has_started and _filesystem_type(self._root) not in _SHARED_FILESYSTEMS:
            from inotify_simple import INotify, flags

            self._name_events = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
            self._write_events = int(flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB)
            self._only_folders, self._is_folder = int(flags.ONLYDIR | flags.DONT_FOLLOW), int(flags.ISDIR)
            self._watch_removed = int(flags.IGNORED)
            with suppress(OSError):
                self._inotify = INotify()


def _filesystem_type(folder: str) -> int:
    answer = (ctypes.c_ulong * 32)()  # `struct statfs` starts with the type.
    ctypes.CDLL(None).statfs(os.fsencode(folder), answer)
    return int(answer[0]) & 0xFFFFFFFF
