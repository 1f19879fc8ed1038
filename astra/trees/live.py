"""Reading and making single entries in a folder that other code may be changing."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from astra.trees import objects
from astra.trees.objects import Entry, Put
from astra.trees.rules import Limits
from astra.trees.store import Store
from astra.workspace import paths

Owner = tuple[int, int] | None


@contextmanager
def subfolder(folder: int, name: str) -> Iterator[int]:
    descriptor = os.open(name, paths.FOLDER, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def unrecorded(status: os.stat_result) -> Entry:
    return Entry(objects.kept_mode(status.st_mode), status.st_size if stat.S_ISREG(status.st_mode) else 0)


def take(folder: int, name: str, status: os.stat_result, put: Put) -> Entry:
    """Read the file or link that `status` describes. Raises OSError."""
    if stat.S_ISLNK(status.st_mode):
        target = os.fsencode(os.readlink(name, dir_fd=folder))
        return Entry(objects.LINK_MODE, len(target), put(objects.BYTES, target))
    with paths.open_file(folder, name) as file:
        # Another file may have taken the name since, even from a folder. Mode, size and bytes must all be that one's.
        opened = os.fstat(file.fileno())
        if opened.st_size > status.st_size + objects.CHUNK_SIZE:
            raise OSError(0, "It grew while it was being read")
        return Entry(objects.kept_mode(opened.st_mode), *objects.put_content(put, file.read, opened.st_size))


def look(folder: int, name: str, limits: Limits, put: Put = objects.identify) -> Entry | None:
    """What is at `name` now. A folder is not entered, and a pipe, socket or device is there but has no id."""
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
    entry = unrecorded(status)
    if entry.is_folder:
        return entry._replace(id=objects.EMPTY)
    if entry.is_link or (entry.is_file and not limits.objection_to(status)):
        try:
            return take(folder, name, status, put)
        except PermissionError:
            pass
    return entry


def owner_of(status: os.stat_result) -> Owner:
    """Whom to give new things to. Only root can, and only root needs to."""
    return (status.st_uid, status.st_gid) if os.geteuid() == 0 else None


def make(store: Store, folder: int, name: str, entry: Entry, owner: Owner) -> None:
    """Make `name`, which must not exist. A folder starts private and writable: `set_mode` finishes it."""
    if entry.is_file:
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.writelines(store.chunks(entry.id))
            os.fchmod(file.fileno(), entry.permissions)
            if owner:
                os.fchown(file.fileno(), *owner)
        return
    if entry.is_link:
        os.symlink(store.read(entry.id), name, dir_fd=folder)
    else:
        os.mkdir(name, 0o700, dir_fd=folder)
    if owner:
        os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)


def set_mode(folder: int, entry: Entry) -> None:
    """A folder in a group's shared tree keeps the setgid bit that it has."""
    os.fchmod(folder, entry.permissions | os.fstat(folder).st_mode & stat.S_ISGID)
