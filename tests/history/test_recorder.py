"""Which step a change is filed under, and whether it is the agent's."""

import os
import threading
import time
from contextlib import closing
from queue import SimpleQueue

import pytest

from astra.cancel import Cancel
from astra.history import recorder
from astra.workbench.home import Home
from tests.trees.folders import write


@pytest.fixture
def ground(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_PULSE", 0.01)
    with closing(Home()) as home:
        ground = home.ground(home.sessions.new(str(tmp_path)), lambda _: None)
        ground.shield.mounts()
        with closing(ground.recorder):
            ground.recorder.start()
            ground.recorder.wait(Cancel())
            yield ground
        ground.shield.leave()


def take_a_step(ground, files, lull=0):
    ground.session.info.n_steps += 1
    ground.recorder.before("edit", Cancel())
    write(ground.root, files)
    ground.recorder.clock_off()
    time.sleep(lull)
    ground.recorder.after(ground.session.info.n_steps, lambda: False, lambda: None)
    ground.recorder.wait(Cancel())


def changed(ground, step):
    timeline = ground.timeline
    return [change.path for change in timeline.changes(saved for saved in timeline.checkpoints if saved.step == step)]


def test_an_idle_look_leaves_an_actions_changes_to_its_step(ground):
    take_a_step(ground, {"a.py": "edited"}, lull=1.5)
    assert (changed(ground, 0), changed(ground, 1)) == ([], ["a.py"])


def test_holding_a_file_back_during_an_idle_look_is_not_the_users_doing(ground, monkeypatch):
    def slow_record(*args):
        recording = record(*args)
        has_looked.set()
        time.sleep(0.5)
        return recording

    take_a_step(ground, {".mcp.json": "planted"})
    assert changed(ground, 1) == [".mcp.json"]
    record, has_looked = ground.timeline.record, threading.Event()
    monkeypatch.setattr(ground.timeline, "record", slow_record)
    assert has_looked.wait(60)
    ground.sweep()
    assert (changed(ground, 1), ground.recorder.users) == ([], set())


def test_a_secret_that_is_hidden_mid_step_is_not_the_agents_deletion(ground):
    write(ground.root, {"deep/.env": "secret", "deep/replaced": "text"})
    time.sleep(0.05)
    ground.recorder.catch_up()
    ground.recorder.before("edit", Cancel())
    (ground.root / "deep/replaced").unlink()
    os.mkfifo(ground.root / "deep/replaced")  # That is hidden too, but the agent did remove a file.
    take_a_step(ground, {".env": "Has astra look for secrets again."})
    assert changed(ground, 1) == ["deep/replaced"]


def test_what_the_agent_made_stays_in_the_diff_once_it_is_hidden(ground):
    take_a_step(ground, {"deep/.env": "made"})
    time.sleep(0.05)
    take_a_step(ground, {".env": "Has astra look for secrets again."})
    assert (changed(ground, 1), changed(ground, 2)) == (["deep", "deep/.env"], [])


def test_holding_a_file_back_does_not_end_a_running_jobs_shift(ground):
    ground.recorder.before("serve &", Cancel())
    write(ground.root, {".mcp.json": "planted"})
    ground.recorder.after(0, lambda: True, lambda: None)
    ground.recorder.wait(Cancel())
    ground.sweep()
    time.sleep(0.05)
    write(ground.root, {"job.log": "", ".mcp.json": "planted again"})
    ground.shield.mounts()
    assert (changed(ground, 0), os.path.exists(ground.root / ".mcp.json")) == (["job.log"], False)


def test_what_a_restart_holds_back_leaves_the_diff(ground):
    take_a_step(ground, {".mcp.json": "planted"})
    ground.shield.mounts()
    ground.recorder.catch_up()
    assert (changed(ground, 1), ground.recorder.users) == ([], set())


def test_a_job_counts_as_active_while_its_sandbox_does_not_answer(ground):
    answers, asked = SimpleQueue(), threading.Semaphore(0)
    ground.recorder.before("serve &", Cancel())
    answers.put(True)
    ground.recorder.after(1, lambda: asked.release() or answers.get(timeout=60), lambda: None)
    assert all(asked.acquire(timeout=60) for _ in range(2))
    stalled_at, deadline = ground.recorder.last_active(), time.monotonic() + 10
    while ground.recorder.last_active() == stalled_at and time.monotonic() < deadline:
        time.sleep(0.01)
    moved_on = ground.recorder.last_active() > stalled_at
    answers.put(False)
    assert moved_on


def test_no_number_of_restarts_holds_back_what_the_user_made_after_the_last_action(ground):
    take_a_step(ground, {"a.py": ""})
    time.sleep(0.05)
    write(ground.root, {".mcp.json": "mine"})
    ground.shield.look()
    ground.shield.mounts()
    assert (ground.root / ".mcp.json").read_text() == "mine"
