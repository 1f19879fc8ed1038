"""The store's SQLite file and its locks. The kernel drops a lock with its process, so a kill leaves none behind."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from astra.errors import StorageError

FORMAT = 1
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE objects (id BLOB NOT NULL UNIQUE, kind BLOB NOT NULL, data BLOB NOT NULL);
CREATE TABLE pins (owner TEXT NOT NULL, id TEXT NOT NULL, UNIQUE (owner, id));
CREATE TABLE usage (owner TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE stamps (folder BLOB NOT NULL UNIQUE, tree TEXT NOT NULL, stamps BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 4194304;"


class Database:
    """One connection, which threads take in turns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                folder / "trees.db", timeout=120, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        # SQLite does not wait its turn to switch to WAL, so processes that start together queue here.
        with self.lock("open", fcntl.LOCK_EX), self.connection() as connection:
            connection.executescript(_SETTINGS)
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if not found:
                connection.executescript(_SCHEMA)
            elif found != FORMAT:
                raise StorageError(
                    f"The checkpoints in {self.folder} have format {found}, and this astra reads format {FORMAT}. "
                    "Upgrade astra, or set ASTRA_HOME to another folder."
                )

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        # Recording asks once for each folder, which is too often to pay for `connection()`.
        try:
            with self._lock:
                return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._connection
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def lock(self, name: str, how: int) -> Iterator[bool]:
        """Hold a lock among processes and threads. Yields False if `how` has LOCK_NB and the lock is taken."""
        try:
            descriptor = os.open(self.folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._failure(error) from error
        try:
            yield self._flock(descriptor, how)
        finally:
            os.close(descriptor)

    def _flock(self, descriptor: int, how: int) -> bool:
        try:
            fcntl.flock(descriptor, how)
        except BlockingIOError:
            return False
        except OSError as error:
            raise self._failure(error) from error
        return True

    def _failure(self, error: Exception) -> StorageError:
        return StorageError(f"Cannot use the checkpoints in {self.folder}: {error}. Free some space or check access.")
