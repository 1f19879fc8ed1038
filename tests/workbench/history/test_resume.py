import json
import signal
import time

import pytest

from astra import api
from astra.base.threads import background
from astra.frontends.evals.scripted_model import act
from tests.driver import SUBMIT, clean_up

WORK = act("echo kept >/tmp/a; echo once >>count; touch begun; sleep 300")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 143), (signal.SIGKILL, -9)]
)
def test_any_signal_leaves_nothing_running_and_a_session_to_resume(astra, number, code):
    assert astra.kill_when("begun", WORK, signal=number).code == code
    deadline = time.monotonic() + 30
    while astra.containers() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert astra.containers() == []
    run = astra.resume(act("cat /tmp/a count"))
    assert "kept\nonce\n</output>" in run.seen(1)
    assert ("was not run again" if number == signal.SIGKILL else "was interrupted") in run.all_seen
    # What the cut-off action did is in the checkpoints too.
    assert "kept" in astra.scripted(["fork", "last", "-t", "Look."], [act("cat /tmp/a")]).seen(1)


def test_files_come_back_from_the_checkpoints_when_the_engine_has_lost_them(astra):
    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("echo kept >/tmp/a")
        astra.engine.api.remove_container(astra.containers()[0], force=True)
        assert sandbox.run("cat /tmp/a").output == "kept\n"
    clean_up(astra.engine, astra.home)
    assert "kept" in astra.resume(act("cat /tmp/a"), flags=["-t", "More.", "-m", "scripted"]).seen(1)


@pytest.mark.parametrize(("megabytes", "is_committed"), [(1, False), (65, True)], ids=["light", "heavy"])
def test_light_changes_come_back_from_checkpoints_and_heavy_ones_from_a_snapshot(astra, megabytes, is_committed):
    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run(f"head -c {megabytes << 20} /dev/zero >/tmp/a")
    assert bool(astra.leftovers()) == is_committed
    with api.open_sandbox(resume="last") as sandbox:
        assert int(sandbox.run("wc -c </tmp/a").output) == megabytes << 20


def test_changes_that_no_checkpoint_could_hold_come_back_from_a_snapshot(astra, monkeypatch):
    monkeypatch.setattr("astra.workbench.history.deltas._MAX_BYTES", 1)
    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("echo kept >/tmp/a")
    assert astra.leftovers()
    with api.open_sandbox(resume="last") as sandbox:
        assert sandbox.run("cat /tmp/a").output == "kept\n"


@pytest.mark.slow
def test_a_container_removed_mid_action_is_rebuilt_from_its_checkpoints(astra):
    def remove_container():
        astra.wait_for("begun")
        astra.engine.api.remove_container(astra.containers()[0], force=True)

    with api.open_sandbox(astra.workspace, image=astra.image) as sandbox:
        sandbox.run("echo kept >/tmp/a; mkdir /tmp/many; cd /tmp/many; mkdir $(seq 3000)")  # Removal takes a while.
        removing = background(remove_container)
        assert "removed and rebuilt" in sandbox.run("touch begun; sleep 300").exception
        removing.result()
    fork = astra.scripted(["fork", "last", "-t", "Look.", "-m", "scripted"], [act("cat /tmp/a")])
    assert "kept" in fork.seen(1)


def test_a_running_session_is_locked_and_safe_from_clean_up(astra, tmp_path):
    said = []

    def meddle(_):
        said.extend([astra("resume", "last", "-m", "x").err, astra("sessions", "rm", "last", "--yes").err])
        said.extend([astra.sessions()[0]["status"], astra("gc", "--days", 0).code])
        # Another home at the same path, as each CI container has.
        astra.home.rename(tmp_path / "aside")
        said.append(astra("gc").code)
        astra.home.rename(tmp_path / "other")
        (tmp_path / "aside").rename(astra.home)
        return act("pidof sleep")

    run = astra.run(act("sleep 300 &"), act("true"), meddle)
    assert ["in use by another astra" in text for text in said[:2]] == [True, True]
    assert said[2:] == ["Running", 0, 0]
    assert run.seen(3).startswith("<returncode>0")


def test_a_session_of_the_node_astra_is_listed_and_resumed(astra):
    messages = [
        {"role": "system", "content": "Old prompt."},
        {"role": "user", "content": "Old task."},
        {"role": "assistant", "content": act("touch never"), "extra": {"usage": {"prompt_tokens": 5, "total": 6}}},
    ]
    info = {
        "task": "Old task.",
        "model": "old",
        "n_steps": 1,
        "exit_status": None,
        "cost": {"usd": None, "source": None},
        "x": 1,
    }
    saved = {
        "trajectory_format": "astra-1",
        "id": "2026-old",
        "created": "2026-01-01T00:00:00Z",
        "title": "Old",
        "info": info,
    }
    (astra.home / "sessions").mkdir()
    hostile = {"workspace": "/etc", "options": {"network": "public"}}
    (astra.home / "sessions/2026-old.json").write_text("\ufeff" + json.dumps(saved | hostile | {"messages": messages}))
    (astra.home / "sessions/broken.json").write_text("{")
    assert [row["id"] for row in astra.sessions()] == ["2026-old"]
    assert "not an astra-1 session" in astra.resume(session="broken").err
    assert "-C" in astra.resume(session="2026").err
    run = astra.scripted(["--resume", "2026", "-C", ".", "--image", astra.image], [SUBMIT])
    assert (run.code, run.requests[0].json["model"], list(astra.workspace.iterdir())) == (0, "old", [])
    assert all(text in run.all_seen for text in ("Old task.", "was not run again", "There is no network"))
    assert json.loads((astra.home / "sessions/2026-old.json").read_text())["info"]["x"] == 1


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_150_stops_and_resumes(astra):
    astra.run(act("echo 0 >/tmp/cycles"), flags=["-s", 1])
    for number in range(1, 150):
        assert astra.resume(act(f"echo {number} >>/tmp/cycles")).code == 1
    assert f"<output>\n{' '.join(map(str, range(150)))}\n" in astra.resume(
        act("echo $(cat /tmp/cycles)"), flags=["-s", 0]
    ).seen(1)


def test_options_that_do_not_start_are_not_kept(astra):
    astra.run()
    failed = astra.resume(flags=["-t", "More.", "--runtime", "missing"])
    assert (failed.code, failed.out) == (3, "")
    assert astra.resume(flags=["-t", "More."]).code == 0
