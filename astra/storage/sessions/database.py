"""The sessions' SQLite file: its schema, and the migrations that keep older files readable."""

from pathlib import Path

from astra.errors import StorageError
from astra.storage.database import Database

_CREATE_TABLES = """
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
"""
# Version 0.1 could skip a position. The rows that move are made negative first, so that no two ever share a key.
_CLOSE_GAPS = """
CREATE TEMP TABLE moves (entry INTEGER PRIMARY KEY, target INTEGER NOT NULL);
INSERT INTO moves SELECT entry, target FROM (
    SELECT rowid AS entry, position, row_number() OVER (PARTITION BY session, kind ORDER BY position) - 1 AS target
    FROM entries
) WHERE position != target;
UPDATE entries SET position = -1 - position WHERE rowid IN (SELECT entry FROM moves);
UPDATE entries SET position = (SELECT target FROM moves WHERE entry = entries.rowid)
WHERE rowid IN (SELECT entry FROM moves);
DROP TABLE moves;
"""


class SessionDatabase(Database):
    BUSY_SECONDS = 30
    CONNECTION_PRAGMAS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL"
    FILE_PRAGMAS = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
    MIGRATIONS = (_CREATE_TABLES, _CLOSE_GAPS)

    def __init__(self, home: Path) -> None:
        super().__init__(home / "sessions.db", opening_lock=home / "locks/schema")

    def shrink(self) -> None:
        """Give the space of deleted sessions back to the filesystem."""
        with self.connection() as connection:
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def _failure(self, cause: Exception) -> StorageError:
        return StorageError(
            f"Cannot use {self.path}: {cause}. Check its disk and permissions, or set ASTRA_HOME elsewhere."
        )

    def _too_new(self, version: int) -> StorageError:
        return StorageError(f"{self.path} was written by a newer astra. Upgrade astra to open it.")
