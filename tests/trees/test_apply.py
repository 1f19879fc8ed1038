import os
import shutil

import pytest
from astra.trees.apply import apply
from astra.trees.record import record

from astra.errors import UsageError
from astra.trees.changes import between, net, reverse
from astra.trees.copies import materialise
from astra.trees.objects import EMPTY
from astra.trees.plan import plan
from astra.trees.rules import Limits, Rules
from astra.trees.store import Store
from tests.trees.folders import contents, git, lines, unprivileged, write


@pytest.fixture
def undo(store, work):
    def undo(*pairs, rules=None, **options):
        untouched = sorted(work.rglob("*"))
        planned = plan(store, work, reverse(net(store, pairs)), rules or Rules(), **options)
        assert sorted(work.rglob("*")) == untouched
        assert apply(store, planned) == []
        return {step.path: step.action for step in planned.steps}

    return undo


@pytest.fixture
def act(work, snap):
    """One action of the agent's, as a pair of trees. None deletes."""

    def act(files):
        before = snap()
        for path in [path for path, content in files.items() if content is None]:
            (shutil.rmtree if (work / path).is_dir() else os.unlink)(work / path)
        write(work, {path: content for path, content in files.items() if content is not None})
        return before, snap()

    return act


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
    assert plan(store, work, reverse(net(store, [first, second])), Rules()).clashes
    assert undo(first, second) == {"a": "create"}
    assert (work / "a").read_text() == "user\n"


def test_caches_go_with_their_folder_but_the_users_files_keep_it(work, act, undo):
    pair = act({"gone/sub/a.py": "x", "kept/sub/a.py": "x"})
    write(work, {"gone/sub/__pycache__/a": "x", "kept/__pycache__/a": "x", "kept/sub/mine": "x"})
    steps = undo(pair)
    assert (steps["gone/sub/__pycache__"], steps["kept"]) == ("clear", "keep")
    assert set(contents(work)) == {"kept", "kept/__pycache__", "kept/__pycache__/a", "kept/sub", "kept/sub/mine"}


def test_a_cache_folder_with_a_hidden_file_stays(work, act, undo):
    pair = act({"new/a": "x"})
    write(work, {"new/target/.env": "mine"})
    assert undo(pair, rules=Rules({"new/target/.env"})) == {"new": "keep", "new/a": "delete"}


def test_a_folder_that_has_gone_is_made_again(work, act, undo):
    write(work, {"a/b/c": "x"})
    pair = act({"a/b/c": None})
    shutil.rmtree(work / "a")
    assert undo(pair) == dict.fromkeys(["a", "a/b", "a/b/c"], "create")
    assert (work / "a/b/c").read_text() == "x"


@pytest.mark.parametrize("when", ["before the plan", "after the plan"])
def test_nothing_is_written_through_a_link(store, work, act, tmp_path, when):
    write(work, {"sub/edited": "old", "sub/deleted": "old"})
    changes = reverse(between(store, *act({"sub/edited": "new", "sub/deleted": None, "sub/added": "new"})))
    planned = plan(store, work, changes, Rules())
    (work / "sub").rename(tmp_path / "outside")
    (work / "sub").symlink_to(tmp_path / "outside")
    outside = contents(tmp_path / "outside")
    if when == "before the plan":
        planned = plan(store, work, changes, Rules())
    assert len(planned.clashes + apply(store, planned)) >= 2
    assert contents(tmp_path / "outside") == outside


def test_a_hard_link_does_not_carry_a_mode_outside(work, snap, undo, tmp_path):
    write(work, {"a": "x"})
    before = snap()
    (work / "a").chmod(0o600)
    os.link(work / "a", tmp_path / "outside")
    assert undo((before, snap())) == {"a": "update"}
    assert (tmp_path / "outside").stat().st_mode == 0o100600


def test_edits_made_after_the_plan_are_kept(store, work, act):
    write(work, {"edited": "old", "deleted/a": "old"})
    pair = act({"edited": "new", "added": "new", "deleted": None, "folder/a": "new"})
    planned = plan(store, work, reverse(between(store, *pair)), Rules())
    late = dict.fromkeys(["edited", "added", "deleted/a", "folder/b"], "late")
    write(work, late)
    assert {step.path for step in apply(store, planned)} == {"edited", "added", "deleted", "deleted/a", "folder"}
    assert {path: data.decode() for path, (_, data) in contents(work).items() if data} == late


def test_paths_that_are_left_out_are_never_written(store, work, snap, tmp_path):
    write(work, {".git/hooks/x": "x", ".GIT/config": "x", ".env": "x", "fine": "x"})
    changes = between(store, EMPTY, snap(leave_out=set()))
    (tmp_path / "target").mkdir()
    apply(store, plan(store, tmp_path / "target", changes, Rules({".git", ".env"})))
    assert list(contents(tmp_path / "target")) == ["fine"]


def test_an_unrecorded_file_goes_only_on_request(work, snap, undo):
    rules = Rules(limits=Limits(file_bytes=10))
    write(work, {"grown": "old"})
    before = snap()
    write(work, {"grown": bytes(20), "new": bytes(20)})
    pair = before, snap(limits=rules.limits)
    assert undo(pair, rules=rules) == {"grown": "keep", "new": "keep"}
    assert undo(pair, rules=rules, discard_unrecorded=True) == {"grown": "update", "new": "delete"}
    assert (work / "grown").read_text() == "old"
    assert undo(pair[::-1], rules=rules, discard_unrecorded=True) == {"grown": "keep", "new": "keep"}


def test_a_pipe_left_in_a_files_place_gives_way(work, snap, undo):
    write(work, {"a": "old"})
    before = snap()
    (work / "a").unlink()
    os.mkfifo(work / "a")
    assert undo((before, snap())) == {"a": "update"}
    assert (work / "a").read_text() == "old"


def test_a_nested_repository_that_the_user_committed_to_stays_whole(work, snap, undo):
    before = snap()
    git(work, "init", "-q", "nested")
    git(work / "nested", "commit", "--allow-empty", "-m", "agent")
    pair = before, snap()
    git(work / "nested", "commit", "--allow-empty", "-m", "user")
    undo(pair)
    assert git(work / "nested", "log", "--format=%s") == b"user\nagent\n"


def test_read_only_folders(open_folder):
    def test():
        work = open_folder / "work"
        write(work, {"locked/a": "old", "locked/inner/b": "old"})
        (work / "locked/inner").chmod(0o500)
        (work / "locked").chmod(0o555)
        expected = contents(work)
        with Store(open_folder / "store") as store:
            tree = record(store, "a", work, Rules()).tree
            for trees, outcome in ((tree, EMPTY), {}), ((EMPTY, tree), expected):
                assert apply(store, plan(store, work, between(store, *trees), Rules())) == []
                assert contents(work) == outcome
            write(work, {"locked/a": "new"})
            apply(store, plan(store, work, between(store, record(store, "a", work, Rules()).tree, tree), Rules()))
            materialise(store, tree, open_folder / "copy")
        assert contents(work) == contents(open_folder / "copy") == expected

    unprivileged(open_folder, test)


def test_no_setuid_bit_comes_back(work, act, undo):
    write(work, {"tool": "x"})
    (work / "tool").chmod(0o6755)
    undo(act({"tool": None}))
    assert (work / "tool").stat().st_mode == 0o100755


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
