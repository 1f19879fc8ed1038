"""The SQLite file: its schema, and the migrations that keep older ones readable."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from astra.base.files import locked
from astra.errors import StorageError

# Append only. `PRAGMA user_version` is how many of these a file has had.
MIGRATIONS = (
    """
    CREATE TABLE store (id TEXT NOT NULL);
    INSERT INTO store VALUES (lower(hex(randomblob(8))));
    CREATE TABLE sessions (id TEXT PRIMARY KEY, updated REAL NOT NULL, header TEXT NOT NULL);
    CREATE TABLE entries (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        kind TEXT NOT NULL,
        position INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (session, kind, position)
    );
    """,
)


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._translating():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
            self._connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
            if self._version() != len(MIGRATIONS):
                self._migrate()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One that begins inside another, after that has written something, is a part of it."""
        with self._lock, self._translating(), nullcontext() if self._connection.in_transaction else self._connection:
            yield self._connection

    def shrink(self) -> None:
        with self.transaction() as connection:
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:  # Closing under another thread's query crashes the interpreter.
            self._connection.close()

    def _version(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self) -> None:
        with locked(self._path.parent / "locks/schema"):
            if (version := self._version()) > len(MIGRATIONS):
                self.close()
                raise StorageError(f"{self._path} was written by a newer astra. Upgrade astra to open it.")
            self._connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            for number, script in enumerate(MIGRATIONS[version:], version + 1):
                self._connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(
                f"Cannot use {self._path}: {error}. Check its disk and permissions, or set ASTRA_HOME elsewhere."
            ) from error
