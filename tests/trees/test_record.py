import os
import random
import threading
import time
from itertools import product
from types import SimpleNamespace

import pytest
from astra.trees.record import record
from astra.trees.survey import survey

from astra.errors import StorageError
from astra.trees import live, stamps
from astra.trees import record as recording
from astra.trees.changes import between, net
from astra.trees.copies import filtered, materialise
from astra.trees.garbage import collect
from astra.trees.objects import EMPTY
from astra.trees.rules import MAX_DEPTH, Limits, Rules
from astra.trees.store import Store
from tests.trees.folders import contents, unprivileged, write

MB = 1 << 20
KINDS = {
    "file": lambda path: path.write_text("x"),
    "program": lambda path: (path.write_text("exit"), path.chmod(0o755)),
    "link": lambda path: path.symlink_to("elsewhere"),
    "folder": os.mkdir,
    "pipe": os.mkfifo,
    "nothing": lambda path: None,
}


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read."""
    names, take = [], live.take
    monkeypatch.setattr(live, "take", lambda folder, name, *rest: names.append(name) or take(folder, name, *rest))
    return names


def settle():
    time.sleep(0.12)


def test_what_is_left_out(store, work, snap):
    kept = ["ignored.log", "sub/.env", "sub/.git/refs/heads/target/x", "src/target/kept", "node_modules"]
    write(work, dict.fromkeys([*kept, ".git/HEAD", ".env", "sub/__pycache__/a.pyc", "target/a"], "x"))
    os.mkfifo(work / "pipe")
    tree = snap(leave_out={".git", ".env"}, tracked={"src/target"}.__contains__)
    assert {path for path, entry in store.walk(tree) if not entry.is_folder} == set(kept)


def test_only_changed_files_are_read_even_by_a_later_session(store, work, snap, reads):
    write(work, {"a": "1", "sub/b": "1", "sub/c": "1"})
    settle()
    first = snap()
    reads.clear()
    with Store(store.database.folder) as later:
        assert record(later, "second", work, Rules()).tree == first
    assert reads == []
    status = (work / "sub/b").stat()
    write(work, {"sub/b": "2"})
    os.utime(work / "sub/b", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [change.path for change in between(store, first, snap())] == ["sub/b"]
    assert reads == ["b"]


def test_two_writes_in_one_clock_tick_are_both_seen(store, work, snap, monkeypatch):
    write(work, {"a": "1"})
    now = (work / "a").stat().st_ctime_ns
    monkeypatch.setattr(recording, "time", SimpleNamespace(time_ns=lambda: now))
    monkeypatch.setattr(stamps, "_STAMP", SimpleNamespace(pack=lambda *_: b"alike"))
    snap()
    write(work, {"a": "2"})
    assert store.read(store.entries(snap())["a"].id) == b"2"


def test_collected_files_are_read_again(store, work, snap):
    write(work, {"sub/a": "1"})
    settle()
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
    write(work, {"grows": "small", "hole": ""})
    before = snap()
    write(work, {"grows": bytes(2000)})
    os.truncate(work / "hole", 100 * MB)
    assert record(store, "a", work, Rules()).skipped == {"hole": "a sparse file"}
    after = record(store, "a", work, Rules(limits=Limits(file_bytes=1024)))
    assert after.skipped["grows"] == "larger than 1.0 kB"
    assert [(change.recorded, change.after.size) for change in between(store, before, after.tree)] == [
        (False, 2000),
        (False, 100 * MB),
    ]


def test_a_flood_does_not_push_out_the_files_that_were_there(store, work, snap):
    rules = Rules(limits=Limits(total_bytes=100))
    write(work, {"z": bytes(90)})
    settle()
    record(store, "a", work, rules)
    write(work, {"a": b"a" * 90, "b": b"b" * 90})
    assert list(record(store, "a", work, rules).skipped) == ["b"]


def test_deep_nesting_and_far_off_dates(store, work, tmp_path):
    folder = work
    for _ in range(MAX_DEPTH):
        (folder := folder / "d").mkdir()
    write(folder, {"leaf": "x"})
    os.utime(folder / "leaf", (0, 15e9))
    tree = record(store, "a", work, Rules()).tree
    materialise(store, filtered(store, "a", tree, lambda *_: True), tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(work)
    assert len(net(store, [(EMPTY, tree)])) == MAX_DEPTH + 1
    (folder / "d").mkdir()
    assert (
        list(record(store, "a", work, Rules()).skipped) == list(survey(work, Rules()).unfit) == ["d/" * MAX_DEPTH + "d"]
    )


def test_unreadable_is_not_deleted(open_folder):
    def test():
        work = open_folder / "work"
        write(work, {"file": "x", "shut/a": "x", "listable/a": "x"})
        with Store(open_folder / "store") as store:
            first = record(store, "a", work, Rules()).tree
            for path, mode in ("file", 0), ("shut", 0), ("listable", 0o444):
                (work / path).chmod(mode)
            second, skipped = record(store, "a", work, Rules())
            assert skipped.keys() == survey(work, Rules()).unfit.keys() == {"file", "shut", "listable"}
            assert [bool(change.after) for change in between(store, first, second)] == [True] * 3
            for path, entry in store.entries(first).items():
                (work / path).chmod(entry.permissions)
            write(work, {"shut/a": "edited unseen"})
            third = record(store, "a", work, Rules()).tree
            write(work, {"by-user": "x"})
            fourth = record(store, "a", work, Rules()).tree
            assert [change.path for change in net(store, [(first, second), (fourth, fourth), (second, third)])] == [
                "shut/a"
            ]

    unprivileged(open_folder, test)


def test_a_missing_folder_is_an_error_and_not_an_empty_tree(store, tmp_path):
    with pytest.raises(StorageError, match="Cannot record"):
        record(store, "a", tmp_path / "gone", Rules())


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


def test_an_entry_is_never_half_one_thing_and_half_another(store, work, snap, monkeypatch):
    def put(kind):
        for old in work.iterdir():
            old.rmdir() if old.is_dir() else old.unlink()
        KINDS[kind](work / "spot")

    def at_rest(kind):
        put(kind)
        return store.find(snap(), "spot")

    def while_swapped(listed, examined, opened):
        put(listed)
        listing, take = survey(work, Rules()).listed, live.take
        put(examined)
        with monkeypatch.context() as patch:
            patch.setattr(live, "take", lambda *args: put(opened) or take(*args))
            return store.find(record(store, "session", work, Rules(), listed=listing).tree, "spot")

    whole = {kind: at_rest(kind) for kind in KINDS}
    seen = {kinds: while_swapped(*kinds) for kinds in product(KINDS, repeat=3)}
    assert [kinds for kinds, entry in seen.items() if entry and entry.id and entry not in whole.values()] == []
    assert seen["file", "folder", "program"] == whole["program"]


def test_the_survey_names_few_paths_and_the_rest_fits(store, work):
    rules = Rules(limits=Limits(file_bytes=4000, total_bytes=10_000))
    write(work, {f"data/raw/{number}": bytes(1000) for number in range(20)})
    write(work, {"data/notes": "x", "data/raw/huge": bytes(5000), "video": bytes(5000), "target/huge": bytes(5000)})
    found = survey(work, rules).unfit
    assert list(found) == ["data/raw", "video"]
    assert record(store, "a", work, rules._replace(leave_out=found.keys())).skipped == {}


def test_filtering_drops_files_and_whole_folders(store, work, snap):
    write(work, {"a/.env": "x", "a/b": "x", "logs/c": "x"})
    tree = filtered(store, "a", snap(), lambda path, _: path not in ("a/.env", "logs"))
    assert [path for path, _ in store.walk(tree)] == ["a", "a/b"]


def test_a_recording_that_starts_from_a_survey_is_the_same(store, work, snap):
    write(work, {"a/b": "x", "a/c/d": "x", "gone": "x", "hidden/e": "x", "target/f": "x"})
    surveyed = survey(work, Rules({"hidden"}))
    (work / "gone").unlink()
    rules = Rules({"a/b"})
    assert record(store, "a", work, rules, listed=surveyed.listed).tree == snap(leave_out={"a/b"})
