"""A live session when something under it fails, or its caller gives up."""

import signal
import threading
from concurrent.futures import wait
from types import SimpleNamespace

import pytest

from astra import api
from astra.cancel import Cancel
from astra.errors import Status, Stop, UsageError
from astra.events import ActionOutput, Notice
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.workbench import live
from astra.workbench.setup import setup
from astra.workbench.workbench import Workbench
from tests.driver import KEY, SUBMIT
from tests.fake_container import FakeContainer

SLOW = "echo begun; sleep 600"


def run_task(astra, *replies, **settings):
    with ScriptedServer([*replies, SUBMIT]) as model:
        given = {"model": "scripted", "base_url": model.url, "api_key": KEY, "image": astra.image} | settings
        return api.run_task("Do it.", astra.workspace, **given)


def use_sandbox(astra, **settings):
    with api.open_sandbox(astra.workspace, image=astra.image, **settings) as sandbox:
        sandbox.run(SLOW, timeout=0)


def once_begun(work):
    """A listener that does `work` when `SLOW` has begun."""
    return lambda event: isinstance(event, Notice | ActionOutput) and event.text.strip() == "begun" and work()


def ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_a_disk_watchdog_that_dies_stops_the_sandbox_and_the_run_says_so(astra, monkeypatch):
    def break_it():
        monkeypatch.setattr("astra.sandbox.disk.shutil", SimpleNamespace(disk_usage=lambda _: 1 / 0))

    end = run_task(astra, act(f"touch kept; {SLOW}"), timeout=0, on_event=once_begun(break_it))

    assert (end.exit_code, end.info.exit_status) == (3, "SandboxError")
    assert "disk watchdog failed" in end.reason
    assert (astra.workspace / "kept").exists()
    assert not astra.containers()


@pytest.mark.usefixtures("image")  # The relay of a setup on BusyBox runs on it.
@pytest.mark.parametrize("use", [run_task, use_sandbox])
@pytest.mark.parametrize("raised", [Stop, KeyboardInterrupt])
def test_giving_up_on_a_slow_start_leaves_nothing(astra, use, raised):
    cancel = Cancel()
    give_up = ctrl_c if raised is KeyboardInterrupt else lambda: cancel.request(Stop(Status.INTERRUPTED, "Enough."))

    with pytest.raises(raised):
        use(astra, setup=SLOW, cancel=cancel, on_event=once_begun(give_up))

    assert not astra.leftovers()


def test_ctrl_c_in_a_program_that_uses_the_api_ends_the_action(fake_containers, folder):
    with pytest.raises(KeyboardInterrupt), api.open_sandbox(folder, on_event=once_begun(ctrl_c)) as sandbox:
        sandbox.run(SLOW, timeout=0)

    assert not fake_containers[0].is_running
    assert not fake_containers[0].has_jobs()


def test_closing_awaits_the_check_of_what_the_project_lacks(fake_containers, folder, monkeypatch):
    awaited, order = threading.Event(), []
    monkeypatch.setattr(setup, "missing_dependencies", lambda _: awaited.wait(60) and (order.append("checked") or []))
    monkeypatch.setattr(live, "wait", lambda futures: (awaited.set(), wait(futures)))
    monkeypatch.setattr(FakeContainer, "start", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError), api.open_sandbox(folder):
        pass

    assert order == ["checked"]


def test_a_run_does_not_repeat_a_start_that_failed_at_once(fake_containers, folder, monkeypatch):
    starts, start = [], Workbench.start

    def start_and_await_failure(workbench, cancel):
        starts.append(future := start(workbench, cancel))
        future.exception()
        return future

    monkeypatch.setattr(Workbench, "start", start_and_await_failure)
    with ScriptedServer([SUBMIT]) as model, pytest.raises(UsageError, match="not a package name"):
        api.run_task("Do it.", folder, model="scripted", base_url=model.url, api_key=KEY, setup="astra-install -y")

    assert len(starts) == 1


def test_a_result_comes_only_once_its_changes_are_in_the_folder(fake_containers, folder):
    with api.open_sandbox(folder, on_event=once_begun(lambda: fake_containers[0].crash())) as sandbox:
        for number in range(20):
            sandbox.run(f"rm -rf d*; mkdir -p d{number}/e; echo {number} > d{number}/e/f")
            assert [path.read_text() for path in folder.glob("*/e/f")] == [f"{number}\n"]
        assert sandbox.run(f"touch last; {SLOW}").returncode == -1
        assert (folder / "last").exists()
