"""The agent has a whole git of its own, and the host's stays untouched."""

import json
import os
import shlex
from pathlib import Path

import pytest

from astra.agent.approval import policy
from astra.frontends.evals.scripted_model import act
from tests.driver import git
from tests.engines import started
from tests.workbench.git.conftest import person  # noqa: F401
from tests.workbench.git.sessions import shell
from tests.workbench.workspace.user import LINES, MORE, SECRET, after, opened, texts, until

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


CHECKOUTS = {
    "plain": "git clone -q {origin} .",
    "shallow": "git clone -q --depth=1 file://{origin} .",
    "partial and sparse": "git clone -q --filter=blob:none --no-checkout file://{origin} .;"
    "git sparse-checkout set --no-cone /a.txt /new; git checkout -q",
    "reftable": "git clone -q --ref-format=reftable {origin} .",
    "linked reftable": "git clone -q --ref-format=reftable {origin} ../main; git -C ../main worktree add -q $PWD",
    "linked": "git -C {origin} worktree add -q $PWD",
    "repacked shared": "git clone -q --shared {origin} .; git repack -qa",
}
WORK = (
    "git status -s; git switch -qc side; printf 'b\\r\\n' >>a.txt; touch a.private; git add -A; git commit -qm Side;"
    "git switch -q -; echo new >new; git stash -qu; git stash pop >&2; git add -A; git commit -qm New;"
    "git merge -q --no-ff -m Merge side; git status -s"
)


@pytest.mark.parametrize("kind", CHECKOUTS)
def test_commits_are_those_of_a_plain_clone(astra, origin, tmp_path, kind):
    shell(origin, "git config uploadpack.allowFilter true; git config --global core.autocrlf input")
    shell(origin, "mkdir -p ~/.config/git; echo '*.private' >~/.config/git/ignore; git clone -q . ../plain")
    shell(astra.workspace, CHECKOUTS[kind].format(origin=origin))
    with opened(astra) as sandbox:
        assert sandbox(f"set -e; exec 2>/dev/null; {WORK}; git branch --show-current") == git(
            astra.workspace, "branch", "--show-current"
        )
    assert ("is a partial clone" in sandbox.notices) == ("partial" in kind)
    shell(tmp_path / "plain", WORK)
    start, log = git(origin, "rev-parse", "HEAD").strip(), ("log", "--graph", "--boundary", "--format=%T %ae %s")
    assert git(astra.workspace, *log, f"{start}..astra/{sandbox.id}") == git(tmp_path / "plain", *log, f"{start}..")
    git(astra.workspace, "fsck", "--strict")


def test_a_shared_clone_says_what_is_missing(astra, origin):
    git(origin, "clone", "-q", "--shared", ".", astra.workspace)
    with opened(astra) as sandbox:
        sandbox("true")
    assert "lacks the git history" in sandbox.notices
    assert "`git repack -a` copies them in" in sandbox.notices


@pytest.mark.parametrize("flags", [[], ["--mount"]])
def test_lfs_works_in_an_image_without_it(astra, flags):
    shell(astra.workspace, "git init -qb main; git lfs install; git lfs track '*.bin'")
    astra.commit({"m.bin": "real\n"})
    check = f"sh -c {shlex.quote(Path(policy.__file__).with_name('check-programs.sh').read_text())} - git"
    run = astra.run(
        act("! command -v git-lfs && touch m.bin && git status -s && rm m.bin && git checkout -q . && cat m.bin"),
        act("seq 50000 >m.bin; git commit -qam New"),
        act(f"{check}; git config filter.lfs.clean planted; {check}"),
        flags=flags,
    )
    assert "<output>\nreal\n</output>" in run.seen(1)
    assert "<output>\nstandard\n</output>" in run.seen(3)
    assert shell(astra.workspace, f"git cat-file --filters {branch(astra)}:m.bin | tail -1") == "50000\n"
    assert git(astra.workspace, "show", f"{branch(astra)}:m.bin").startswith("version https://git-lfs")


