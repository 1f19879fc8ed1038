"""What happens in a real sandbox while no action runs."""

import time

import pytest

from astra import api
from astra.cancel import Cancel
from astra.errors import StorageError
from astra.history.patches import PatchTaker
from astra.history.timeline import Timeline
from astra.sandbox.warden import Warden
from astra.scripted.server import act


def forked(astra, command):
    return astra.scripted(["fork", "last", "-t", "Look.", "-m", "scripted"], [act(command)]).seen(1)


def test_a_job_that_ends_by_itself_is_recorded_and_later_edits_are_the_users(astra):
    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("(until [ -e go ]; do sleep 0.05; done; rm go; touch built; echo kept >/tmp/a) &")
        sandbox.bench.recorder.wait(Cancel())
        astra.write({"go": ""})
        deadline = time.monotonic() + 30
        while not sandbox.bench.recorder.is_up_to_date and time.monotonic() < deadline:
            time.sleep(0.05)
        astra.write({"mine": "user"})
        time.sleep(0.05)  # File times are coarse.
    assert "kept" in forked(astra, "cat /tmp/a")
    [parent] = [session["id"] for session in astra.sessions()[1:]]
    assert astra("undo", parent, "--yes").code == 0
    assert [path.name for path in astra.workspace.iterdir()] == ["mine"]


def test_a_checkpoint_that_could_not_be_stored_is_taken_again(astra, monkeypatch):
    def full_disk(*_):
        raise StorageError("The disk is full.")

    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("true")
        sandbox.bench.recorder.wait(Cancel())
        with monkeypatch.context() as patch:
            patch.setattr(Timeline, "add", full_disk)
            sandbox.run("touch made; echo kept >/tmp/a")
            with pytest.raises(StorageError):
                sandbox.bench.recorder.wait(Cancel())
        assert sandbox.run("true").returncode == 0
    assert "made" in astra("diff", "last", "--step", 2, "--stat").out
    assert "kept" in forked(astra, "cat /tmp/a")


def test_a_restart_at_the_end_of_a_turn_is_recorded_before_the_sandbox_is_frozen(astra, monkeypatch):
    def slow_take(taker):
        time.sleep(1)
        order.append("checkpoint")
        return take(taker)

    order, take, frozen = [], PatchTaker.take, Warden.frozen
    with api.open_sandbox(astra.workspace, image=astra.image, service=["sleep 300"]) as sandbox:
        sandbox.run("true")
        sandbox.bench.recorder.wait(Cancel())
        astra.write({".env": "Needs a restart."})
        with monkeypatch.context() as patch:
            patch.setattr(PatchTaker, "take", slow_take)
            patch.setattr(Warden, "frozen", lambda warden: order.append("freeze") or frozen(warden))
            sandbox.bench.rest()
    assert order == ["checkpoint", "freeze"]
