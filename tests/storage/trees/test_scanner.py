import os
import random
import threading
import time
from itertools import product
from types import SimpleNamespace

import pytest

from astra.cancel import Cancel
from astra.errors import StorageError
from astra.storage.trees import listings, reader, stamps
from astra.storage.trees.changes import between, net
from astra.storage.trees.copies import filtered, materialise
from astra.storage.trees.garbage import collect
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.reader import BEING_WRITTEN, Reader
from astra.storage.trees.rules import DRAFT, MAX_DEPTH, TOO_DEEP, TOO_MANY, Filter
from astra.storage.trees.store import Store
from tests.storage.trees.folders import contents, unprivileged, write
from tests.storage.trees.recording import files, look, record

pytestmark = pytest.mark.thorough

MB = 1 << 20
KINDS = {
    "file": lambda path: path.write_text("x"),
    "program": lambda path: (path.write_text("exit"), path.chmod(0o755)),
    "link": lambda path: path.symlink_to("elsewhere"),
    "folder": os.mkdir,
    "pipe": os.mkfifo,
    "nothing": lambda path: None,
}


class Picky(Filter):
    def skips(self, path, parent):
        return path == "skipped"

    def enters(self, prefix, listing, parent):
        return "marker" not in listing.names

    def left_out(self, prefix, listing):
        return {"unwanted"}

    def doubtful(self, prefix, listing):
        return listing.stamps.keys()

    def vet(self, path, head):
        return "hidden" if b"secret" in head else "plain"


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read."""
    names, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *arguments: names.extend(arguments[3]) or read(*arguments))
    return names


def settle(folder):
    """Wait until each file is a clock tick old, as only then is its stamp relied on."""
    deadline = time.monotonic() + 60
    while not all(stamps.is_settled(path.lstat(), time.time_ns()) for path in folder.rglob("*")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_what_is_left_out(store, work, snap):
    kept = dict.fromkeys(["ignored.log", "sub/skipped/a", "target/a"], "x")
    write(work, kept | dict.fromkeys(["skipped/a", "cache/marker", "cache/sub/a", "sub/unwanted", f"{DRAFT}1"], "x"))
    write(work, {"key": "a secret"})
    os.mkfifo(work / "pipe")
    assert files(store, snap(rules=Picky())) == kept
    assert not store.database.rows("SELECT 1 FROM objects WHERE data = ?", b"a secret")


def test_a_file_that_was_read_without_vetting_is_vetted_all_the_same(store, work, snap):
    write(work, {"key": "a secret"})
    settle(work)
    snap()
    assert snap(rules=Picky()) == EMPTY


def test_only_changed_files_are_read_even_by_a_later_session(store, work, snap, reads):
    write(work, {"a": "1", "sub/b": "1", "sub/c": "1"})
    settle(work)
    first = snap()
    reads.clear()
    with Store(store.database.folder) as later:
        assert record(later, work).tree == first
    assert reads == []
    status = (work / "sub/b").stat()
    write(work, {"sub/b": "2"})
    os.utime(work / "sub/b", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [change.path for change in between(store, first, snap())] == ["sub/b"]
    assert reads == ["b"]


def test_two_writes_in_one_clock_tick_are_both_seen(store, work, snap, monkeypatch):
    write(work, {"a": "1"})
    now = (work / "a").stat().st_ctime_ns
    monkeypatch.setattr(reader, "time", SimpleNamespace(time_ns=lambda: now))
    monkeypatch.setattr(stamps, "_STAMP", SimpleNamespace(pack=lambda *_: b"alike"))
    snap()
    write(work, {"a": "2"})
    assert store.read(store.entries(snap())["a"].id) == b"2"


def test_collected_files_are_read_again(store, work, snap):
    write(work, {"sub/a": "1"})
    settle(work)
    snap()
    store.release("session")
    collect(store)
    assert store.read(dict(store.walk(snap()))["sub/a"].id) == b"1"


def test_cost_follows_the_change_in_a_crowded_folder_and_a_long_file(store, work, snap):
    log = random.Random(0).randbytes(4 * MB)
    write(work, {f"flat/{number}": str(number) for number in range(3000)} | {"log": log})
    before, used = snap(), store.usage()["session"]
    write(work, {"flat/7": "edited", "log": log + b"more"})
    assert [change.path for change in between(store, before, snap())] == ["flat/7", "log"]
    assert store.usage()["session"] - used < 5000


def test_large_and_sparse_files_are_reported_and_not_deleted(store, work, snap):
    write(work, {"grows": "small", "hole-1": "", "hole-2": ""})
    before = snap()
    write(work, {"grows": b"x" * 5 * MB})
    for name in "hole-1", "hole-2":
        os.truncate(work / name, 3 * MB)
    tree, unread = record(store, work, previous=before, file_bytes=4 * MB, total_bytes=4 * MB)
    assert unread == {"grows": "larger than 4.0 MB", "hole-2": "one of too many sparse files"}
    assert [change.path for change in between(store, before, tree)] == ["hole-1"]


def test_a_flood_does_not_push_out_the_files_that_were_there(store, work, scanner, monkeypatch):
    monkeypatch.setattr(listings, "MAX_PATHS", 5)
    write(work, {"z/kept": "x"})
    look(scanner)
    write(work, {f"{folder}/{number}": "x" for folder in "ab" for number in range(5)})
    assert "z/kept" in files(store, look(scanner))
    assert set(scanner.unread.values()) == {TOO_MANY}


def test_a_file_that_does_not_hold_still_keeps_its_last_version_until_it_does(store, work, scanner, monkeypatch):
    write(work, {"log": "whole"})
    before, read = look(scanner), os.read

    def read_while_it_grows(*arguments):
        with (work / "log").open("a") as log:
            log.write("+")
        return read(*arguments)

    write(work, {"log": "half", "calm": "x"})
    scanner.refresh(Cancel())
    with monkeypatch.context() as patch:
        patch.setattr(os, "read", read_while_it_grows)
        assert files(store, scanner.record(before, Cancel())) == {"log": "whole", "calm": "x"}
    assert scanner.unread == {"log": BEING_WRITTEN}
    assert files(store, look(scanner))["log"] == (work / "log").read_text()
    assert scanner.unread == {}


def test_deep_nesting_and_far_off_dates(store, work, tmp_path):
    folder = work
    for _ in range(MAX_DEPTH):
        (folder := folder / "d").mkdir()
    write(folder, {"leaf": "x"})
    os.utime(folder / "leaf", (0, 15e9))
    tree = record(store, work).tree
    materialise(store, filtered(store, "a", tree, lambda *_: True), tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(work)
    assert len(net(store, [(EMPTY, tree)])) == MAX_DEPTH + 1
    (folder / "d").mkdir()
    assert record(store, work).unread == {"d/" * MAX_DEPTH + "d": TOO_DEEP}


def test_unreadable_is_not_deleted(open_folder):
    def test():
        work = open_folder / "work"
        write(work, {"file": "x", "shut/a": "x", "listable/a": "x"})
        with Store(open_folder / "store") as store:
            first = record(store, work).tree
            for path, mode in ("file", 0), ("shut", 0), ("listable", 0o444):
                (work / path).chmod(mode)
            second, unread = record(store, work, previous=first)
            assert (second, unread.keys()) == (first, {"file", "shut", "listable"})
            for path, entry in store.entries(first).items():
                (work / path).chmod(entry.permissions)
            write(work, {"shut/a": "edited unseen"})
            assert [change.path for change in between(store, second, record(store, work).tree)] == ["shut/a"]

    unprivileged(open_folder, test)


def test_a_read_that_fails_is_no_deletion_for_root_either(store, work, snap, monkeypatch):
    def fail(*_):
        raise OSError(5, "Input/output error")

    write(work, {"a": "old"})
    before = snap()
    write(work, {"a": "new"})
    monkeypatch.setattr(reader, "os", SimpleNamespace(**vars(os) | {"read": fail}))
    assert record(store, work, previous=before) == (before, {"a": "unreadable (Input/output error)"})


def test_a_missing_folder_is_an_error_and_not_an_empty_tree(store, tmp_path):
    with pytest.raises(StorageError, match="Cannot read"):
        record(store, tmp_path / "gone")


def test_links_and_pipes_swapped_in_during_the_walk(store, work, tmp_path, snap):
    write(tmp_path, {"outside/secret": "nonce"})
    write(work, {"folder/inner": "x", "file": "x"})
    (work / "to-folder").symlink_to(tmp_path / "outside")
    (work / "to-file").symlink_to(tmp_path / "outside/secret")
    os.mkfifo(work / "pipe")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in "folder", "to-folder", "file", "to-file", "pipe":
                os.rename(work / name, work / "spot")
                os.rename(work / "spot", work / name)

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        trees = {snap() for _ in range(300)}
    finally:
        done.set()
        thread.join()
    files = {entry.id for tree in trees for _, entry in store.walk(tree) if entry.is_file and entry.id}
    assert {store.read(id) for id in files} == {b"x"}


def test_an_entry_is_never_half_one_thing_and_half_another(store, work, snap, scanner):
    def put(kind):
        for old in work.iterdir():
            old.rmdir() if old.is_dir() else old.unlink()
        KINDS[kind](work / "spot")

    def while_swapped(listed, opened):
        put(listed)
        scanner.refresh(Cancel())
        put(opened)
        return store.find(scanner.record(EMPTY, Cancel()), "spot")

    whole = {kind: put(kind) or store.find(snap(), "spot") for kind in KINDS}
    for listed, opened in product(KINDS, repeat=2):
        assert while_swapped(listed, opened) in (whole[listed], whole[opened], None)
        assert store.find(look(scanner), "spot") == whole[opened]


def test_filtering_drops_files_and_whole_folders(store, work, snap):
    write(work, {"a/.env": "x", "a/b": "x", "logs/c": "x"})
    tree = filtered(store, "a", snap(), lambda path, _: path not in ("a/.env", "logs"))
    assert [path for path, _ in store.walk(tree)] == ["a", "a/b"]