def test_a_merge_that_the_user_begins_mid_session_ends_as_a_merge(astra):
    astra.commit({"a.txt": "a\n"})
    shell(astra.workspace, "git switch -qc topic; echo t >a.txt; git commit -qam T; git switch -q main")
    astra.commit({"a.txt": "m\n"})
    finish = after(lambda: shell(astra.workspace, "! git merge topic"), "echo both >a.txt; git commit -qam Merge")
    assert "The user has begun a merge." in astra.run(act("true"), finish).seen(2)
    assert git(astra.workspace, "rev-parse", f"{branch(astra)}^@") == git(astra.workspace, "rev-parse", "main", "topic")


@pytest.mark.slow  # It copies the whole default image to a second engine.
def test_a_merge_and_lfs_follow_the_user_into_a_volume(astra, monkeypatch):
    shell(astra.workspace, "git init -qb main; git lfs install; git lfs track '*.bin'")
    astra.commit({"m.bin": "real\n"})
    shell(astra.workspace, "git switch -qc topic; echo topic >m.bin; git commit -qam T; git switch -q main")
    shell(astra.workspace, "git merge -q --no-ff --no-commit topic")
    look = "git rev-parse -q --verify MERGE_HEAD | wc -l; rm m.bin; git checkout -q .; cat m.bin"
    with started(hide=[astra.workspace, astra.home]) as second:
        second.copy_image(astra.image)
        monkeypatch.setenv("DOCKER_HOST", second.host)
        with opened(astra) as sandbox:
            assert sandbox(look) == "1\ntopic\n"
            shell(astra.workspace, "git reset -q --hard")
            assert sandbox(look) == "0\nreal\n"


def test_stashed_edits_to_filtered_files_come_back_in_their_working_form(astra):
    shell(astra.workspace, "git init -qb main; git lfs install; git lfs track '*.bin'; git-crypt init")
    shell(astra.workspace, "echo '*.enc filter=git-crypt' >>.gitattributes")
    astra.commit(dict.fromkeys(["m.bin", "a.enc", "b.enc"], "committed\n"))
    astra.write(dict.fromkeys(["m.bin", "a.enc"], "mine\n"))
    with opened(astra) as sandbox:
        astra.write({"b.enc": "mine\n"})
        assert sandbox("git stash -q; cat m.bin") == "committed\n"
    assert {(astra.workspace / name).read_text() for name in ("m.bin", "a.enc", "b.enc")} == {"mine\n"}


def test_history_survives_the_users_amend_and_prune(astra):
    astra.commit({"a.txt": "a\n"})
    start = git(astra.workspace, "rev-parse", "HEAD").strip()
    with opened(astra) as sandbox:
        sandbox("git switch -qc work; echo b >a.txt; git commit -qam Agent")
        shell(
            astra.workspace,
            "git commit -qam Amended --amend; git reflog expire --expire=now --all; git gc -q --prune=now",
        )
        assert (
            sandbox(f"git fsck 2>&1; git log --format=%s work main -- | sort; git show {start}:a.txt")
            == "Agent\nAmended\nStart\na\n"
        )
    assert git(astra.workspace, "log", "--format=%s", f"astra/{sandbox.id}").split() == ["Agent", "Start"]
    git(astra.workspace, "fsck", "--strict")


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


@pytest.mark.slow
def test_resume_keeps_the_agents_git_and_follows_the_users(astra):
    astra.commit({"a.txt": "a\n"})
    astra.run(COMMIT, act("echo s >a.txt; git stash -q"))
    git(astra.workspace, "tag", "new-tag")
    look = act("git log --format=%s; git tag; git stash list | wc -l")
    assert "Agent\nStart\nnew-tag\n1\n" in astra.resume(look, flags=MORE).seen(1)
    git(astra.workspace, "commit", "-qam", "User")
    assert "User\nStart\nnew-tag\n1\n" in astra.resume(look, COMMIT, flags=MORE).seen(1)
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


@pytest.mark.slow
def test_commits_survive_a_crash_and_the_users_next_commit(astra):
    astra.commit({"a.txt": "a\n"})

    def crash(_):
        until(lambda: (astra.workspace / "a.txt").read_text() == "a\nb\n")
        astra.process.kill()
        return ""

    astra.run(COMMIT, crash)
    git(astra.workspace, "commit", "-qam", "User")
    astra.resume()
    assert git(astra.workspace, "log", "--format=%s", branch(astra)).split() == ["Agent", "Start"]


