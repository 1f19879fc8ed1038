"""A shell's deadline, against a peer that is silent, deaf or endless."""

import socket
import struct
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from astra.base.callbacks import discard
from astra.base.threads import Scope, call_after
from astra.sandbox.engine.channel import Channel
from astra.sandbox.exec.runner import RunningAction
from astra.sandbox.exec.shell import Shell, ShellLostError


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield Channel(SimpleNamespace(_sock=ours, _response=Mock())), theirs


def output(data):
    return struct.pack(">BxxxL", 1, len(data)) + data


def exchange(channel, text, timeout=0.05):
    return Shell(None, "0", "root-shell").exchange(channel, text, timeout, answers_with="\x1eend")


@pytest.mark.parametrize("length", [1, 16 << 20], ids=["no answer", "a send that blocks"])
def test_a_shell_that_does_nothing_is_lost(ends, length):
    with pytest.raises(ShellLostError):
        exchange(ends[0], ":" * length)


def test_endless_output_does_not_move_the_deadline(ends):
    channel, peer = ends

    def flood():
        with suppress(OSError):
            while True:
                peer.sendall(output(b"y\n"))

    with Scope() as scope:
        scope.start(flood)
        with pytest.raises(ShellLostError):
            exchange(channel, ":")
        channel.close()


def test_a_deadline_ends_with_its_block(ends):
    channel, peer = ends
    with channel.within(0.2):
        channel.send(b":")
    with call_after(0.4, lambda: peer.sendall(output(b"late"))):
        assert channel.receive() == b"late"


def test_closing_wakes_an_exchange(ends):
    with pytest.raises(ShellLostError), call_after(0.05, ends[0].close):
        exchange(ends[0], ":", timeout=3600)


def test_a_bug_in_following_an_action_leaves_nobody_waiting():
    job = RunningAction(Mock(send=Mock(side_effect=KeyError)), ":", "end", discard, discard)
    assert job.begun.result(60) is None
    assert isinstance(job.ended.exception(60), KeyError)
