import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from astra.cancel import Cancel
from astra.storage.trees.merge import merge_trees
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.reader import BEING_WRITTEN
from astra.storage.trees.writer import JUST_CHANGED, OPEN
from tests.storage.trees.folders import contents, write
from tests.storage.trees.recording import carry, look

CLIENT = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.executescript(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""
START = "CREATE TABLE t (x); INSERT INTO t VALUES ('first');"
WAL = "PRAGMA journal_mode = WAL;" + START
# The cache is so small that uncommitted pages reach the database, which is then right only with its journal.
HOT = START + "PRAGMA cache_size = 1; BEGIN; UPDATE t SET x = 'uncommitted'; INSERT INTO t VALUES (zeroblob(500000));"
JOURNALS = pytest.mark.parametrize(("script", "journal"), [(WAL, "db-wal"), (HOT, "db-journal")], ids=["wal", "hot"])


@contextmanager
def client(file, script):
    """Another process has the database open for the length of the block, and then crashes."""
    command = [sys.executable, "-c", CLIENT, file, script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def crash(file, script):
    with client(file, script):
        pass


def run(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)
        return [row for (row,) in connection.execute("SELECT x FROM t")]


@JOURNALS
def test_a_database_crosses_with_its_journal_and_without_shared_memory(store, work, snap, tmp_path, script, journal):
    with client(work / "db", script):
        tree = snap()
    assert store.entries(tree).keys() == {"db", journal}
    (tmp_path / "target").mkdir()
    assert carry(store, tmp_path / "target", EMPTY, tree) == {}
    assert run(tmp_path / "target/db", "") == ["first"]


@JOURNALS
def test_none_of_its_files_is_recorded_if_one_moves_during_the_look(store, work, scanner, script, journal):
    crash(work / "db", script)
    scanner.refresh(Cancel())
    (work / journal).write_bytes((work / journal).read_bytes() + b"more")
    assert scanner.record(EMPTY, Cancel()) == EMPTY
    assert scanner.unread["db"] == scanner.unread[journal] == BEING_WRITTEN
    assert store.entries(look(scanner)).keys() == {"db", journal}


def test_one_sides_journal_is_never_put_beside_the_others_database(store, work, snap, tmp_path):
    run(work / "db", WAL)
    shutil.copy(work / "db", tmp_path / "db")
    base = snap()
    run(work / "db", "INSERT INTO t VALUES ('ours')")
    ours = snap()
    shutil.copy(tmp_path / "db", work / "db")
    crash(work / "db", "INSERT INTO t VALUES ('theirs')")
    theirs = snap()
    assert merge_trees(store, "a", base, ours, theirs) == (ours, {"db-wal": "that database has been changed since"})
    assert merge_trees(store, "a", base, theirs, ours) == (theirs, {"db": "that database has been changed since"})


def test_two_edits_of_a_database_are_not_merged(store, work, snap):
    run(work / "db", START)
    base = snap()
    ours, theirs = (run(work / "db", f"INSERT INTO t VALUES ({number})") and snap() for number in range(2))
    merged, clashes = merge_trees(store, "a", base, ours, theirs)
    assert (merged, list(clashes)) == (ours, ["db"])


@JOURNALS
def test_none_of_its_files_is_written_if_one_has_just_changed(store, work, snap, script, journal):
    crash(work / "db", script)
    tree = snap()
    write(work, {journal: "changed"})
    before = contents(work)
    assert carry(store, work, tree, EMPTY) == {"db": JUST_CHANGED, journal: JUST_CHANGED}
    assert contents(work) == before


def test_a_database_is_not_written_beside_a_journal_that_has_just_appeared(store, work, snap):
    run(work / "db", WAL)
    wanted = snap()
    run(work / "db", "INSERT INTO t VALUES ('second')")
    found = snap()
    crash(work / "db", "INSERT INTO t VALUES ('third')")
    assert carry(store, work, found, wanted) == {"db": JUST_CHANGED}
    assert run(work / "db", "") == ["first", "second", "third"]


@pytest.mark.parametrize(
    "script",
    [
        WAL,
        HOT,
        pytest.param(START, marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")),
    ],
    ids=["wal", "in a transaction", "idle"],
)
def test_an_open_database_is_neither_replaced_nor_removed(store, work, snap, script):
    run(work / "db", "CREATE TABLE t (x); INSERT INTO t VALUES ('other')")
    other = snap()
    (work / "db").unlink()
    with client(work / "db", script):
        tree, before = snap(), contents(work)
        for wanted in other, EMPTY:
            assert carry(store, work, tree, wanted) == dict.fromkeys(store.entries(tree), OPEN)
        assert contents(work) == before
    assert carry(store, work, tree, other) == {}
    assert run(work / "db", "") == ["other"]