@pytest.mark.parametrize("flags", [[], ["--copy"], ["--mount"]])
def test_head_and_index_follow_the_user_before_the_next_action(astra, flags):
    astra.commit({"a.txt": "a\n"})

    def switches():
        git(astra.workspace, "switch", "-qc", "topic", "HEAD~")
        astra.write({"staged": ""})
        git(astra.workspace, "add", "staged")

    look = "git log --format=%s | wc -l; git status -sb; ls"
    commits = after(lambda: astra.commit({"b.txt": "b\n"}), look)
    run = astra.run(act("true"), commits, after(switches, look), flags=flags)
    assert "<output>\n2\n## main\na.txt\nb.txt\n</output>" in run.seen(2)
    assert "<output>\n1\n## topic\nA  staged\na.txt\nstaged\n</output>" in run.seen(3)
    assert all("The user has committed, pulled or switched branch" in run.seen(step) for step in (2, 3))
    assert git(astra.workspace, "branch", "--list", "astra/*") == ""


def test_what_only_the_users_stashes_and_reflogs_reach_is_unreadable(astra):
    astra.commit({"a.txt": "a\n"})
    astra.commit({"dropped": SECRET})
    git(astra.workspace, "reset", "-q", "--hard", "HEAD~")
    astra.write({".env": f"{SECRET} too"})
    git(astra.workspace, "stash", "-qu")
    git(astra.workspace, "gc", "-q")
    with opened(astra) as sandbox:
        astra.write({"a.txt": f"{SECRET} later"})
        git(astra.workspace, "stash", "-q")
        found = sandbox("git stash list; git reflog --all; git cat-file --batch-all-objects --batch | tr -d '\\0'")
    assert "Start" in found
    assert SECRET not in found


@pytest.mark.parametrize("flags", [[], ["--mount"]])
def test_the_users_stashed_work_comes_back_at_the_end_of_the_turn(astra, flags):
    astra.commit({"a.txt": LINES, ".vscode/settings.json": "{}", "b.txt": "b\n"})
    users = {"a.txt": LINES + "user\n", ".vscode/settings.json": "mine", "untracked": "u\n"}
    astra.write(users)
    run = astra.run(act("echo dropped >b.txt"), act("git stash -qu"), act("sed -i 1s/0/agent/ a.txt"), flags=flags)
    assert "<returncode>0" in run.seen(2)
    assert (run.code, "was in a git stash" in run.err) == (0, True)
    assert texts(astra.workspace) == users | {"a.txt": f"agent{LINES[1:]}user\n", "b.txt": "b\n"}
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == users | {"b.txt": "b\n"}


def test_stashed_work_comes_back_after_a_stash_was_popped_and_made_again(astra):
    astra.commit({"a.txt": LINES})
    astra.write({"a.txt": LINES + "user\n"})
    with opened(astra) as sandbox:
        for script in ("git stash", "git stash pop", "sed -i 1s/0/agent/ a.txt", "git stash"):
            sandbox(script)
    assert texts(astra.workspace) == {"a.txt": LINES + "user\n"}


def test_putting_back_stashed_work_keeps_what_the_agent_committed(astra):
    astra.commit(dict.fromkeys(["clean", "dirty", "reworked", "deleted"], LINES))
    astra.write({"dirty": LINES + "user\n", "reworked": LINES + "user\n", "new/deep/f": "u\n"})
    (astra.workspace / "deleted").unlink()
    with opened(astra) as sandbox:
        sandbox("git checkout -q dirty; sed -i 1s/0/agent/ clean dirty; sed -i s/user/better/ reworked")
        sandbox("git commit -qm Agent clean dirty reworked; echo user >>dirty; sed -i 9d clean reworked; git stash -u")
    edited = f"agent{LINES[1:]}"
    expected = {"clean": edited, "dirty": edited + "user\n", "reworked": LINES + "better\n", "new/deep/f": "u\n"}
    assert texts(astra.workspace) == expected


