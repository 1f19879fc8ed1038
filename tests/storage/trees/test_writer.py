import os
from contextlib import suppress

import pytest

from astra.errors import UsageError
from astra.storage.trees import live, progress
from astra.storage.trees.changes import between
from astra.storage.trees.copies import materialise
from astra.storage.trees.drafts import sweep
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.rules import DRAFT
from astra.storage.trees.store import Store
from astra.storage.trees.writer import JUST_CHANGED, OCCUPIED
from tests.storage.trees.folders import contents, unprivileged, write
from tests.storage.trees.recording import apply, carry, record
from tests.workbench.workspace.hazards import Hazard, Killed, exposed_to

MB = 1 << 20
CHANGES = {
    "replacing": ({"a": "old"}, {"a": "new"}),
    "removing": ({"a": "old"}, {"a": None}),
    "making": ({}, {"a": "new"}),
}


@pytest.fixture
def pending(store, work, act):
    """A pair of trees, of which the folder holds the first."""

    def pending(before, changes):
        write(work, before)
        pair = act(changes)
        assert carry(store, work, *pair[::-1]) == {}
        return pair

    return pending


def texts(folder):
    return {path: data.decode() for path, (_, data) in contents(folder).items() if data}


def is_killed(hazard, save, store, work, before, after, draft):
    progress.begin(store, draft)
    with suppress(Killed), exposed_to(hazard, save):
        carry(store, work, before, after, draft)
        return False
    return True


@pytest.mark.parametrize("when", ["before the plan", "after the plan"])
def test_nothing_is_written_through_a_link(store, work, act, undo, tmp_path, when):
    write(work, {"sub/edited": "old", "sub/deleted": "old"})
    pair = act({"sub/edited": "new", "sub/deleted": None, "sub/added": "new"})
    (work / "sub").rename(tmp_path / "outside")
    (work / "sub").symlink_to(tmp_path / "outside")
    outside = contents(tmp_path / "outside")
    if when == "before the plan":
        assert undo(pair) == {"sub": "keep"}
    else:
        assert carry(store, work, *pair[::-1]) == {"sub/deleted": JUST_CHANGED, "sub/edited": JUST_CHANGED}
    assert contents(tmp_path / "outside") == outside


def test_a_link_is_replaced_and_removed_as_itself(store, work, snap, tmp_path):
    write(tmp_path, {"outside/file": "theirs"})
    write(work, {"a": "new"})
    wanted = snap()
    (work / "a").unlink()
    (work / "a").symlink_to(tmp_path / "outside/file")
    (work / "b").symlink_to(tmp_path / "outside")
    assert carry(store, work, snap(), wanted) == {}
    assert (texts(work), texts(tmp_path / "outside")) == ({"a": "new"}, {"file": "theirs"})


def test_a_hard_link_does_not_carry_a_mode_outside(work, snap, undo, tmp_path):
    write(work, {"a": "x"})
    before = snap()
    (work / "a").chmod(0o600)
    os.link(work / "a", tmp_path / "outside")
    assert undo((before, snap())) == {"a": "update"}
    assert (tmp_path / "outside").stat().st_mode == 0o100600


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="only Linux has this call")
def test_a_replaced_file_keeps_its_extended_attributes(store, work, pending):
    pair = pending({"a": "old"}, {"a": "new"})
    os.setxattr(work / "a", "user.tag", b"mine")
    assert carry(store, work, *pair) == {}
    assert (texts(work), os.getxattr(work / "a", "user.tag")) == ({"a": "new"}, b"mine")


def test_a_name_for_drafts_can_be_used_again_where_no_record_was_begun(store, work, pending):
    before, after = pending({"a": "old"}, {"a": "new"})
    for pair, text in ((before, after), "new"), ((after, before), "old"):
        assert carry(store, work, *pair, DRAFT) == {}
        assert texts(work) == {"a": text}


def test_hard_links_are_written_as_separate_files(store, work, snap, tmp_path):
    write(work, {"a": "x"})
    os.link(work / "a", work / "b")
    materialise(store, snap(), tmp_path / "copy")
    assert [(tmp_path / "copy" / name).stat().st_nlink for name in "ab"] == [1, 1]


def test_edits_made_after_the_plan_are_kept(store, work, act):
    write(work, {"edited": "old", "deleted/a": "old"})
    pair = act({"edited": "new", "added": "new", "deleted": None, "folder/a": "new"})
    late = dict.fromkeys(["edited", "added", "deleted/a", "folder/b"], "late")
    write(work, late)
    assert carry(store, work, *pair[::-1]) == dict.fromkeys(["edited", "added", "deleted/a"], JUST_CHANGED)
    assert texts(work) == late


@pytest.mark.parametrize("change", CHANGES)
def test_a_save_at_the_last_moment_survives_a_kill_at_any_point(store, work, pending, change):
    pair = pending(*CHANGES[change])
    for calls in range(12):
        write(work, CHANGES[change][0])
        draft, hazard = f"{DRAFT}{calls}", Hazard(kill_at=calls, slip_at=0)
        was_killed = is_killed(hazard, lambda *_: write(work, {"a": "saved"}), store, work, *pair, draft)
        assert carry(store, work, *pair, draft) == {"a": JUST_CHANGED}
        assert texts(work) == {"a": "saved"}
        (work / "a").unlink()
    assert not was_killed


