import pytest

from astra.threads import Deferred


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
