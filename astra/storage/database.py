"""What astra's SQLite files have in common: a shared connection, transactions, migrations and clear errors."""

import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from astra.base.files import locked
from astra.errors import StorageError


class Database(ABC):
    """One connection to a SQLite file, which threads use in turn. A subclass gives the schema and the messages."""

    BUSY_SECONDS: ClassVar[int]
    """How long a statement waits for another process to finish writing."""
    CONNECTION_PRAGMAS: ClassVar[str]
    """These are run each time the file is opened."""
    FILE_PRAGMAS: ClassVar[str]
    """These are run once, before the first table is made."""
    MIGRATIONS: ClassVar[tuple[str, ...]]
    """The scripts that build the schema. Only ever append: `PRAGMA user_version` counts those that a file has had."""

    def __init__(self, path: Path, opening_lock: Path) -> None:
        """Open the file, creating or migrating it as needed.

        SQLite fails instead of waiting when two processes switch a file to WAL, so they queue for `opening_lock`.
        """
        self.path = path
        self._lock = threading.RLock()
        with self._translating_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(opening_lock):
                path.touch(mode=0o600)
                self._connection = sqlite3.connect(
                    path, timeout=self.BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                try:
                    self._connection.executescript(self.CONNECTION_PRAGMAS)
                    self._migrate()
                except BaseException:
                    self.close()
                    raise

    def rows(self, query: str, *values: object) -> list[Any]:
        """Run one statement and return its rows. Outside a transaction, a change is committed at once."""
        # A scan runs a query for each folder, which is too often to pay for the context managers of `connection`.
        try:
            with self._lock:
                return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """Give this thread sole use of the connection, without beginning a transaction."""
        with self._lock, self._translating_errors():
            yield self._connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit all of the block's changes or none. A transaction inside another is a part of the outer one."""
        with self.connection() as connection:
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def close(self) -> None:
        with self._lock:  # Closing during another thread's query crashes the interpreter.
            self._connection.close()

    @abstractmethod
    def _failure(self, cause: Exception) -> StorageError:
        """Word the error for a file that cannot be read or written."""

    @abstractmethod
    def _too_new(self, version: int) -> StorageError:
        """Word the error for a file that has had more migrations than this astra knows."""

    def _migrate(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(self.MIGRATIONS):
            raise self._too_new(version)
        if version == 0:
            self._connection.executescript(self.FILE_PRAGMAS)
        for number, script in enumerate(self.MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error
