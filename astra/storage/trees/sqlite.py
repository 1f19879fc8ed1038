"""Recognising a workspace's SQLite databases, which must stay with their journals and not be replaced while open."""

import os
from collections.abc import Container
from contextlib import suppress

from astra.base.untrusted import paths
from astra.storage.trees import live

MAGIC = b"SQLite format 3\0"
_JOURNALS = ("-wal", "-journal")
_LOCK_BYTES = (512, 1 << 30)
"""The length and the offset of the bytes that SQLite locks."""


def database_of(name: str) -> str:
    """Return the name of the database that a journal belongs to. Any other name is returned unchanged."""
    return name.rpartition("-")[0] if name.endswith(_JOURNALS) else name


def members(database: str) -> tuple[str, ...]:
    """Return the name of a database, followed by the names that its journals would have."""
    return (database, *(database + suffix for suffix in _JOURNALS))


def is_shared_memory(name: str, siblings: Container[str]) -> bool:
    """Return whether this is a database's `-shm` file.

    It is not worth recording: SQLite rebuilds it from the other files, and changes it even to read.
    """
    return name.endswith("-shm") and f"{name[:-4]}-wal" in siblings


def is_database(folder: int, name: str) -> bool:
    with suppress(OSError), paths.open_file(folder, name) as file:
        return file.read(len(MAGIC)) == MAGIC
    return False


def is_open(folder: int, database: str) -> bool:
    with suppress(OSError), paths.open_file(folder, database) as file:
        if _is_locked(file.fileno()):
            return True
    return live.is_open_elsewhere(folder, database, for_writing=False)


def _is_locked(descriptor: int) -> bool:
    """Return whether another process holds SQLite's lock on the file.

    A connection holds it during a transaction, and at all times if it uses a write-ahead log.
    """
    length, offset = _LOCK_BYTES
    os.lseek(descriptor, offset, os.SEEK_SET)
    try:
        os.lockf(descriptor, os.F_TEST, length)
    except (BlockingIOError, PermissionError):
        return True
    return False
