"""Writing and locking astra's own files so that a crash leaves neither half a file nor a stale lock."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from astra.errors import StorageError


def write_atomically(path: Path, data: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Replace `path`, making its folder if need be. A link at `path` is replaced, not followed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".astra-")
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, mode)
                file.writelines([data] if isinstance(data, bytes) else data)
            os.replace(temporary, path)
        except BaseException:
            os.unlink(temporary)
            raise
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Free some space or check access.") from error


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a file lock that the kernel frees if this process dies.

    Without `wait`, BlockingIOError is raised if another holds the lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def grant_owner_access(folder: Path) -> None:
    """Let the owner read, write and enter all of a folder, whatever modes a sandbox set. No link is followed."""
    _run_on_tree(folder, "chmod", "-R", "u+rwX")


def remove_tree(folder: Path) -> None:
    grant_owner_access(folder)
    _run_on_tree(folder, "rm", "-rf")


def _run_on_tree(folder: Path, *command: str) -> None:
    """Run a system tool on the folder. Those tools reach any depth, whereas Python's own walks run out of stack."""
    if folder.is_dir() and not folder.is_symlink():
        subprocess.run([*command, folder.absolute()], stdin=subprocess.DEVNULL, capture_output=True, cwd="/")
