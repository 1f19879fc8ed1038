"""Opening workspace paths one component at a time, so that a link is refused even if it is swapped in midway."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def open_folder(root: Path, relative: str = "") -> Iterator[int]:
    """Open a folder for use as `dir_fd=`. Raises OSError if any part of `relative` is a link or is `..`."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in filter(None, relative.split("/")):
            if name == "..":
                raise OSError(errno.EXDEV, "The path leaves the workspace", relative)
            parent, descriptor = descriptor, os.open(name, FOLDER, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def open_file(folder: int, name: str) -> BinaryIO:
    """Open a regular file for reading. Raises OSError for a link, a pipe or a device, and never blocks."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", name)
    return open(descriptor, "rb")


def read(root: Path, relative: str, limit: int = 1 << 20) -> bytes | None:
    """Return the first `limit` bytes of a regular file, or None if no such file can be reached without a link."""
    parent, _, name = relative.rpartition("/")
    try:
        with open_folder(root, parent) as folder, open_file(folder, name) as file:
            return file.read(limit)
    except OSError:
        return None
