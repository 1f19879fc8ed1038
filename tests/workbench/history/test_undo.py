import os
import subprocess

import pytest

from astra.frontends.evals.scripted_model import act
from astra.workbench.home import Home
from astra.workbench.workspace import operations
from tests.driver import SUBMIT, git
from tests.workbench.history.test_between_actions import until

LINES = "".join(f"{n}\n" for n in range(20))


def snapshot(folder):
    def describe(path):
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return path.lstat().st_mode, content

    return {path.relative_to(folder): describe(path) for path in folder.rglob("*")}


@pytest.mark.slow
def test_undo_brings_back_everything_and_can_be_undone(astra):
    astra.commit({"a.txt": "a\n", ".gitignore": "ignored\n"})
    astra.write({"a.txt": "edited\n", "draft.txt": "untracked\n", "ignored": "x"})
    (astra.workspace / "empty").mkdir(mode=0o700)
    (astra.workspace / "link").symlink_to("nowhere")
    git(astra.workspace, "clone", "-q", ".", "nested")
    before = snapshot(astra.workspace)
    astra.run(act("rm -rf ./* .git; mkdir -p new/__pycache__; touch junk new/__pycache__/x"))
    after = snapshot(astra.workspace)
    refused = astra("undo", "last")
    assert (refused.code, snapshot(astra.workspace)) == (2, after)
    assert "delete  junk" in refused.out
    assert "--yes" in refused.err
    assert astra("undo", "last", "--yes").code == 0
    assert snapshot(astra.workspace) == before
    assert "junk" in astra("diff", "last", "--stat").out
    assert "the last undo" in astra("undo", "last", "--yes").out
    assert (astra.workspace / "junk").exists()
    assert not (astra.workspace / "a.txt").exists()


@pytest.mark.slow
def test_the_users_changes_are_kept_apart(astra):
    astra.write({"shared.txt": LINES, "clash.txt": "start\n"})

    def user_edits(_):
        until(lambda: "agent1" in (astra.workspace / "shared.txt").read_text())
        astra.write({"during.txt": "user\n", "shared.txt": (astra.workspace / "shared.txt").read_text() + "user\n"})
        return act("sed -i s/^9$/agent2/ *.txt")

    run = astra.run(act("sed -i 1s/0/agent1/ shared.txt; echo agent >clash.txt"), user_edits)
    assert astra.trajectory()["info"]["sandbox"]["changed_by_user"] == ["during.txt", "shared.txt"], run.err
    astra.write({"since.txt": "user\n", "clash.txt": "user\n"})
    assert "user" not in astra("diff", "last").out
    assert [line for line in astra("diff", "last", "--step", 2).out.split("\n") if line.startswith("+a")] == ["+agent2"]
    undone = astra("undo", "last", "--yes")
    assert (undone.code, "clash.txt  (clash" in undone.out) == (1, True)
    texts = {path.name: path.read_text() for path in astra.workspace.iterdir()}
    assert texts == {
        "shared.txt": LINES + "user\n",
        **dict.fromkeys(["clash.txt", "during.txt", "since.txt"], "user\n"),
    }
    assert "has undone your changes" in astra.resume(flags=["-t", "Again."]).seen(0)


def test_a_background_jobs_changes_are_the_agents(astra):
    def wait_for_it(_):
        astra.write({"go": ""})
        until((astra.workspace / "late").exists)
        return SUBMIT

    astra.run(act("(until [ -e go ]; do sleep 0.02; done; touch late; sleep 300) &"), wait_for_it)
    astra("undo", "last", "--yes")
    assert os.listdir(astra.workspace) == ["go"]


def test_an_action_that_a_crash_cut_off_is_told_apart_from_the_users_later_edits(astra):
    astra.write({"a.txt": "a\n", "shared.txt": LINES, "dropped.txt": ""})
    astra.kill_when("gone", act("rm a.txt; sed -i 1s/0/agent/ shared.txt; touch gone; sleep 300"))
    astra.write({"shared.txt": LINES + "user\n", "since.txt": "user\n"})
    (astra.workspace / "dropped.txt").unlink()
    diff = astra("diff", "last").out
    assert ("+agent" in diff, "user" in diff, "dropped" in diff) == (True, False, False)
    assert (astra.workspace / "shared.txt").read_text() == f"agent{LINES[1:]}user\n"
    assert astra("undo", "last", "--yes").code == 0
    texts = {path.name: path.read_text() for path in astra.workspace.iterdir()}
    assert texts == {"a.txt": "a\n", "shared.txt": LINES + "user\n", "since.txt": "user\n"}


