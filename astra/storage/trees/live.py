"""Reading and creating single files, links and folders on disk, while other programs may be changing them."""

import ctypes
import errno
import fcntl
import os
import signal
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from astra.base.untrusted import paths
from astra.storage.trees import objects
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store

Owner = tuple[int, int] | None
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_ZERO_CHUNK = bytes(objects.CHUNK_SIZE)
_RENAME_EXCHANGE = 2
"""The flag has this value for both Linux's renameat2 and macOS's renameatx_np."""


@contextmanager
def subfolder(folder: int, name: str) -> Iterator[int]:
    descriptor = os.open(name, paths.FOLDER, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def writable(folder: int) -> Iterator[None]:
    """Let a read-only folder's owner write in it for the length of the block."""
    mode = stat.S_IMODE(os.fstat(folder).st_mode)
    if mode & stat.S_IWUSR:
        yield
        return
    os.fchmod(folder, mode | stat.S_IWUSR)
    try:
        yield
    finally:
        os.fchmod(folder, mode)


def identify(folder: int, name: str, status: os.stat_result) -> Entry:
    """Compute the entry that `name` would have in a tree. A folder is not entered, and a special file gets no id."""
    mode = objects.kept_mode(status.st_mode)
    if stat.S_ISLNK(mode):
        target = os.fsencode(os.readlink(name, dir_fd=folder))
        return Entry(mode, len(target), objects.identify(objects.BYTES, target))
    if not stat.S_ISREG(mode):
        return Entry(mode, 0, objects.EMPTY if stat.S_ISDIR(mode) else "")
    with paths.open_file(folder, name) as file:
        return Entry(mode, *objects.put_content(objects.identify, file.read, status.st_size + 1))


def owner_of(status: os.stat_result) -> Owner:
    """Return the user and group that new files should get, or None unless astra runs as root.

    Only root can change a file's owner, and only root needs to.
    """
    return (status.st_uid, status.st_gid) if os.geteuid() == 0 else None


def make(store: Store, folder: int, name: str, entry: Entry, owner: Owner) -> None:
    """Make `name`, which must not exist. A folder starts private and writable: `set_mode` finishes it."""
    if entry.is_file:
        descriptor = os.open(name, NEW_FILE, 0o600, dir_fd=folder)
        try:
            fill(descriptor, store.chunks(entry.id))
            os.fchmod(descriptor, entry.permissions)
        finally:
            os.close(descriptor)
    elif entry.is_link:
        os.symlink(store.read(entry.id), name, dir_fd=folder)
    else:
        os.mkdir(name, 0o700, dir_fd=folder)
    if owner:
        os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)


def fill(descriptor: int, chunks: Iterable[bytes]) -> None:
    """Write a new file's content. A chunk of zeros becomes a hole, so that a sparse file stays small."""
    for chunk in chunks:
        if chunk == _ZERO_CHUNK:
            os.ftruncate(descriptor, os.lseek(descriptor, len(chunk), os.SEEK_CUR))
            continue
        while chunk:
            chunk = chunk[os.write(descriptor, chunk) :]


def set_mode(folder: int, entry: Entry) -> None:
    """Give a folder the mode of `entry`, but keep its setgid bit, on which a group's shared folder relies."""
    os.fchmod(folder, entry.permissions | os.fstat(folder).st_mode & stat.S_ISGID)


def is_open_elsewhere(folder: int, name: str, *, for_writing: bool) -> bool:
    """Return whether another program has the file open.

    Linux reveals this by refusing a lease on the file. On other systems the answer is always False.
    """
    if sys.platform == "linux":
        try:
            with paths.open_file(folder, name) as file:
                # A broken lease sends SIGIO by default, which would kill astra.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def exchange(folder: int, one: str, other: str) -> bool:
    """Swap two names in one step. Returns False, having done nothing, if the filesystem cannot."""
    call = _exchange_call()
    if call and call(folder, os.fsencode(one), folder, os.fsencode(other), _RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno() if call else errno.ENOSYS
    if code in (errno.ENOSYS, errno.EINVAL, errno.ENOTSUP):
        return False
    raise OSError(code, os.strerror(code))


@cache
def _exchange_call() -> Any:
    return getattr(ctypes.CDLL(None, use_errno=True), "renameatx_np" if sys.platform == "darwin" else "renameat2", None)
