"""The tree store's SQLite file and its lock files. The kernel frees a lock when its process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from astra.errors import StorageError
from astra.storage.database import Database

_CREATE_TABLES = """
CREATE TABLE objects (id BLOB NOT NULL UNIQUE, kind BLOB NOT NULL, data BLOB NOT NULL);
CREATE TABLE pins (owner TEXT NOT NULL, id TEXT NOT NULL, UNIQUE (owner, id));
CREATE TABLE usage (owner TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE stamps (folder BLOB NOT NULL UNIQUE, tree TEXT NOT NULL, stamps BLOB NOT NULL);
"""


class TreeDatabase(Database):
    BUSY_SECONDS = 120
    CONNECTION_PRAGMAS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 4194304"
    FILE_PRAGMAS = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
    MIGRATIONS = (_CREATE_TABLES,)

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        super().__init__(folder / "trees.db", opening_lock=folder / "open.lock")

    @contextmanager
    def lock(self, name: str, operation: int) -> Iterator[bool]:
        """Hold an `flock` among processes and threads. Yields False if `operation` has LOCK_NB and another holds it."""
        with self._translating_errors():
            descriptor = os.open(self.folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield self._flock(descriptor, operation)
        finally:
            os.close(descriptor)

    def _flock(self, descriptor: int, operation: int) -> bool:
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            return False
        except OSError as error:
            raise self._failure(error) from error
        return True

    def _failure(self, cause: Exception) -> StorageError:
        return StorageError(f"Cannot use the checkpoints in {self.folder}: {cause}. Free some space or check access.")

    def _too_new(self, version: int) -> StorageError:
        return StorageError(
            f"The checkpoints in {self.folder} have format {version}, and this astra reads format "
            f"{len(self.MIGRATIONS)}. Upgrade astra, or set ASTRA_HOME to another folder."
        )
