"""Working on a copy: by choice, and because the engine cannot see the workspace."""

import os
import shutil

import pytest

from astra.frontends.evals.scripted_model import act
from tests.driver import git
from tests.engines import started
from tests.workbench.workspace.user import LINES, MORE, opened, save, texts, until


def test_copy_changes_nothing_until_it_is_applied(astra, image):
    astra.commit({"a.txt": LINES, "b.txt": "b\n", "gone.txt": ""})
    astra.write({".env": "private-text"})
    edit = "cat .env; sed -i 1s/0/agent/ a.txt; echo agent | tee b.txt >new.txt; rm gone.txt; git commit -qam Agent"
    run = astra.run(act(edit), flags=["--copy"], image=image)
    assert "private-text" not in run.all_seen
    assert git(astra.workspace, "status", "--porcelain") == "?? .env\n"
    assert "astra apply" in run.err
    astra.write({"a.txt": LINES + "user\n", "b.txt": "user\n"})
    applied = astra("apply", "last", "--yes")
    assert (applied.code, "b.txt  (clash" in applied.out) == (1, True)
    assert texts(astra.workspace) == {
        ".env": "private-text",
        "a.txt": LINES + "user\n",
        "b.txt": "user\n",
        "gone.txt": "",
    }
    astra.write({"b.txt": "b\n"})
    assert astra("apply", "last", "--yes").code == 0
    assert (astra.workspace / "a.txt").read_text() == f"agent{LINES[1:]}user\n"
    assert (astra.workspace / "b.txt").read_text() == "agent\n"
    assert sorted(os.listdir(astra.workspace)) == [".env", ".git", "a.txt", "b.txt", "new.txt"]


@pytest.mark.parametrize("other_content", [False, True])
def test_an_engine_that_cannot_see_the_workspace_gives_the_same_result(astra, tmp_path, other_content):
    astra.commit({"a.txt": "a\n", "d/old.txt": "old\n", "users.txt": "", ".vscode/tasks.json": "{}"})
    astra.write({".env": "private-text"})
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.txt").write_text("someone else's\n")
    blindfold = (
        {"show": dict.fromkeys([astra.workspace, astra.home], tmp_path / "other")}
        if other_content
        else {"hide": [astra.workspace, astra.home]}
    )

    def user_edits(_):
        astra.write({"users.txt": "user\n"})
        return act("cat users.txt; echo agent | tee .vscode/tasks.json >.envrc; echo kept >/tmp/t")

    if other_content:  # With nothing else to mount, only the look at the workspace can tell.
        os.system(f"rm -rf {astra.workspace}/.git {astra.workspace}/.env")
    with started(**blindfold) as second:
        second.copy_image(astra.image)
        astra.env["DOCKER_HOST"] = second.host
        edit = "cat a.txt .env; echo b >>a.txt; mv d e; ln -s a.txt link; chmod +x a.txt"
        edit += "; mkdir node_modules; touch node_modules/x"
        run = astra.run(act(edit), user_edits)
        assert run.code == 0
        assert "copied in and written back" in run.err
        assert "<output>\na\n" in run.seen(1)
        assert "private-text" not in run.all_seen
        assert "<output>\nuser\n" in run.seen(2)
        assert "Held back .envrc, .vscode/tasks.json" in run.err
        assert sorted(set(os.listdir(astra.workspace)) - {".git", ".env"}) == [
            ".vscode",
            "a.txt",
            "e",
            "link",
            "users.txt",
        ]
        files = [
            (astra.workspace / name).read_text() for name in ("link", "e/old.txt", "users.txt", ".vscode/tasks.json")
        ]
        assert files == ["a\nb\n", "old\n", "user\n", "{}"]
        assert os.access(astra.workspace / "a.txt", os.X_OK)
        assert second.api.images("astra-snapshot") == []  # Light changes come back from the checkpoints.
        assert "kept\nuser\nx\n" in astra.resume(act("cat /tmp/t users.txt; ls node_modules"), flags=MORE).seen(1)
        plan = astra.resume(act("touch x"), act("ls x"), flags=["-t", "Plan.", "--plan"])
        assert ("No such file" in plan.seen(2), (astra.workspace / "x").exists()) == (True, False)
        assert astra("undo", "last", "--yes").code == 0
        refused = astra.run(act("true"), flags=["--mount"])
        assert (refused.code, "Leave out --mount" in refused.err) == (2, True)
        assert (astra.workspace / "a.txt").read_text() == "a\n"


@pytest.mark.slow
def test_a_volume_follows_the_user_and_outlasts_a_restart(astra, monkeypatch):
    folder = astra.workspace
    astra.commit({"a": LINES, "d/gone": "", "shape": "", "page": ""})
    with started(hide=[folder, astra.home]) as second:
        second.copy_image(astra.image)
        monkeypatch.setenv("DOCKER_HOST", second.host)
        with opened(astra) as sandbox:
            sandbox("mkdir node_modules __pycache__; echo own | tee node_modules/m >__pycache__/c; sed -i 1d a")
            shutil.rmtree(folder / "d")
            (folder / "shape").unlink()
            save(astra, {"shape/f": "f\n", "shape/.env": "private-text"})
            assert sandbox("cat shape/f shape/.env; ls d") == "f\nls: d: No such file or directory\n"
            sandbox("mv shape moved")
            sandbox("(until grep -q two page; do sleep 0.02; done; cp page built) >/dev/null 2>&1 &")
            save(astra, {"page": "two\n"})
            until(lambda: (folder / "built").exists() and (folder / "built").read_text() == "two\n")
            for container in second.api.containers(quiet=True):
                second.api.kill(container["Id"])
            save(astra, {"page": "three\n"})
            assert sandbox("cat page node_modules/m __pycache__/c; echo after >>a") == "three\nown\nown\n"
            assert sandbox("cat page") == "three\n"
    expected = {"page": "three\n", "built": "two\n", "moved/f": "f\n", "shape/.env": "private-text"}
    assert texts(folder) == expected | {"a": f"{LINES[2:]}after\n"}