def test_a_repository_made_at_the_top_goes_on_after_a_resume_and_goes_with_undo(astra):
    astra.write({"a.txt": "a\n", ".env": SECRET})
    astra.run(act("git init -qb main && git add a.txt && git commit -qm One"))
    assert git(astra.workspace, "log", "--format=%s") == "One\n"
    assert "Agent\nOne\nok" in astra.resume(COMMIT, flags=MORE).seen(1)
    assert git(astra.workspace, "log", "--format=%s", branch(astra)).split() == ["Agent", "One"]
    assert SECRET not in git(astra.workspace, "log", "--all", "-p")


def test_a_new_repository_that_tracks_a_stand_in_stays_and_an_unused_one_goes_with_undo(astra):
    astra.write({"app/.env": SECRET, "lib/a": "a"})
    with opened(astra) as sandbox:
        sandbox("for d in app lib; do (cd $d; git init -q; git add -Af; git commit -qm One); done")
    assert "app/.git stays in the session" in sandbox.notices
    assert [path.parent.name for path in astra.workspace.glob("*/.git")] == ["lib"]
    assert astra("undo", "last", "--yes").code == 0
    assert list(astra.workspace.glob("*/.git")) == []


@pytest.mark.slow
def test_the_index_of_a_new_repository_vouches_for_no_secret(astra):
    astra.write({"a.txt": "a\n"})
    plant = "touch .env notes.json; git add -Af; git commit -qm One; rm notes.json"
    astra.run(act(f"git init -qb main; {plant}"))
    assert git(astra.workspace, "ls-files") == "a.txt\n"
    astra.write({".env": SECRET})
    assert SECRET not in astra.run(act("cat .env")).seen(1)


def test_a_new_repository_does_not_cover_files_that_the_user_tracks(astra):
    astra.commit({"lib/a": "a\n"})
    with opened(astra) as sandbox:
        sandbox("cd lib; git init -q; git add -A; git commit -qm One")
    assert "lib/.git stays in the session: your own repository tracks files there" in sandbox.notices
    assert not (astra.workspace / "lib/.git").exists()


@pytest.mark.slow
def test_a_branch_that_came_out_before_a_kill_is_reported_after_the_resume(astra):
    astra.commit({"a.txt": "a\n"})

    def user_commits(_):
        astra.commit({"b.txt": "b\n"})  # The agent's commits are brought out before the sandbox follows this one.
        return act("touch begun; sleep 300")

    astra.kill_when("begun", act("git commit -qm Agent --allow-empty"), user_commits)
    branch = f"astra/{astra.sessions()[0]['id']}"
    assert git(astra.workspace, "log", "-1", "--format=%s", branch) == "Agent\n"
    assert astra.resume(flags=["-o", "run.json"]).code == 0
    assert json.loads((astra.workspace / "run.json").read_text())["info"]["sandbox"]["branches"] == [branch]


@pytest.mark.parametrize("in_repository", [False, True])
def test_a_new_repository_commits_as_the_user(astra, in_repository):
    if in_repository:
        astra.commit({"a.txt": "a\n"})
    astra.run(act("git init -q new && git -C new commit -qm One --allow-empty"))
    assert git(astra.workspace / "new", "log", "--format=%an %ce") == "Global global@example.org\n"


def test_a_filtered_file_that_the_user_lacks_stays_in_the_sandbox(astra):
    shell(astra.workspace, "git init -qb main; git-crypt init; echo '*.enc filter=git-crypt' >.gitattributes")
    astra.commit({"a.txt": "a\n"})
    shell(astra.workspace, "git switch -qc other; echo 1 | tee o.enc >o.txt; git add .; git commit -qm O; git switch -")
    with opened(astra) as sandbox:
        assert "only the user can run" in sandbox("git switch -q other; git status -s; cat o.enc")
        assert not (astra.workspace / "o.enc").exists()
        shell(astra.workspace, "git switch -qf other")
        assert sandbox("git status -s; cat o.enc") == "1\n"


def test_the_model_hears_that_a_sparse_checkout_has_moved_its_head(astra):
    astra.commit({"a.txt": "a\n", "near/b": "b\n", "far/c": "c\n"})
    narrow = after(lambda: git(astra.workspace, "sparse-checkout", "set", "near"), "true")
    seen = astra.run(COMMIT, narrow).seen(2)
    assert "changed their sparse checkout" in seen
    assert "HEAD and the index are the user's again" in seen
