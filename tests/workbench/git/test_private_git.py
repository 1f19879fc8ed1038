"""Exports and the scripts that use them. The scripts run on the host here; test_git.py runs them in a sandbox."""

import os
import shutil
import stat
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.base.untrusted.git import GitError
from astra.workbench.git.loose_objects import pack_entry
from astra.workbench.git.private_git import share_git_exports
from tests.driver import git
from tests.workbench.git.sessions import Session, commit, make_repository, reached, shell, tip

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("packed", [False, True])
def test_export_holds_exactly_what_refs_and_index_reach(user, session, packed):
    (user / ".env").write_text("secret")
    git(user, "stash", "-u")
    commit(user, {"a.txt": "leak\n"})
    commit(user, {"a.txt": "mended\n"}, "--amend")
    git(user, "tag", "-am", "Tag", "v1")
    (user / "sub/staged.txt").write_text("staged\n")
    git(user, "add", "-A")
    git(user, "write-tree")
    if packed:
        git(user, "gc", "-q")
    first = session(user).sync()
    assert first.objects() == reached(user)
    git(first.copy, "fsck", "--strict")
    assert git(first.copy, "status", "--porcelain") == "A  sub/staged.txt\n"
    assert session(user).sync().packs() == first.packs()


@pytest.mark.parametrize(
    "command", ["commit --amend -m New", "tag -d v1", "branch -D side", "reset", "reset --hard @~"]
)
def test_only_a_new_session_loses_what_became_unreachable(user, session, command):
    old = session(user).sync()
    git(user, "tag", "-am", "Tag", "v1", "HEAD~")
    git(user, "branch", "side", git(user, "commit-tree", "-m", "Side", "HEAD^{tree}").strip())
    (user / "a.txt").write_text("staged\n")
    git(user, "add", "-A")
    had = old.sync().objects()
    git(user, *command.split())
    git(user, "reflog", "expire", "--expire=now", "--all")
    git(user, "gc", "-q", "--prune=now")
    assert had - reached(user)
    assert session(user).sync().objects() == reached(user)
    assert old.sync().objects() == had | reached(user)


@pytest.mark.slow
def test_packs_are_added_and_stay_few(user, session):
    running = session(user).sync()
    first, had = running.packs(), set()
    for number in range(45):
        commit(user, {"a.txt": f"{number}\n"}, *["--amend"] * (number % 3 == 2))
        had |= reached(user)
        running.private.write_export([])
        assert first < running.packs()
        assert len(running.packs()) <= 34
    assert running.objects() == had
    assert session(user).sync().objects() == reached(user)


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_many_loose_objects(tmp_path, session, algorithm):
    user = make_repository(tmp_path / "user", f"--object-format={algorithm}")
    files = {f"many/{number}": f"{number}\n" * (number % 50 + 1) for number in range(2100)}
    commit(user, files | {"dense": os.urandom(50_000).hex(), "sparse": "x" * 100_000, "empty": ""})
    started = session(user).sync()
    assert started.objects() == reached(user)
    git(started.copy, "fsck", "--strict")


@given(st.binary(max_size=300), st.sampled_from([1, 255, 4000]))
def test_pack_entry_keeps_the_size_and_the_content(piece, times):
    data = piece * times
    entry = pack_entry(zlib.compress(b"blob %d\0%b" % (len(data), data)))
    end = next(at for at, byte in enumerate(entry) if byte < 128) + 1
    assert (entry[0] & 15) + sum((byte & 127) << 4 + 7 * at for at, byte in enumerate(entry[1:end])) == len(data)
    assert zlib.decompress(entry[end:]) == data


def test_cache_is_shared_at_once_and_mends_itself(user, session):
    with ThreadPoolExecutor() as pool:
        started = list(pool.map(Session.sync, [session(user) for _ in range(4)]))
    assert len({frozenset(each.packs()) for each in started}) == 1
    (cache,) = started[0].private.cache.iterdir()
    next(cache.glob("*.idx")).unlink()
    (cache / "left-over").mkdir()
    assert session(user).sync().objects() == reached(user)
    assert not (cache / "left-over").exists()


