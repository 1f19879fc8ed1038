"""Removing what no pin reaches, and handing its space back to the filesystem."""

import fcntl
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from astra.cancel import Cancel
from astra.storage.trees import objects
from astra.storage.trees.database import TreeDatabase
from astra.storage.trees.store import Store

_LOOK_UP = "SELECT kind, length(data), CASE WHEN kind != ? THEN data END FROM objects WHERE id = ?"
_GATE_SECONDS = 0.5


def collect(store: Store, cancel: Cancel | None = None) -> int:
    """Delete the objects that no pin reaches, and return the bytes freed.

    This waits for the writes that are under way in any process.
    """
    database, cancel = store.database, cancel or Cancel()
    reachable: set[bytes] = set()
    usage: Counter[str] = Counter()
    with database.lock("collector", fcntl.LOCK_EX):
        # The first, long pass blocks no writer. The second has to visit only what was pinned meanwhile.
        _mark(database, reachable, usage, cancel)
        with _without_writers(database, cancel):
            _mark(database, reachable, usage, cancel)
            _sweep(database, reachable, usage)
        return _shrink(database, cancel)


def _mark(database: TreeDatabase, reachable: set[bytes], usage: Counter[str], cancel: Cancel) -> None:
    """Add each pinned object to `reachable`, and charge its size to the first owner that pinned it."""
    for owner, root in database.rows("SELECT owner, id FROM pins ORDER BY rowid"):
        waiting = [root]
        while waiting:
            cancel.check()
            if (id := bytes.fromhex(waiting.pop())) in reachable:
                continue
            for kind, size, data in database.rows(_LOOK_UP, objects.BYTES, id):
                reachable.add(id)
                usage[owner] += size
                if kind == objects.ENTRIES:
                    waiting += (entry.id for entry in objects.parse_entries(data).values() if entry.id)
                elif data:
                    waiting += objects.parse_ids(data)


@contextmanager
def _without_writers(database: TreeDatabase, cancel: Cancel) -> Iterator[None]:
    """Run the block while no process is writing to the store.

    The `gate` lock keeps new writers out while the current ones finish. It is released at intervals, so that one slow
    writer cannot stall all the others.
    """
    while True:
        with database.lock("gate", fcntl.LOCK_EX):
            deadline = time.monotonic() + _GATE_SECONDS
            while time.monotonic() < deadline:
                with database.lock("writers", fcntl.LOCK_EX | fcntl.LOCK_NB) as is_acquired:
                    if is_acquired:
                        yield
                        return
                cancel.sleep(0.005)
        cancel.sleep(_GATE_SECONDS)


def _sweep(database: TreeDatabase, reachable: set[bytes], usage: Counter[str]) -> None:
    with database.transaction() as connection:
        unreachable = [(row,) for row, id in connection.execute("SELECT rowid, id FROM objects") if id not in reachable]
        connection.executemany("DELETE FROM objects WHERE rowid = ?", sorted(unreachable))
        stamps = connection.execute("SELECT rowid, tree FROM stamps")
        stale = [(row,) for row, tree in stamps if bytes.fromhex(tree) not in reachable]
        connection.executemany("DELETE FROM stamps WHERE rowid = ?", stale)
        owners = connection.execute("SELECT DISTINCT owner FROM pins").fetchall()
        connection.execute("DELETE FROM usage")
        connection.executemany("INSERT INTO usage VALUES (?, ?)", [(owner, usage[owner]) for (owner,) in owners])


def _shrink(database: TreeDatabase, cancel: Cancel) -> int:
    """Give the free pages back to the filesystem, and return their size.

    It takes a few megabytes at a time, so that it needs little room on a full disk and writers get their turn.
    """
    [(pages,)], [(page_size,)] = database.rows("PRAGMA freelist_count"), database.rows("PRAGMA page_size")
    for _ in range(0, pages, 1024):
        cancel.check()
        with database.connection() as connection:
            connection.executescript("PRAGMA incremental_vacuum(1024)")
    database.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    return int(pages * page_size)
