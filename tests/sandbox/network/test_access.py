import threading
from unittest.mock import Mock

import pytest

from astra.base.threads import background
from astra.errors import Status, Stop
from astra.sandbox.network.access import MAX_QUESTIONS, AccessControl, BlockedError
from astra.sandbox.network.policy import Policy, Rule, Target

LISTED, OTHER = Target("listed.example", 443), Target("other.example", 443)


def access(approve=None):
    return AccessControl(Policy((Rule(LISTED.host),)), approve)


def connection():
    return Mock(is_gone=False)


def test_many_connections_share_one_question_and_listed_hosts_do_not_wait_for_it():
    asked, answer = threading.Event(), threading.Event()
    approve = Mock(side_effect=lambda *_: asked.set() or answer.wait(10))
    subject = access(approve)
    waiting = [background(subject.admit, OTHER, connection()) for _ in range(20)]
    assert asked.wait(10)
    subject.admit(LISTED, connection())
    assert not any(future.done() for future in waiting)
    answer.set()
    for future in waiting:
        future.result(10)
    approve.assert_called_once_with("other.example", 443)


def test_a_refusal_is_remembered_until_a_rule_overrides_it():
    approve = Mock(return_value=False)
    subject = access(approve)
    for _ in range(2):
        with pytest.raises(BlockedError, match="declined"):
            subject.admit(OTHER, connection())
    subject.allow(Rule(OTHER.host))
    subject.admit(OTHER, connection())
    assert approve.call_count == 1


def test_an_interrupted_question_blocks_and_is_asked_again():
    subject = access(Mock(side_effect=[Stop(Status.INTERRUPTED, "Cancelled."), True]))
    with pytest.raises(BlockedError):
        subject.admit(OTHER, connection())
    subject.admit(OTHER, connection())


def test_questions_are_bounded_and_never_about_private_hosts():
    approve = Mock(return_value=False)
    subject = access(approve)
    for target in [Target("localhost", 80), *(Target(f"h{n}.example", 80) for n in range(MAX_QUESTIONS + 5))]:
        with pytest.raises(BlockedError):
            subject.admit(target, connection())
    assert [call.args[0] for call in approve.mock_calls] == [f"h{n}.example" for n in range(MAX_QUESTIONS)]


def test_a_public_step_cuts_only_what_it_let_in():
    subject, listed, public = access(), connection(), connection()
    with subject.public_step():
        with subject.public_step():
            subject.admit(LISTED, listed)
            subject.admit(OTHER, public)
        assert not public.abort.called
    assert public.abort.called
    assert not listed.abort.called
    with pytest.raises(BlockedError):
        subject.admit(OTHER, connection())