def test_any_user_can_read_exports_and_a_fork_shares_them(user, session):
    git(user, "gc", "-q")
    parent, fork, inner = session(user), session(user), session(user / "sub")
    mask = os.umask(0o077)
    try:
        share_git_exports(parent.private.state, fork.private.state)
        parent.sync()
        inner.sync()
        share_git_exports(parent.private.state, fork.private.state)
    finally:
        os.umask(mask)
    assert fork.packs() == parent.packs()
    assert fork.private.head() == (tip(user), "main")
    for each in (parent, fork, inner):
        for path in (each.private.export.parent, *each.private.export.parent.rglob("*")):
            assert path.stat().st_mode & (stat.S_IXOTH if path.is_dir() else stat.S_IROTH)
    assert {path.stat().st_nlink for path in user.glob(".git/objects/pack/*")} == {1}


def test_export_of_an_older_version_gets_what_its_tips_reach(user, session):
    (user / "staged.txt").write_text("staged\n")
    git(user, "add", "-A")
    stored = session(user).sync()
    had = stored.objects()
    shutil.rmtree(stored.private.export / "objects")
    shutil.rmtree(stored.private.cache)
    with (stored.repository / "astra-refs").open("a") as refs:
        refs.write(f"{'1' * 40} refs/heads/pruned\n")
    git(user, "reset", "-q", "--hard", "HEAD~")
    assert stored.sync("stay").objects() == had
    assert session(user).sync().objects() == reached(user)


@pytest.mark.parametrize(
    ("option", "more"), [("--depth=1", "fetch --unshallow"), ("--filter=blob:none", "show HEAD~:a.txt")]
)
def test_incomplete_clones_give_what_they_have(user, session, tmp_path, option, more):
    git(user, "config", "uploadpack.allowFilter", "true")
    git(user, "clone", "-q", option, f"file://{user}", clone := tmp_path / "clone")
    had = reached(clone)
    started = session(clone).sync()
    assert started.objects() == had == reached(clone)
    git(clone, *more.split())
    assert git(started.sync().copy, "show", "HEAD~:a.txt") == "one\n"


@pytest.mark.parametrize("trick", ["alternates", "folder", "file"])
def test_objects_of_another_repository_are_refused(user, session, tmp_path, trick):
    clone, blob = tmp_path / "clone", tip(user, "HEAD:a.txt")
    git(user, "clone", "-q", *["--shared"] * (trick == "alternates"), ".", clone)
    if trick != "alternates":
        part = f".git/objects/{blob[:2]}" + f"/{blob[2:]}" * (trick == "file")
        (clone / part).rename(tmp_path / "aside")
        (clone / part).symlink_to(user / part)
    started = session(clone)
    with pytest.raises(GitError, match="git repack -a" if trick == "alternates" else "is a link"):
        started.sync()
    assert not started.fill().objects()
    assert started.private.head() == ("", "")
    commit(started.copy, {"a.txt": "agent\n"})


