"""Listing a folder with a stamp for each file: the `lstat` fields that change when the file does.

A scan of a large workspace spends most of its time here.
"""

import os
import stat
import struct
from collections.abc import Set
from typing import NamedTuple

# A program can set mtime but not ctime, so a file with the same stamp has the same content.
_STAMP = struct.Struct("<QQQqH")
_SIGNED_STAMP = struct.Struct("<QQqqH")
_CTIME = struct.Struct("<24xq2x")
_64_BITS = (1 << 64) - 1
_SECOND = 10**9


class Stamp(NamedTuple):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    mode: int


class Listing(NamedTuple):
    stamps: dict[str, bytes]
    """The packed stamp of each file and link."""
    folders: dict[str, int]
    """Each subfolder's mode."""
    links: list[str]
    special: list[str]
    """The sockets, pipes and devices, which are in no tree."""

    @property
    def names(self) -> Set[str]:
        return self.stamps.keys() | self.folders.keys()


def stamp(status: os.stat_result) -> bytes:
    return _STAMP.pack(status.st_ino, status.st_size, status.st_mtime_ns & _64_BITS, status.st_ctime_ns, status.st_mode)


def unpack(packed: bytes) -> Stamp:
    return Stamp._make(_SIGNED_STAMP.unpack(packed))


def changed_since(listing: Listing, time_ns: int) -> list[str]:
    times = _CTIME.iter_unpack(b"".join(listing.stamps.values()))
    return [name for name, (ctime,) in zip(listing.stamps, times, strict=True) if ctime >= time_ns]


def is_settled(status: os.stat_result, now: int) -> bool:
    """Return whether the file is old enough that any later write must give it another ctime.

    A ctime in whole seconds suggests a filesystem with a coarse clock, which needs a longer wait.
    """
    tick = _SECOND // 10 if status.st_ctime_ns % _SECOND else 3 * _SECOND
    return status.st_ctime_ns < now - tick


def list_folder(descriptor: int) -> Listing:
    listing = stamps, folders, links, special = Listing({}, {}, [], [])
    for name in os.listdir(descriptor):
        try:
            status = os.lstat(name, dir_fd=descriptor)
        except FileNotFoundError:
            continue
        mode = status.st_mode
        if stat.S_ISREG(mode):
            stamps[name] = stamp(status)
        elif stat.S_ISDIR(mode):
            folders[name] = mode
        elif stat.S_ISLNK(mode):
            stamps[name] = stamp(status)
            links.append(name)
        else:
            special.append(name)
    return listing
