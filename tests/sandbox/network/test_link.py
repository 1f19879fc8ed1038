"""The host's end, facing a relay that ignores the protocol."""

from queue import SimpleQueue

import pytest

from astra.base.threads import Scope
from astra.sandbox.engine.channel import ChannelClosedError
from astra.sandbox.network.link import Link
from astra.sandbox.network.relay import CHUNK, DATA, MAX_CONNECTIONS, OPEN, WINDOW, frame


class ScriptedChannel:
    stderr_tail = b""

    def __init__(self, pieces):
        self.pieces = iter(pieces)
        self.outcome = SimpleQueue()

    def receive(self):
        if piece := next(self.pieces, None):
            return piece
        self.outcome.put("heard out")
        raise ChannelClosedError

    def send(self, data):
        pass

    def close(self):
        self.outcome.put("dropped")


def outcome(pieces):
    channel, release = ScriptedChannel(pieces), SimpleQueue()
    link = Link(channel, lambda stream, label: release.put(release.get()), Scope())
    try:
        return channel.outcome.get(timeout=10)
    finally:
        release.put(None)
        link.close()


FULL_WINDOW = [frame(OPEN, 1), *[frame(DATA, 1, bytes(CHUNK))] * (WINDOW // CHUNK)]
ALL_CONNECTIONS = [frame(OPEN, number) for number in range(MAX_CONNECTIONS)]


@pytest.mark.parametrize(
    ("within", "beyond"),
    [
        (FULL_WINDOW, frame(DATA, 1, b"x")),
        (ALL_CONNECTIONS, frame(OPEN, MAX_CONNECTIONS)),
        ([frame(OPEN, 1)], frame(OPEN, 1)),
        ([frame(OPEN, 1)], frame(99, 1)),
        ([frame(DATA, 7, bytes(CHUNK))], frame(DATA, 7, bytes(CHUNK + 1))[:20]),
    ],
    ids=["window", "connections", "number in use", "unknown kind", "frame size"],
)
def test_a_relay_is_dropped_just_past_each_limit(within, beyond):
    assert outcome(within) == "heard out"
    assert outcome([*within, beyond]) == "dropped"