def test_a_failure_leaves_a_running_session_its_history(user, session):
    running, before = session(user).sync(), tip(user)
    commit(user, {"a.txt": "lost\n"})
    blob = tip(user, "HEAD:a.txt")
    (user / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(GitError, match=blob[:12]):
        running.sync()
    assert tip(running.fill().copy) == before


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("options", [(), ("--ref-format=reftable",)])
def test_stamp_and_head_follow_the_user(tmp_path, session, options, linked):
    user = make_repository(tmp_path / "user", *options)
    if linked:
        git(user, "worktree", "add", "-q", tmp_path / "linked")
        user = tmp_path / "linked"
    git(user, "pack-refs", "--all")
    running = session(user).sync()
    for command in ("reset --soft @~", "switch -c a/b", "commit -m New", "rm --cached a.txt", "switch --detach"):
        before = running.private.stamp()
        assert running.sync().private.stamp() == before
        git(user, *command.split())
        assert running.private.stamp() != before
        assert running.sync().private.head() == (tip(user), git(user, "branch", "--show-current").strip())
        for question in ("ls-files --stage", "branch --show-current", "rev-parse HEAD"):
            assert git(running.copy, *question.split()) == git(user, *question.split())
    made = commit(running.copy, {"c.txt": "c\n"})
    assert tip(user, running.bring_back()) == made


def test_first_commit_of_a_new_repository_is_followed(tmp_path, session):
    (user := tmp_path / "user").mkdir()
    git(user, "init", "-qb", "trunk")
    running = session(user).sync()
    assert running.private.head() == ("", "trunk")
    assert commit(user, {"a.txt": "a\n"}) == tip(running.sync().copy, "trunk")


def test_sync_changes_nothing_after_a_mere_refresh(user, session):
    running = session(user).sync()
    files = [running.copy / ".git", *(running.copy / ".git").rglob("*")]
    before = [path.stat().st_ctime_ns for path in files]
    os.utime(user / "a.txt", (1, 1))
    git(user, "status")
    running.sync()
    assert [path.stat().st_ctime_ns for path in files] == before


def test_unrelated_changes_keep_the_agents_work(user, session):
    for name in ("taken", "moved", "idle", "gone"):
        git(user, "branch", name)
    running = session(user).sync()
    git(running.copy, "switch", "-q", "moved")
    made = commit(running.copy, {"c.txt": "c\n"})
    git(running.copy, "switch", "-q", "taken")
    git(running.copy, "rm", "-q", "a.txt")
    for name in ("heads/taken", "heads/moved", "heads/idle", "remotes/origin/main"):
        git(user, "update-ref", f"refs/{name}", "HEAD~")
    git(user, "branch", "-m", "gone", "gone/on")
    running.hidden = [".env"]
    running.sync()
    assert git(running.copy, "status", "-sb") == "## taken\nD  a.txt\n"
    expected = {"taken": tip(user), "moved": made, "gone/on": tip(user)}
    expected |= dict.fromkeys(["idle", "origin/main"], tip(user, "HEAD~"))
    assert {name: tip(running.copy, name) for name in expected} == expected
    assert git(running.copy, "check-ignore", ".env")


def test_the_users_staging_does_not_bury_the_agents_commit(user, session):
    running = session(user).sync()
    made = commit(running.copy, {"c.txt": "c\n"})
    git(user, "rm", "-q", "--cached", "a.txt")
    assert tip(running.sync().copy) == made
    assert not git(running.copy, "status", "--porcelain")


@pytest.mark.parametrize("mode", ["follow", "stay"])
def test_commits_come_back_after_the_user_has_pruned_their_base(user, session, mode):
    git(user, "branch", "side", git(user, "commit-tree", "-m", "Side", "HEAD^{tree}").strip())
    running = session(user).sync()
    git(running.copy, "hash-object", "-w", ".git/HEAD")
    base = tip(user)
    commit(user, {"a.txt": "amended\n"}, "--amend")
    git(user, "branch", "-D", "side")
    git(user, "reflog", "expire", "--expire=now", "--all")
    git(user, "gc", "-q", "--prune=now")
    assert not running.sync(mode).bring_back()
    git(running.copy, "reset", "-q", base)
    assert commit(running.copy, {"c.txt": "c\n"}) == tip(user, running.bring_back())
    git(user, "fsck", "--strict")


def test_agent_may_remove_or_replace_the_directory(user, session):
    running = session(user).sync()
    shutil.rmtree(running.copy / ".git")
    assert not running.bring_back()
    assert tip(running.sync().copy) == tip(user)
    shutil.rmtree(running.copy / ".git")
    git(running.copy, "init", "-q")
    made = commit(running.copy, {"c.txt": "c\n"})
    commit(user, {"a.txt": "three\n"})
    assert tip(running.sync().copy) == made
    assert tip(user, running.bring_back()) == made
    shutil.rmtree(running.copy)
    running.run("git-sync", running.repository, "follow")
    assert not running.copy.exists()


@pytest.mark.parametrize("flags", [(), ("-a",)])
def test_stand_ins_stay_out_of_commits(user, session, flags):
    commit(user, {"kept/.env": ""})
    running = session(user, [".env", "sub/.env", "sub/k[e]y é.pem"]).sync()
    for path in running.hidden:
        (running.copy / path).touch()
    (running.copy / "sub").rename(running.copy / "moved")
    git(running.copy, "add", "-f", ".env")
    commit(running.copy, {"own/.env": "A=1\n", "empty": ""}, *flags)
    held = ["a.txt", "empty", "kept/.env", "moved/b.txt", "own/.env"]
    assert git(running.copy, "ls-tree", "-r", "--name-only", "HEAD").split() == held
    assert running.bring_back() == "astra/s"


@pytest.mark.parametrize("folder", ["", "sub"])
@pytest.mark.parametrize("path", ["conf/.env", "conf/.ENV", "conf/.env/x", "conf"])
def test_a_commit_that_would_overwrite_a_hidden_file_stays_behind(user, session, folder, path):
    running = session(user / folder, ["conf/.env"]).sync()
    (running.copy / path).parent.mkdir(parents=True, exist_ok=True)
    (running.copy / path).write_text("text\n")
    git(running.copy, "add", "-f", path)
    git(running.copy, "commit", "-qm", "Forced")
    with pytest.raises(GitError, match=f"your conf/.env.*git rm --cached {path}"):
        running.bring_back()
    assert not git(user, "branch", "--list", "astra/*")
    git(running.copy, "rm", "-q", "--cached", path)
    git(running.copy, "commit", "-qm", "Mended")
    assert running.bring_back() == "astra/s"


def test_stashes_are_listed_and_their_files_read(user, session):
    commit(user, {".gitattributes": "*.txt eol=crlf\n"})
    running = session(user).sync()
    copy = running.copy
    assert running.run("git-stashes", copy) == b""
    git(copy, "mv", "sub/b.txt", "c.txt")
    git(copy, "stash")
    (copy / "a.txt").write_text("changed\n")
    (copy / "new\nline.txt").write_text("new\n")
    git(copy, "stash", "-u")
    git(copy, "gc", "-q")
    old, new = tip(copy, "stash@{1}"), tip(copy, "stash")
    fields = [old, "c.txt", "sub/b.txt", "", new, "a.txt", "new\nline.txt", ""]
    assert running.run("git-stashes", copy).decode().split("\0")[:-1] == fields
    assert running.run("git-blob", new, "a.txt") == b"changed\r\n"
    assert running.run("git-blob", f"{new}^3", "new\nline.txt") == b"new\r\n"
    for path in ("sub", "absent"):
        with pytest.raises(subprocess.CalledProcessError, match="exit status 1"):
            running.run("git-blob", new, path)


@pytest.mark.parametrize("options", [(), ("--ref-format=reftable",)])
def test_a_branch_that_a_worktree_has_checked_out_is_not_moved(tmp_path, session, options):
    user = make_repository(tmp_path / "user", *options)
    running = session(user).sync()
    for name in ("c.txt", "d.txt"):
        commit(running.copy, {name: "new\n"})
        assert running.bring_back() == "astra/s"
    git(user, "worktree", "add", "-q", tmp_path / "linked", "astra/s")
    commit(running.copy, {"e.txt": "new\n"})
    assert running.bring_back() == "astra/s-2"


@pytest.mark.parametrize("meanwhile", [":", "git switch -qc other"])
def test_a_subfolders_commits_do_not_take_back_the_users_later_one(user, session, meanwhile):
    sandbox = session(user / "sub").sync()
    sandbox("echo agent >new.txt; git add -A; git commit -qm Agent")
    shell(user, f"{meanwhile}; echo mine >sub/b.txt; git commit -qam Mine")
    assert git(user, "diff", "--name-only", f"HEAD...{sandbox.bring_back()}") == "sub/new.txt\n"
