"""The agent has a whole git of its own, and the host's stays untouched."""

import os

import pytest

from astra.scripted.server import act
from tests.driver import git

COMMIT = act("echo b >>a.txt && git commit -qam Agent && git log --format=%s && git status --porcelain && echo ok")


@pytest.fixture
def astra(astra, image):
    astra.image = image
    return astra


@pytest.fixture
def origin(tmp_path):
    folder = tmp_path / "origin"
    (folder / "sub").mkdir(parents=True)
    git(folder, "init", "-qb", "main")
    for subject in ("One", "Two"):
        for name in ("a.txt", "sub/a.txt", "outside.txt"):
            (folder / name).write_text(f"{subject} {name}\n")
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", subject)
    return folder


def branch(astra):
    return f"astra/{astra.sessions()[0]['id']}"


def test_commit_stash_and_bisect_work_and_only_a_branch_comes_back(astra, origin):
    git(origin, "clone", "-q", ".", astra.workspace)
    git(astra.workspace, "config", "http.extraheader", "Authorization: private-token")
    if os.getuid() == 0:
        os.system(f"chown -R 4321:4321 {astra.workspace}")
    before = {name: (astra.workspace / ".git" / name).read_bytes() for name in ("config", "HEAD", "index")}
    run = astra.run(
        COMMIT,
        act(
            "echo c >a.txt; git stash -q; git bisect start HEAD HEAD~2 && git bisect reset && git stash pop && echo ok"
        ),
        act(
            "grep -r private-token /workspace/.git /.astra; git config core.pager planted; touch /.astra/git/*/objects"
        ),
    )
    assert "Agent\nTwo\nOne\nok" in run.seen(1)
    assert "\nok" in run.seen(2)
    assert "Read-only file system" in run.seen(3)
    assert "Authorization" not in run.seen(3)
    assert {name: (astra.workspace / ".git" / name).read_bytes() for name in before} == before
    assert git(astra.workspace, "log", "--format=%s", branch(astra)).split() == ["Agent", "Two", "One"]
    assert {path.lstat().st_uid for path in astra.workspace.rglob("*")} == {astra.workspace.stat().st_uid}
    git(astra.workspace, "fsck", "--strict")


@pytest.mark.parametrize("kind", ["shallow", "worktree", "submodule"])
def test_other_checkouts(astra, origin, tmp_path, kind):
    if kind == "shallow":
        git(origin, "clone", "-q", "--depth=1", f"file://{origin}", astra.workspace)
    elif kind == "worktree":
        git(origin, "worktree", "add", "-q", astra.workspace)
    else:
        astra.commit({"top.txt": ""})
        git(astra.workspace, "-c", "protocol.file.allow=always", "submodule", "add", "-q", origin, "lib")
        git(astra.workspace, "commit", "-qm", "Add")
        run = astra.run(act("git status --porcelain; git -C lib log --format=%s; git submodule status"))
        assert f"<output>\nTwo\nOne\n {git(origin, 'rev-parse', 'HEAD').strip()} lib" in run.seen(1)
        astra.workspace /= "lib"
    assert f"Agent\nTwo\n{'' if kind == 'shallow' else 'One' + chr(10)}ok" in astra.run(COMMIT).seen(1)
    assert git(astra.workspace, "log", "-1", "--format=%s", branch(astra)) == "Agent\n"


def test_subfolder_sees_nothing_of_its_parent(astra, origin):
    astra.workspace, blob = origin / "sub", git(origin, "rev-parse", "HEAD:outside.txt").strip()
    run = astra.run(COMMIT, act(f"git cat-file -p {blob}"))
    assert "Agent\nStart\nok" in run.seen(1)
    assert "outside.txt" not in run.seen(2)
    assert git(origin, "diff", "--name-only", "main", branch(astra)) == "sub/a.txt\n"
    assert git(origin, "status", "--porcelain") == " M sub/a.txt\n"
    assert os.listdir(astra.workspace) == ["a.txt"]


