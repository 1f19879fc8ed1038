import shutil

import pytest

from astra.storage.trees.changes import Change, net, reverse
from astra.storage.trees.merge import merge_trees
from astra.storage.trees.plan import merge_changes
from astra.storage.trees.store import Store
from tests.storage.trees.folders import contents, lines, write
from tests.storage.trees.recording import files


def test_undo_keeps_what_the_user_did_between_and_since_in_the_same_file(store, work, act, undo):
    write(work, {"a": lines(20)})
    first = act({"a": lines(20, _1="agent")})
    write(work, {"a": lines(20, _1="agent", _6="user"), "notes": "mine"})
    second = act({"a": lines(20, _1="agent", _6="user", _12="agent")})
    [change] = net(store, [first, second])
    assert store.read(change.before.id).decode() == lines(20, _6="user")
    write(work, {"a": lines(20, _1="agent", _6="user", _12="agent", _18="later")})
    (work / "a").chmod(0o700)
    assert undo(first, second) == {"a": "merge"}
    assert contents(work)["a"] == (0o100700, lines(20, _6="user", _18="later").encode())
    assert undo(first, second) == {}
    assert (work / "notes").read_text() == "mine"


@pytest.mark.parametrize("theirs", [b"user\n", b"\0binary"])
def test_an_overlapping_edit_is_a_clash_and_the_rest_is_undone(work, act, undo, theirs):
    write(work, {"a": "old\n", "b": "old\n"})
    pair = act({"a": "agent\n", "b": "agent\n", "new": "agent\n"})
    write(work, {"a": theirs, "new": theirs})
    assert undo(pair) == {"a": "keep", "b": "update", "new": "keep"}
    assert (work / "a").read_bytes() == (work / "new").read_bytes() == theirs


def test_the_users_version_comes_back_when_the_agent_deleted_it(store, work, act, undo):
    first = act({"a": "agent\n"})
    write(work, {"a": "user\n"})
    second = act({"a": None})
    assert "a" in merge_changes(store, "a", second[1], reverse(net(store, [first, second])))[1]
    assert undo(first, second) == {"a": "create"}
    assert (work / "a").read_text() == "user\n"


def test_a_version_that_only_a_merge_has_made_is_there_for_the_next_process(store, work, act):
    write(work, {"a": lines(20)})
    first = act({"a": lines(20, _1="agent")})
    write(work, {"a": lines(20, _1="agent", _6="user")})
    second = act({"a": lines(20, _1="agent", _6="user", _12="agent")})
    tree, _ = merge_changes(store, "a", second[1], reverse(net(store, [first, second])))
    with Store(store.database.folder) as later:
        assert files(later, tree) == {"a": lines(20, _6="user")}


def test_a_folder_that_has_gone_is_made_again(work, act, undo):
    write(work, {"a/b/c": "x"})
    pair = act({"a/b/c": None})
    shutil.rmtree(work / "a")
    assert undo(pair) == dict.fromkeys(["a", "a/b", "a/b/c"], "create")
    assert (work / "a/b/c").read_text() == "x"


def test_the_users_files_keep_a_folder_that_the_agent_made(work, act, undo):
    pair = act({"gone/sub/a.py": "x", "kept/sub/a.py": "x"})
    write(work, {"kept/sub/mine": "x"})
    assert set(undo(pair).values()) == {"delete"}
    assert set(contents(work)) == {"kept", "kept/sub", "kept/sub/mine"}


def test_the_users_file_comes_back_where_the_agent_had_earlier_emptied_a_folder(work, act, undo):
    write(work, {"d/a": "old"})
    first = act({"d/a": None})
    (work / "d").rmdir()
    write(work, {"d": "user"})
    second = act({"d": None})
    assert undo(first, second) == {"d": "create"}
    assert (work / "d").read_text() == "user"


def test_the_agents_file_goes_from_a_folder_that_took_the_place_of_another(work, act, undo):
    first = act({"d": "agent"})
    (work / "d").unlink()
    write(work, {"d/mine": "user"})
    undo(first, act({"d/new": "agent"}))
    assert set(contents(work)) == {"d", "d/mine"}


def test_a_folder_against_a_file_is_a_clash_in_which_ours_stands(store, act):
    base, ours = act({"x/inner": "ours"})
    theirs = act({"x": None, "other": "theirs"}) and act({"x": "theirs"})[1]
    merged, clashes = merge_trees(store, "a", base, ours, theirs)
    assert (files(store, merged), list(clashes)) == ({"x/inner": "ours", "other": "theirs"}, ["x"])


def test_a_version_that_was_never_recorded_is_neither_written_nor_removed(store, act):
    """Version 0.1 noted only the size of a large file."""
    _, tree = act({"a": "now"})
    entry = store.find(tree, "a")
    unknown = entry._replace(id="")
    for change in Change("a", entry, unknown), Change("a", unknown, None):
        merged, clashes = merge_changes(store, "a", tree, [change])
        assert merged == tree
        assert "not recorded" in clashes["a"]
