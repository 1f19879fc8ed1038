import sqlite3
from contextlib import closing

import pytest

from astra.errors import StorageError
from astra.storage.sessions.database import SessionDatabase
from astra.storage.trees.database import TreeDatabase

each_database = pytest.mark.parametrize("kind", [SessionDatabase, TreeDatabase])


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        (SessionDatabase, {"busy_timeout": 30_000, "foreign_keys": 1}),
        (TreeDatabase, {"busy_timeout": 120_000, "page_size": 8192, "secure_delete": 2, "journal_size_limit": 4 << 20}),
    ],
)
def test_a_new_file_and_a_reopened_one_have_their_pragmas(tmp_path, kind, own):
    wanted = {"journal_mode": "wal", "auto_vacuum": 2, "synchronous": 1, **own}
    for _ in range(2):
        with closing(kind(tmp_path)) as database:
            assert {name: database.rows(f"PRAGMA {name}")[0][0] for name in wanted} == wanted
            assert database.path.stat().st_mode & 0o777 == 0o600


@each_database
def test_an_inner_transaction_is_rolled_back_with_the_outer_one(tmp_path, kind):
    def write_and_fail():
        with database.transaction():
            with database.transaction() as connection:
                connection.execute("INSERT INTO numbers VALUES (1)")
            database.rows("INSERT INTO numbers VALUES (2)")
            database.rows("SELECT * FROM missing")

    with closing(kind(tmp_path)) as database:
        database.rows("CREATE TABLE numbers (number)")
        with pytest.raises(StorageError, match=r"Cannot use .*no such table"):
            write_and_fail()
        assert database.rows("SELECT * FROM numbers") == []


@each_database
def test_a_migration_that_fails_leaves_the_file_as_it_was(tmp_path, kind):
    class Later(kind):
        MIGRATIONS = (*kind.MIGRATIONS, "CREATE TABLE half (done); DROP TABLE missing;")

    with pytest.raises(StorageError, match="no such table"):
        Later(tmp_path)
    with closing(kind(tmp_path)) as database:
        assert database.rows("SELECT name FROM sqlite_master WHERE name = 'half'") == []


@each_database
def test_a_file_from_a_newer_astra_is_refused(tmp_path, kind):
    (database := kind(tmp_path)).close()
    with closing(sqlite3.connect(database.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="Upgrade astra"):
        kind(tmp_path)


@each_database
def test_a_folder_that_cannot_be_made_is_named(tmp_path, kind):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"Cannot use .*file"):
        kind(tmp_path / "file")
