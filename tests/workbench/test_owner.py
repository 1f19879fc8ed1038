"""The order in which the owner's thread does things. The tests with a session run on the fake container."""

import threading
from contextlib import closing
from queue import SimpleQueue
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from astra.base.callbacks import discard
from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop, StorageError
from astra.messages import Result
from astra.workbench.owner import OwnerThread, State
from tests.fake_container import FakeContainer, open_workbench


def idle(poll=lambda: 60):
    return SimpleNamespace(state=State.IDLE, poll=poll)


@pytest.fixture
def owner():
    with closing(OwnerThread(idle(), discard)) as owner:
        yield owner


def run(workbench, script, **options):
    return workbench.execute(script, 60, Cancel(), **options)


def test_requests_run_in_order_on_one_thread_and_a_failure_is_only_its_askers(owner):
    gate, ran = threading.Event(), []
    owner.submit(gate.wait)
    failing = owner.submit(lambda: 1 / 0)
    for number in range(50):
        owner.submit(lambda number=number: ran.append((number, threading.get_ident())))
    gate.set()

    thread = owner.ask(threading.get_ident, Cancel())

    assert ran == [(number, thread) for number in range(50)]
    assert thread != threading.get_ident()
    assert isinstance(failing.exception(), ZeroDivisionError)


def test_a_cancel_withdraws_a_waiting_request_but_awaits_one_that_has_begun(owner):
    begun, gate, cancel, ran = threading.Event(), threading.Event(), Cancel(), []
    running = background(owner.ask, lambda: begun.set() or gate.wait(), cancel)
    assert begun.wait(60)
    waiting = background(owner.ask, lambda: ran.append("waiting"), cancel)

    cancel.request(Stop(Status.INTERRUPTED, "Enough."))

    assert waiting.exception(60) is cancel.reason
    assert not running.done()
    gate.set()
    assert running.result(60)
    assert owner.ask(ran.copy, Cancel()) == []


def test_closing_answers_all_that_was_asked_and_refuses_the_rest(owner):
    futures = [owner.submit(lambda: 1) for _ in range(50)]
    owner.close()
    assert [future.result(0) for future in futures] == [1] * 50
    with pytest.raises(SandboxError, match="closed"):
        owner.submit(discard)


def test_a_failure_between_actions_is_shown_each_time_that_it_begins():
    gone, notices = OSError("The folder is gone."), SimpleQueue()
    poll = Mock(side_effect=[gone, gone, 0, gone, KeyError("secret"), *[60] * 3])

    with closing(OwnerThread(idle(poll), notices.put, retry_after=0)):
        shown = [notices.get(timeout=60) for _ in range(3)]

    assert [notice.text.partition(": ")[2] for notice in shown] == [*[str(gone)] * 2, "KeyError. --debug logs where."]
    assert {notice.level for notice in shown} == {"warning"}


def test_a_listener_that_fails_does_not_end_the_owner():
    told, poll = threading.Event(), Mock(side_effect=OSError("The folder is gone."))

    with closing(OwnerThread(idle(poll), lambda _: told.set() or 1 / 0)) as owner:
        assert told.wait(60)
        assert owner.submit(lambda: "alive").result(10) == "alive"


def test_an_action_is_answered_first_and_recorded_before_the_next_request(fake_workbench, fake_containers, folder):
    fake_workbench.checkpoints(Cancel())
    gate = threading.Event()
    fake_containers[0].take_delta = lambda: gate.wait(60) and None

    assert run(fake_workbench, "touch made").returncode == 0
    assert not (folder / "made").exists()

    gate.set()
    fake_workbench.ask(":", Cancel())
    assert (folder / "made").exists()


def test_a_failed_checkpoint_is_raised_by_the_next_request_and_retried_unasked(fake_containers, folder):
    notices, recorded = SimpleQueue(), threading.Event()
    with open_workbench(folder, notices.put) as workbench:
        workbench.start(Cancel())
        workbench.checkpoints(Cancel())
        fake_containers[0].take_delta = Mock(side_effect=StorageError("The disk is full."))
        run(workbench, "touch made")

        assert "The disk is full." in notices.get(timeout=60).text
        with pytest.raises(StorageError, match="full"):
            run(workbench, "touch never")

        fake_containers[0].take_delta = recorded.set
        assert recorded.wait(60)
        assert workbench.ask("ls", Cancel()) == "made\n"
        assert (folder / "made").exists()
    assert notices.empty()


def test_a_container_that_dies_mid_action_is_restarted_before_its_checkpoint(fake_workbench, fake_containers, folder):
    fake_workbench.checkpoints(Cancel())
    container, states = fake_containers[0], []
    container.take_delta = lambda: states.append((container.restarts, container.is_running))

    result = run(fake_workbench, "touch last; echo begun; sleep 300", show=lambda _: container.crash())
    fake_workbench.checkpoints(Cancel())

    assert (result.returncode, "restarted" in result.exception) == (-1, True)
    assert states == [(1, True)]
    assert (folder / "last").exists()


@pytest.mark.parametrize("writer", ["nobody", "a job", "a program"])
def test_the_last_look_scans_the_container_only_if_it_may_have_changed(fake_workbench, fake_containers, writer):
    if writer == "a program":
        fake_workbench.with_container(discard, Cancel())
    run(fake_workbench, "sleep 300 &" if writer == "a job" else "true")
    fake_workbench.checkpoints(Cancel())
    fake_containers[0].take_delta = take_delta = Mock(return_value=None)

    fake_workbench.checkpoints(Cancel(), everything=True)

    assert take_delta.called == (writer != "nobody")


def test_the_model_can_be_told_of_its_sandbox_while_that_is_still_starting(fake_containers, folder, monkeypatch):
    gate, start = threading.Event(), FakeContainer.start
    monkeypatch.setattr(FakeContainer, "start", lambda *arguments: (start(*arguments), gate.wait(60)))
    with open_workbench(folder) as workbench:
        starting = workbench.start(Cancel())
        assert workbench.describe(Cancel()) == FakeContainer.facts
        assert not starting.done()
        gate.set()


def test_every_request_raises_the_error_of_a_failed_start_until_the_next_start(fake_containers, folder, monkeypatch):
    with open_workbench(folder) as workbench:
        with monkeypatch.context() as patch:
            patch.setattr(FakeContainer, "start", Mock(side_effect=SandboxError("The engine broke off.")))
            workbench.start(Cancel())
            for request in (workbench.describe, workbench.checkpoints):
                with pytest.raises(SandboxError, match="broke off"):
                    request(Cancel())
        workbench.start(Cancel())
        assert run(workbench, "echo on").output == "on\n"


def test_leave_to_install_is_for_one_action(fake_workbench, fake_containers):
    fake_containers[0].install = Mock(return_value=Result("Installed.", 0))

    assert run(fake_workbench, "astra-install jq", may_install=True).output == "Installed."
    assert "Installing is off" in run(fake_workbench, "astra-install jq").exception