def test_patch_applies_and_leaves_out_astras_own_files(astra, tmp_path):
    astra.commit({"a.txt": "a\n"})
    git(astra.workspace, "clone", "-q", ".", tmp_path / "clone")
    astra.run(
        act("printf '\\0\\377' >b.bin; echo b >>a.txt; sleep 300 &"),
        flags=["--patch", "out/p.patch", "-o", "out/run.json"],
    )
    astra("diff", "last", "--patch", tmp_path / "again.patch")
    assert (tmp_path / "again.patch").read_bytes() == (astra.workspace / "out/p.patch").read_bytes()
    subprocess.run(["git", "apply", tmp_path / "again.patch"], cwd=tmp_path / "clone", check=True)
    assert git(tmp_path / "clone", "status", "--porcelain") == " M a.txt\n?? b.bin\n"
    assert (tmp_path / "clone/b.bin").read_bytes() == b"\0\xff"


@pytest.mark.slow
def test_large_files_are_restored_too(astra):
    astra.write({"notes": "mine\n"})
    (astra.workspace / "data").mkdir()
    with (astra.workspace / "data/huge").open("wb") as file:
        file.truncate(140 << 20)
    astra.run(act("truncate -s 30M notes; mv data moved"))
    assert astra("undo", "last", "--yes").code == 0
    assert (astra.workspace / "notes").read_text() == "mine\n"
    assert (astra.workspace / "data/huge").stat().st_size == 140 << 20
    assert not (astra.workspace / "moved").exists()


@pytest.mark.slow
def test_a_file_that_is_exposed_later_is_recorded_from_then_on(astra):
    astra.write({".env": "mine\n"})
    astra.run(act("true"))
    astra.resume(act("echo agent >.env"), flags=["-t", "More.", "--expose", ".env"])
    assert astra("undo", "last", "--yes").code == 0
    assert astra("rewind", "last", "--step", 0, "--yes").code == 0
    assert (astra.workspace / ".env").read_text() == "mine\n"


def test_repositories_that_the_agent_made_are_undone(astra, image):
    astra.run(act("git init -q; git init -q new; git -C new commit -qm One --allow-empty"), image=image)
    assert astra("undo", "last", "--yes").code == 0
    assert os.listdir(astra.workspace) == []


@pytest.mark.slow
def test_a_workspace_that_is_gone_or_swapped_is_named(astra, tmp_path):
    astra.run(act("touch f"))
    (tmp_path / "other").mkdir()
    assert "Leave out -C" in astra.resume(flags=["-t", "More.", "-C", tmp_path / "other"]).err
    astra.workspace = astra.workspace.rename(tmp_path / "moved")
    assert "is gone" in astra("undo", "last", "--yes").err
    assert astra.resume(flags=["-t", "More.", "-C", "."]).code == astra("undo", "last", "--yes").code == 0
    assert os.listdir(astra.workspace) == []


def test_what_the_user_deletes_after_a_run_stays_deleted(astra):
    astra.write({"mine.txt": ""})
    astra.run(act("touch made"))
    (astra.workspace / "mine.txt").unlink()
    assert astra("undo", "last", "--yes").code == 0
    assert os.listdir(astra.workspace) == []


def test_taking_back_an_undo_revives_nothing_that_the_user_deleted(astra):
    def user_adds(_):
        until((astra.workspace / "new/made").exists)
        astra.write({"new/mine": "user\n"})
        return act("true")

    astra.run(act("mkdir new; touch new/made"), user_adds)
    (astra.workspace / "new/mine").unlink()
    astra.write({"since": "user\n"})
    assert astra("undo", "last", "--yes").code == 0
    assert os.listdir(astra.workspace) == ["since"]
    assert astra("undo", "last", "--yes").code == 0
    assert sorted(map(str, snapshot(astra.workspace))) == ["new", "new/made", "since"]


def test_undo_keeps_what_the_user_has_since_installed_in_the_agents_folder(astra):
    astra.run(act("mkdir pkg; echo {} >pkg/package.json"))
    astra.write({"pkg/node_modules/mine/index.js": "user\n"})
    assert astra("undo", "last", "--yes").code == 0
    assert os.listdir(astra.workspace / "pkg") == ["node_modules"]
    assert (astra.workspace / "pkg/node_modules/mine/index.js").read_text() == "user\n"


@pytest.mark.slow
def test_taking_back_an_undo_restores_the_agents_repository(astra, image):
    astra.run(act("git init -q sub; git -C sub commit -qm One --allow-empty"), image=image)
    astra.resume(flags=["-t", "More."])
    assert [astra("undo", "last", "--yes").code for _ in range(2)] == [0, 0]
    assert git(astra.workspace / "sub", "log", "--format=%s") == "One\n"


def test_a_save_between_the_plan_and_the_write_is_merged(astra):
    astra.write({"shared.txt": LINES})
    astra.run(act("sed -i 1s/0/agent/ shared.txt"))
    with Home() as home, home.at_rest(home.sessions.load("last"), lambda _: None) as workspace:
        planned = operations.undo(workspace)
        astra.write({"shared.txt": f"agent{LINES[1:]}user\n"})
        assert planned.carry_out() == []
    assert (astra.workspace / "shared.txt").read_text() == LINES + "user\n"
    assert "the last undo" in astra("undo", "last", "--yes").out
    assert (astra.workspace / "shared.txt").read_text() == f"agent{LINES[1:]}user\n"