@pytest.mark.parametrize("change", ["replacing", "removing"])
def test_an_edit_after_a_kill_fails_the_change_only_if_that_had_not_been_made(store, work, pending, change):
    pair, outcomes = pending(*CHANGES[change]), set()
    for calls in range(12):
        write(work, {"a": "old"})
        is_killed(Hazard(kill_at=calls), None, store, work, *pair, f"{DRAFT}{calls}")
        outcomes.add(was_made := texts(work).get("a") != "old")
        write(work, {"a": "edited"})
        assert carry(store, work, *pair, f"{DRAFT}{calls}") == ({} if was_made else {"a": JUST_CHANGED})
        assert texts(work) == {"a": "edited"}
    assert outcomes == {False, True}


def test_a_save_is_kept_and_no_draft_is_left_in_a_folder_that_has_moved_since_the_kill(store, work, pending):
    pair = pending({"d/a": "old"}, {"d/a": "new"})
    assert is_killed(Hazard(kill_at=1, slip_at=0), lambda *_: write(work, {"d/a": "saved"}), store, work, *pair, DRAFT)
    (work / "d").rename(work / "e")
    sweep(work, contents(work), between(store, *pair), DRAFT)
    [backup] = work.glob("e/a.*.orig")
    assert texts(work) == {"e/a": "new", f"e/{backup.name}": "saved"}


def test_a_filesystem_that_cannot_swap_still_gets_a_last_look(store, work, pending, monkeypatch):
    pair = pending({"a": "old", "b": "old"}, {"a": "new", "b": "new"})
    monkeypatch.setattr(
        live, "exchange", lambda *_: write(work, {"b": "old"} if texts(work)["a"] == "old" else {"b": "saved"})
    )
    assert carry(store, work, *pair) == {"b": JUST_CHANGED}
    assert texts(work) == {"a": "new", "b": "saved"}


def test_what_no_tree_holds_keeps_its_folder(store, work, act):
    before, after = act({"new/a": "x"})
    write(work, {"new/.env": "mine", "new/__pycache__/a": "cache"})
    assert carry(store, work, after, before) == {}
    assert texts(work) == {"new/.env": "mine", "new/__pycache__/a": "cache"}


def test_a_file_does_not_take_the_place_of_a_folder_that_holds_what_no_tree_does(store, work, act, snap):
    write(work, {"d": "file"})
    wanted, _ = act({"d": None, "d/a": "x"})
    found = snap()
    write(work, {"d/.env": "mine"})
    assert carry(store, work, found, wanted) == {"d": OCCUPIED}
    assert texts(work) == {"d/.env": "mine"}


def test_a_pipe_in_a_files_place_is_neither_opened_nor_replaced(store, work, pending):
    pair = pending({"a": "old"}, {"a": "new", "b": "new"})
    (work / "a").unlink()
    for name in "ab":
        os.mkfifo(work / name)
    assert carry(store, work, *pair).keys() == {"a", "b"}
    assert all((work / name).is_fifo() for name in "ab")


def test_a_sparse_file_stays_small(store, work, snap, tmp_path):
    write(work, {"a": "start"})
    os.truncate(work / "a", 20 * MB)
    tree = snap()
    (work / "a").unlink()
    assert carry(store, work, EMPTY, tree) == {}
    materialise(store, tree, tmp_path / "copy")
    for file in work / "a", tmp_path / "copy/a":
        assert file.read_bytes() == b"start".ljust(20 * MB, b"\0")
        assert file.stat().st_blocks * 512 < 2 * MB


def test_read_only_folders(open_folder):
    def test():
        work = open_folder / "work"
        write(work, {"locked/a": "old", "locked/inner/b": "old"})
        (work / "locked/inner").chmod(0o500)
        (work / "locked").chmod(0o555)
        expected = contents(work)
        with Store(open_folder / "store") as store:
            tree = record(store, work).tree
            for trees, outcome in ((tree, EMPTY), {}), ((EMPTY, tree), expected):
                assert carry(store, work, *trees) == {}
                assert contents(work) == outcome
            write(work, {"locked/a": "new"})
            apply(store, work, between(store, record(store, work).tree, tree))
            materialise(store, tree, open_folder / "copy")
        assert contents(work) == contents(open_folder / "copy") == expected

    unprivileged(open_folder, test)


def test_no_setuid_bit_comes_back(store, work, act, undo, tmp_path):
    write(work, {"tool": "x"})
    (work / "tool").chmod(0o6755)
    undo(pair := act({"tool": None}))
    materialise(store, pair[0], tmp_path / "copy")
    assert (work / "tool").stat().st_mode == (tmp_path / "copy/tool").stat().st_mode == 0o100755


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_gives_new_files_to_the_folders_owner(work, act, undo):
    write(work, {"sub/a": "x", "edited": "x"})
    (work / "sub/link").symlink_to("a")
    os.chown(work, 4321, 4322)
    os.chown(work / "edited", 5000, 5000)
    undo(act({"sub": None, "edited": "y"}))
    owners = {path: (work / path).lstat()[4:6] for path in contents(work)}
    assert owners == dict.fromkeys(["sub", "sub/a", "sub/link"], (4321, 4322)) | {"edited": (5000, 5000)}


def test_materialising_needs_an_empty_folder(store, work):
    write(work, {"mine": "x"})
    with pytest.raises(UsageError, match="not empty"):
        materialise(store, EMPTY, work)