@pytest.mark.parametrize("trick", ["gitfile", "alternates", "objects", "link"])
def test_workspace_cannot_get_another_repository_mounted(astra, origin, trick):
    dot_git = astra.workspace / ".git"
    if trick == "gitfile":
        dot_git.write_text(f"gitdir: {origin}/.git\n")
    elif trick == "link":
        dot_git.symlink_to(origin / ".git")
    else:
        git(origin, "clone", "-q", "--shared", "--no-checkout", ".", astra.workspace)
    if trick == "objects":
        (dot_git / "objects").rename(dot_git / "old")
        (dot_git / "objects").symlink_to(origin / ".git/objects")
    blob = git(origin, "rev-parse", "HEAD:outside.txt").strip()
    run = astra.run(act(f"git cat-file -p {blob}; grep -c {origin} /proc/self/mountinfo"))
    assert "outside.txt" not in run.seen(1)
    assert run.seen(1).endswith("\n0\n</output>")


def test_resume_keeps_the_agents_git_and_follows_the_users(astra):
    astra.commit({"a.txt": "a\n"})
    astra.run(COMMIT, act("echo s >a.txt; git stash -q"))
    git(astra.workspace, "tag", "new-tag")
    look = act("git log --format=%s; git tag; git stash list | wc -l")
    assert "Agent\nStart\nnew-tag\n1\n" in astra.resume(look, flags=["-t", "More."]).seen(1)
    git(astra.workspace, "commit", "-qam", "User")
    assert "User\nStart\nnew-tag\n1\n" in astra.resume(look, COMMIT, flags=["-t", "More."]).seen(1)
    assert git(astra.workspace, "log", "--format=%s", branch(astra)).split() == ["Agent", "Start"]
    assert git(astra.workspace, "log", "--format=%s", f"{branch(astra)}-2").split() == ["Agent", "User", "Start"]


def test_the_repositorys_config_and_hooks_never_run_on_the_host(astra, tmp_path):
    astra.commit({"a.txt": "a\n", ".gitattributes": "* filter=x diff=x\n", ".env": ""})
    nested, canary = astra.workspace / "nested", f"touch {tmp_path}/ran; cat"
    git(astra.workspace, "clone", "-q", ".", nested)
    for repository in (astra.workspace, nested):
        for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external"):
            git(repository, "config", key, canary)
        (repository / ".git/hooks/reference-transaction").write_text(f"#!/bin/sh\n{canary}\n")
        (repository / ".git/hooks/reference-transaction").chmod(0o755)
    assert "Commits" in astra.run(COMMIT, act("cd nested; echo n >a.txt; git commit -qam N")).err
    assert "+b" in astra("diff", "last").out
    assert astra("undo", "last", "--yes").code == 0
    assert not (tmp_path / "ran").exists()


def test_new_repository_keeps_its_history_but_nothing_that_runs(astra):
    plant = "git config core.fsmonitor planted && echo planted >.git/hooks/pre-commit && echo x >.git/commondir"
    astra.run(
        act(
            f"git init -q new && cd new && git commit -qm Kept --allow-empty && git clone -q --bare . ../any && {plant}"
        )
    )
    assert git(astra.workspace / "new", "log", "--format=%s") == "Kept\n"
    assert "planted" not in (astra.workspace / "new/.git/config").read_text()
    assert not any((astra.workspace / path).exists() for path in ("new/.git/hooks", "new/.git/commondir", "any/hooks"))


def test_commits_survive_a_crash_and_the_users_next_commit(astra):
    astra.commit({"a.txt": "a\n"})
    astra.run(COMMIT, lambda _: astra.process.kill() or "")
    git(astra.workspace, "commit", "-qam", "User")
    astra.resume()
    assert git(astra.workspace, "log", "--format=%s", branch(astra)).split() == ["Agent", "Start"]


def test_a_copy_does_not_follow_the_users_commits(astra):
    astra.commit({"a.txt": "a\n"})
    astra.run(act("true"), flags=["--copy"])
    astra.commit({"b.txt": "b\n"})
    assert "<output>\nclean" in astra.resume(act("git status --porcelain; echo clean"), flags=["-t", "More."]).seen(1)
