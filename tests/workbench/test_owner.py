"""The owner's thread and its live session, with an executor that needs no engine."""

import threading
from contextlib import closing
from queue import SimpleQueue
from unittest.mock import Mock

import pytest

from astra.base.callbacks import discard
from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop, StorageError
from astra.workbench import owner as owner_module
from astra.workbench.live import LiveSession
from astra.workbench.owner import OwnerThread, State


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(owner_module, "_AFTER_A_FAILURE", 0.001)
    live = LiveSession(Mock(**{"workspace.poll.return_value": 60}))
    live.executor, live.state = Mock(), State.IDLE
    return live


@pytest.fixture
def notices():
    return SimpleQueue()


@pytest.fixture
def owner(live, notices):
    with closing(OwnerThread(live, notices.put)) as owner:
        yield owner


def act(live):
    with live.acting():
        pass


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


def test_a_failed_checkpoint_is_retried_and_raised_by_the_next_request(live, owner, notices):
    attempts, recorded = threading.Semaphore(0), threading.Event()

    def fail(*_, **__):
        attempts.release()
        raise StorageError("The disk is full.")

    live.executor.record.side_effect = fail
    owner.ask(lambda: act(live), Cancel())

    assert all(attempts.acquire(timeout=60) for _ in range(3))
    with pytest.raises(StorageError, match="full"):
        owner.ask(lambda: act(live), Cancel())
    assert "The disk is full." in notices.get_nowait().text
    assert notices.empty()

    live.executor.record.side_effect = lambda *_, **__: recorded.set()
    assert recorded.wait(60)
    assert owner.ask(lambda: live.state, Cancel()) is State.IDLE


def test_a_failure_between_actions_is_shown_each_time_that_it_begins(live, notices):
    gone = OSError("The folder is gone.")
    live.poll = Mock(side_effect=[gone, gone, 0, gone, KeyError("secret"), *[60] * 3])

    with closing(OwnerThread(live, notices.put)):
        shown = [notices.get(timeout=60) for _ in range(3)]

    assert [notice.text.partition(": ")[2] for notice in shown] == [*[str(gone)] * 2, "KeyError. --debug logs where."]
    assert {notice.level for notice in shown} == {"warning"}


def test_a_listener_that_fails_does_not_end_the_owner(live):
    told = threading.Event()
    live.poll = Mock(side_effect=OSError("The folder is gone."))

    with closing(OwnerThread(live, lambda _: told.set() or 1 / 0)) as owner:
        assert told.wait(60)
        assert owner.submit(lambda: "alive").result(10) == "alive"
