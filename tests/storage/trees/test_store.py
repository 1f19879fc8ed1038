import io
import random
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from contextlib import closing

import pytest

from astra.cancel import Cancel
from astra.errors import Status, Stop, StorageError
from astra.storage.trees import objects
from astra.storage.trees.copies import materialise
from astra.storage.trees.garbage import collect
from astra.storage.trees.store import Store
from tests.storage.trees.folders import contents, write
from tests.storage.trees.recording import look

pytestmark = pytest.mark.thorough

MB = 1 << 20
WORKER = """
import os, sys
from pathlib import Path
from astra.storage.trees.garbage import collect
from astra.storage.trees.rules import Filter
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.store import Store

work = Path(sys.argv[2])
(work / "sub").mkdir(parents=True)
store, last = Store(Path(sys.argv[1])), None
for turn in range(int(sys.argv[3])):
    (work / "sub/shared").write_text(str(turn % 2))
    (work / "own").write_bytes(os.urandom(int(sys.argv[4])))
    tree = Scanner.once(store, work.name, work, Filter())
    if last:
        store.unpin(work.name, last)
    last = tree
    collect(store)
    assert store.read(dict(store.walk(tree))["sub/shared"].id) == str(turn % 2).encode()
    print(tree, flush=True)
"""


def disk(store):
    return sum(path.stat().st_size for path in store.database.folder.iterdir())


def worker(*arguments):
    return subprocess.Popen([sys.executable, "-c", WORKER, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("size", [0, 1, MB, MB + 1, 3 * MB])
def test_a_stream_has_one_id_however_it_arrives(store, size):
    data = random.Random(0).randbytes(size)
    id = store.put_stream("a", io.BytesIO(data))
    assert store.put_stream("a", [data[:7], b"", data[7:]]) == id
    assert store.read(id) == data


def test_a_long_stream_takes_little_memory(store):
    tracemalloc.start()
    id = store.put_stream("a", (bytes([number]) * MB for number in range(40)))
    assert sum(map(len, store.chunks(id))) == 40 * MB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * MB


def test_collecting_frees_the_disk_and_spares_a_fork(store, work, snap, tmp_path):
    for seed in range(5):
        write(work, {"sub/big": random.Random(seed).randbytes(2 * MB)})
        tree = snap()
    store.pin("fork", tree)
    assert store.usage() == {"session": pytest.approx(10 * MB, rel=0.01), "fork": 0}
    store.release("session")
    assert collect(store) >= 8 * MB
    assert disk(store) < 2.2 * MB
    assert store.usage() == {"fork": pytest.approx(2 * MB, rel=0.01)}
    materialise(store, tree, tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(work)
    store.unpin("fork", tree)
    collect(store)
    assert disk(store) < 0.2 * MB
    with pytest.raises(StorageError, match="missing"):
        store.pin("late", tree)


def test_collecting_waits_for_a_write_and_holds_up_no_other(store):
    with Store(store.database.folder) as other:
        collector = threading.Thread(target=collect, args=[other])
        with store.writing("a") as batch:
            id = batch.put(objects.BYTES, b"not pinned yet")
            batch.flush()
            collector.start()
            collector.join(0.1)
            assert collector.is_alive()
            second = store.put_stream("b", [b"meanwhile"])
            batch.pin(id)
        collector.join()
    assert (store.read(id), store.read(second)) == (b"not pinned yet", b"meanwhile")


def test_a_cancel_stops_recording_and_collecting(store, work, scanner):
    write(work, {"a": "x"})
    scanner.refresh(Cancel())
    cancel = Cancel()
    cancel.request(Stop(Status.INTERRUPTED, "stop"))
    with pytest.raises(Stop):
        scanner.record(objects.EMPTY, cancel)
    with pytest.raises(Stop):
        scanner.refresh(cancel, everything=True)
    assert store.find(look(scanner), "a")
    with pytest.raises(Stop):
        collect(store, cancel)


def test_sixteen_processes_create_record_and_collect_at_once(tmp_path):
    workers = [worker(tmp_path / "store", tmp_path / f"w{number}", 4, 1000) for number in range(16)]
    outputs = [process.communicate()[0] for process in workers]
    assert [process.returncode for process in workers] == [0] * 16
    with Store(tmp_path / "store") as store:
        for number, output in enumerate(outputs):
            materialise(store, output.split()[-1], tmp_path / f"copy{number}")
            assert contents(tmp_path / f"copy{number}") == contents(tmp_path / f"w{number}")


def test_a_kill_leaves_every_pin_whole(store, tmp_path):
    for number in range(4):
        with worker(store.database.folder, tmp_path / f"w{number}", 1000, 5 * MB) as process:
            assert process.stdout.readline()
            Cancel().sleep(number * 0.023)
            process.kill()
    collect(store)
    pins = store.database.rows("SELECT id FROM pins")
    assert len(pins) >= 4
    for (tree,) in pins:
        assert len(store.read(store.entries(tree)["own"].id)) == 5 * MB


def test_damage_and_other_formats_are_named(store):
    id = store.put_stream("a", [b"data"])
    with closing(sqlite3.connect(store.database.folder / "trees.db")) as connection:
        connection.executescript("UPDATE objects SET data = x'00'; PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="damaged"):
        store.read(id)
    with pytest.raises(StorageError, match="format 99"):
        Store(store.database.folder)
