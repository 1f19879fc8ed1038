"""What `lstat` says of a folder's names. A look at a large workspace spends its time here."""

import marshal
import os
import stat
import struct
from collections.abc import Iterable
from typing import NamedTuple

# A program can set mtime but not ctime. mtime is a float here because it can be set to a year past 64 bits.
_STAMP = struct.Struct("<QQdqH")
size_and_mode = struct.Struct("<8xQ16xH").unpack


class Listing(NamedTuple):
    stamps: dict[str, bytes]
    """Of the files and links."""
    folders: dict[str, int]
    """Each subfolder's mode."""

    def packed(self) -> bytes:
        return marshal.dumps(tuple(self), 2)

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self.stamps.pop(name, None)
            self.folders.pop(name, None)


def unpacked(data: bytes) -> Listing:
    return Listing(*marshal.loads(data))


def stamp(status: os.stat_result) -> bytes:
    return _STAMP.pack(status.st_ino, status.st_size, status.st_mtime, status.st_ctime_ns, status.st_mode)


def list_folder(descriptor: int) -> Listing:
    stamps, folders = {}, {}
    for name in os.listdir(descriptor):
        try:
            status = os.lstat(name, dir_fd=descriptor)
        except FileNotFoundError:
            continue
        mode = status.st_mode
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            stamps[name] = stamp(status)
        elif stat.S_ISDIR(mode):
            folders[name] = mode
    return Listing(stamps, folders)


def by_folder(paths: Iterable[str]) -> dict[str, set[str]]:
    """The last names of `paths`, under the prefix of each."""
    found: dict[str, set[str]] = {}
    for path in paths:
        folder, slash, name = path.rpartition("/")
        found.setdefault(folder + slash, set()).add(name)
    return found
