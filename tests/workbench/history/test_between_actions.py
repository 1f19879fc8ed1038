"""What happens while no action runs, and which step a change is filed under."""

import time

import pytest

from astra import api
from astra.cancel import Cancel
from astra.errors import StorageError
from astra.frontends.evals.scripted_model import act
from astra.workbench.history.timeline import Timeline


def forked(astra, command):
    return astra.scripted(["fork", "last", "-t", "Look.", "-m", "scripted"], [act(command)]).seen(1)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
def test_a_job_that_ends_by_itself_is_recorded_and_later_edits_are_the_users(astra):
    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("(until [ -e go ]; do sleep 0.05; done; echo kept >/tmp/a; touch built) &")
        astra.write({"go": ""})
        until((astra.workspace / "built").exists)
        astra.write({"mine": "user"})
    assert "kept" in forked(astra, "cat /tmp/a")
    [parent] = [session["id"] for session in astra.sessions()[1:]]
    assert astra("undo", parent, "--yes").code == 0
    assert sorted(path.name for path in astra.workspace.iterdir()) == ["go", "mine"]


def test_a_checkpoint_that_could_not_be_stored_is_taken_again(astra, monkeypatch):
    def full_disk(*_):
        raise StorageError("The disk is full.")

    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("true")
        with monkeypatch.context() as patch:
            patch.setattr(Timeline, "advance", full_disk)
            with pytest.raises(StorageError):
                sandbox.run("touch made; echo kept >/tmp/a")
        assert sandbox.run("true").returncode == 0
    assert "made" in astra("diff", "last", "--step", 2, "--stat").out
    assert "kept" in forked(astra, "cat /tmp/a")


def test_each_change_is_filed_under_its_step_whatever_is_held_hidden_or_restarted(fake_containers, folder):
    (folder / "deep").mkdir()
    (folder / "deep/.env").write_text("secret")
    with api.open_sandbox(folder) as sandbox:
        sandbox.run("echo planted >.mcp.json; echo made >deep/.env.made; echo edited >a.py")
        (folder / ".env").write_text("secret")
        (folder / "mise.toml").write_text("mine")
        sandbox.run("true")
        sandbox.workbench.restart("the test asked for it")
        sandbox.run("echo later >b.py")
        timeline, checkpoints = sandbox.workbench.timeline, sandbox.workbench.checkpoints(Cancel())
        steps = [timeline.changes(saved for saved in checkpoints if saved.step == step) for step in range(4)]
    paths = [[change.path for change in changes] for changes in steps]
    assert paths == [[], [".mcp.json", "a.py", "deep/.env.made"], [], ["b.py"]]
    assert not (folder / ".mcp.json").exists()
    assert (folder / "mise.toml").read_text() == "mine"
