import logging
import threading

import pytest

from astra.base.threads import Deferred, Scope, WarningScope, background, call_after
from astra.errors import UsageError


def fail(error, when=None):
    if when:
        when.wait(60)
    raise error


@pytest.fixture
def until_joined(monkeypatch):
    """Gives a function that blocks its thread until another thread has begun to join that one."""
    joined, changed, join = set(), threading.Condition(), threading.Thread.join

    def note_and_join(thread, timeout=None):
        with changed:
            joined.add(thread)
            changed.notify_all()
        join(thread, timeout)

    def wait():
        with changed:
            assert changed.wait_for(lambda: threading.current_thread() in joined, 60)

    monkeypatch.setattr(threading.Thread, "join", note_and_join)
    return wait


def test_deferred_work_waits_until_it_is_hurried_and_runs_once():
    runs = []
    deferred = Deferred(3600, lambda: runs.append("ran"))
    with pytest.raises(TimeoutError):
        deferred.future.result(0.05)
    deferred.hurry().result(60)
    deferred.hurry().result(60)
    assert runs == ["ran"]


def test_deferred_work_starts_by_itself_and_keeps_its_error():
    assert isinstance(Deferred(0.01, lambda: 1 / 0).future.exception(60), ZeroDivisionError)


def test_a_scope_runs_work_on_a_named_daemon_thread():
    def where(*args, **kwargs):
        return threading.current_thread(), args, kwargs

    with Scope() as scope:
        future = scope.start(where, 1, work=2)
    thread, *given = future.result(0)
    assert (thread.name.endswith("where"), thread.daemon, given) == (True, True, [(1,), {"work": 2}])


def test_join_raises_the_first_exception_that_nobody_retrieved():
    scope, ended = Scope(), threading.Semaphore(0)
    futures = []
    for error in (KeyError(), IndexError(), ValueError()):
        futures.append(scope.start(fail, error))
        futures[-1].add_done_callback(lambda _: ended.release())
        assert ended.acquire(timeout=60)
    with pytest.raises(KeyError):
        futures[0].result()
    with pytest.raises(IndexError):
        scope.join()
    assert isinstance(futures[2].exception(), ValueError)
    scope.join()


def test_a_wait_that_timed_out_has_retrieved_nothing():
    scope, due = Scope(), threading.Event()
    future = scope.start(fail, KeyError(), due)
    with pytest.raises(TimeoutError):
        future.result(0.01)
    scope.join(0.01)
    assert not future.done()
    due.set()
    with pytest.raises(KeyError):
        scope.join()


def test_join_waits_for_threads_that_its_threads_start(until_joined):
    scope = Scope()
    scope.start(lambda: until_joined() or scope.start(lambda: until_joined() or 1 / 0))
    with pytest.raises(ZeroDivisionError):
        scope.join()


def test_on_failure_runs_on_the_failing_thread_and_may_join_or_fail():
    heard = []

    def hear(error):
        scope.join()
        heard.append((error, threading.current_thread().name))
        raise OSError

    scope, error = Scope(hear), KeyError()
    scope.start(fail, error)
    with pytest.raises(KeyError):
        scope.join()
    assert heard == [(error, "fail")]


def test_the_blocks_own_exception_is_not_hidden(until_joined):
    futures = []

    def block():
        with Scope() as scope:
            futures.append(scope.start(lambda: until_joined() or 1 / 0))
            raise KeyError

    with pytest.raises(KeyError):
        block()
    assert futures[0].done()


def test_a_failure_is_logged_with_its_traceback(caplog):
    with caplog.at_level(logging.DEBUG, "astra"):
        error = background(fail, KeyError()).exception(60)
    assert [record.exc_info[1] for record in caplog.records if record.threadName == "fail"] == [error]


def test_each_kind_of_failure_is_one_warning_until_the_scope_closes():
    warnings = []
    scope = WarningScope("The work", warnings.append, expected=(OSError,))
    for error in (KeyError("a secret"), KeyError(), OSError(), UsageError("Try again.")):
        scope.start(fail, error)
        scope.join()
    late = scope.start(fail, IndexError(), due := threading.Event())
    scope.close()
    due.set()
    late.exception(60)
    assert warnings == ["The work failed: KeyError. --debug logs where.", "The work failed: Try again."]


def test_an_alarm_goes_off_only_in_a_long_block_and_passes_on_its_failure():
    rung = threading.Event()
    with call_after(3600, rung.set):
        pass
    assert not rung.is_set()
    with pytest.raises(ZeroDivisionError), call_after(0.01, lambda: rung.set() or 1 / 0):
        rung.wait(60)
