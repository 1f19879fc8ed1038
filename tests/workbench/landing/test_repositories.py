"""Landing in repositories of each kind and state, and writing to them safely."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.workbench.landing.repository import name_from
from tests.workbench.landing.support import START

pytestmark = pytest.mark.thorough

REFTABLE = f"git init -qb main --ref-format=reftable; {START}"
WORKTREE = "git worktree add -q ../linked -b side"
PARTIAL = "git config uploadpack.allowFilter true; git clone -q --sparse --filter=blob:none file://$PWD ../partial"
DIVERGED = "git switch -qc topic; echo t >z; git commit -qam Topic; git switch -q main; echo m >z; git commit -qam Main"


@pytest.mark.parametrize(
    ("script", "folder"),
    [
        (REFTABLE, "."),
        (f"{START}; {WORKTREE}", "../linked"),
        (f"{REFTABLE}; {WORKTREE}", "../linked"),
        (f"git init -qb main --object-format=sha256; {START}", "."),
        (f"{START}; git update-index --split-index; git pack-refs --all", "."),
        (f"mkdir far; seq 3 >far/f; {START}; git sparse-checkout set --sparse-index near", "."),
        (f"mkdir far; seq 3 >far/f; {START}; {PARTIAL}", "../partial"),
        (f"mkdir sub; seq 3 >sub/a; {START}", "sub"),
        (f"{START}; git init -q ../o; git -C ../o -c protocol.file.allow=always submodule -q add $PWD s", "../o/s"),
    ],
    ids=[
        "reftable",
        "worktree",
        "reftable worktree",
        "sha256",
        "split index",
        "sparse",
        "partial",
        "subfolder",
        "in a submodule",
    ],
)
def test_each_kind_of_checkout(project, script, folder):
    project.start(script)
    main, project.folder = project.folder, (project.folder / folder).resolve()
    start = project.branch
    project.agent("echo agent >>a; echo new >b")
    project.land("-b", "team/fix")
    assert (project.branch, project.status, project.added("show")) == ("team/fix", [], ["agent", "new"])
    if folder.startswith(".."):
        assert project.git("-C", str(main), "branch", "--show-current") == "main\n"
    project.git("switch", "-")
    assert project.branch == start


def test_an_unborn_head_gets_a_first_commit(project):
    project.start("git init -qb main; echo mine >staged; git add staged")
    project.agent("echo new >b")
    assert "--base" not in project.land("-b", "main").out
    assert (project.git("ls-tree", "--name-only", "main"), project.status) == ("b\n", ["A  staged"])


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (":", "not in a git repository"),
        (f"{START}; {DIVERGED}; ! git merge topic", "git merge --abort"),
        (f"{START}; {DIVERGED}; ! git rebase topic", "git rebase --abort"),
        (f"{START}; git switch -qc t; echo t >z; git commit -qam T; git switch -q -; git merge --squash t", "squash"),
        (f"{REFTABLE}; {DIVERGED}; ! git cherry-pick topic; git add z", "git cherry-pick --abort"),
        (f"{START}; echo 1 >z; git stash; echo 2 >z; git commit -am Two; ! git stash pop", "z has an unresolved"),
        (f"{START}; touch .git/index.lock", "index.lock exists"),
        (f"{START}; mv .git/logs ../logs; ln -s ../../logs .git/logs", "is a link"),
    ],
)
def test_a_repository_that_is_not_ready_is_left_alone(project, script, reason):
    project.start(script)
    project.agent("echo new >b")
    assert reason in project.refusal("--yes")


def test_a_merge_that_the_agent_finished_is_taken_and_not_aborted(project):
    project.start(f"{START}; {DIVERGED}; ! git merge topic")
    project.agent("git rev-parse topic >$GIT_DIR/MERGE_HEAD; echo both >z; git commit -qam Merge; echo new >b")
    project.user(project.refusal("--yes").split("`")[1])
    assert "skip" not in project.land().out
    assert project.git("rev-parse", "main^2") == project.git("rev-parse", "topic")
    assert (project.git("show", "HEAD:z", "HEAD:b"), project.status) == ("both\nnew\n", [])


def test_branch_names(project):
    project.start(f"{START}; git branch fix-the-parser; git branch team/x")
    project.agent("echo new >b")
    assert "exists already" in project.refusal("-y", "-b", "main")
    for name in ("team", "main/x", "MAIN"):
        assert "leaves no room" in project.refusal("-y", "-b", name)
    for name in ("", "a b", "a..b", "-x", "+x", "HEAD", "@{-1}", "a//b", "x.lock"):
        assert "not a valid branch name" in project.refusal("-y", f"--branch={name}")
    project.land()
    assert project.branch == "fix-the-parser-2"


@given(st.text())
def test_any_title_gives_a_valid_and_free_name(title):
    first = name_from(title, set())
    assert name_from(title, {first}) != first
    assert subprocess.run(["git", "check-ref-format", "--branch", first], capture_output=True).returncode == 0


def test_nothing_that_the_repository_names_is_run(project, tmp_path):
    project.start(f"echo '* filter=x diff=x merge=x' >.gitattributes; echo 'b -filter' >>.gitattributes; {START}")
    project.agent("echo 1 >>a; echo new >b; git add -A; git commit -qm Change; echo more >>b")
    (trap := tmp_path / "trap").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    trap.chmod(0o755)
    for hook in ("pre-commit", "post-commit", "post-checkout", "reference-transaction", "post-index-change"):
        (project.folder / ".git/hooks" / hook).symlink_to(trap)
    for key in ("core.fsmonitor", "gpg.program", "filter.x.clean", "diff.x.textconv", "merge.x.driver", "core.pager"):
        project.git("config", key, str(trap))
    project.git("config", "commit.gpgsign", "true")
    done = project.astra("land", "--yes")
    assert (done.code, (tmp_path / "ran").exists()) == (0, False)
    assert "not signed" in done.out


KILLED = """
import os, sys
from astra.cli import app
from astra.workbench.landing import switch
replace = switch._replace
def dying(path, data):
    if sys.argv[1] == "before " + path.name:
        os._exit(9)
    replace(path, data)
    if sys.argv[1] == "after " + path.name:
        os._exit(9)
switch._replace = dying
app.run(["land", "last", "--yes"])
"""


@pytest.mark.parametrize("moment", ["before index", "after index", "after HEAD"])
def test_landing_again_finishes_what_a_kill_cut_off(project, tmp_path, moment):
    project.start()
    project.user("echo mine >>z; git add z")
    project.agent("echo agent >>a")
    env = os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-P", "-c", KILLED, moment], env=env).returncode == 9
    project.land()
    assert project.git("branch").split() == ["*", "fix-the-parser", "main"]
    assert (project.subjects(), project.status) == (["Fix the parser"], ["M  z"])
    assert list(project.folder.glob(".git/*.lock")) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act on another user's repository.")
@pytest.mark.parametrize("script", [START, REFTABLE], ids=["files", "reftable"])
def test_root_leaves_everything_to_the_owner(project, script):
    project.start(f"{script}; echo '*.bin filter=lfs' >.git/info/attributes; git lfs install --local; chown -R 1234 .")
    project.agent("echo agent >>a; echo data >m.bin")
    assert project.astra("land", "--yes", "-b", "team/fix").code == 0
    assert [path for path in project.folder.rglob("*") if path.lstat().st_uid != 1234] == []
