"""Compaction, on a session with no sandbox."""

import itertools
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.agent import transcript
from astra.agent.tools.base import Action
from astra.agent.window import Window
from astra.messages import Extra, Image, Message, Request, Result, ToolCall

IMAGE = Image(name="a.png", media_type="image/png", data="")


class Conversation:
    def __init__(self, size):
        self.messages = [Message(role="system", content=""), Message(role="user", content="Start.")]
        self.window = Window(self, SimpleNamespace(protocol="tools"), lambda: size, str)

    def append(self, *messages):
        self.messages += messages

    def ask(self, text, *images):
        self.append(Message(role="user", content=text, extra=Request(text, images).as_extra()))

    def step(self, *results):
        """Add a reply with these results, and return the messages of the next request."""
        calls = [ToolCall(id=f"{len(self.messages)}-{n}", name="bash", arguments="{}") for n in range(len(results))]
        self.append(Message(role="assistant", content="", extra=Extra(tool_calls=calls)))
        self.append(*(transcript.observation(Action("ls", id=c.id), r) for c, r in zip(calls, results, strict=True)))
        self.window.make_room()
        return self.window.messages()


def output(length):
    return Result("x" * length, 0)


@settings(max_examples=40, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.tuples(st.integers(0, 6000), st.lists(st.integers(0, 16000), min_size=1, max_size=4)), max_size=30))
def test_requests_stay_bounded_and_no_call_loses_its_result(turns):
    chat = Conversation(12_000)
    for number, (length, outputs) in enumerate(turns):
        chat.ask(request := f"{number} {'w' * length}.")
        shown = chat.step(*map(output, outputs))
        asked = [call.id for message in shown for call in message.extra.tool_calls or ()]
        assert asked == [message.extra.call_id for message in shown if message.extra.call_id]
        assert chat.window.tokens() <= 12_000 * 0.8
        assert any(request in message.content for message in shown)


def test_every_request_that_fits_is_kept_whole():
    chat, requests = Conversation(12_000), [f"Rule {n}:\n  " + "keep it. " * 60 for n in range(20)]
    for request in requests:
        chat.ask(request)
        shown = chat.step(output(5000))
    assert any(message.extra.keeps_from for message in shown)
    assert all(request in "".join(message.content for message in shown) for request in requests)


def test_the_last_results_are_shown_even_if_they_are_large():
    chat = Conversation(12_000)
    chat.step(output(16_000))
    assert chat.step(output(11_000), output(12_000))[-1].content.count("x") == 12_000


@pytest.mark.parametrize(("size", "most"), [(None, 20), (1_000_000, 20), (12_000, 4)])
def test_images_count_and_the_users_latest_stay(size, most):
    chat, mine = Conversation(size), IMAGE.model_copy(update={"name": "mine.png"})
    chat.ask("Like this.", mine)
    for _ in range(45):
        images = sent_images(chat.step(Result("", 0, images=(IMAGE,))))
        assert 2 <= len(images) <= most
        assert mine in images


def sent_images(messages):
    return [image for message in messages for image in message.extra.images or ()]


@pytest.mark.parametrize(("length", "at_once"), [(4_000_000, 1), (4_000_000, 9), (900_000, 1), (10, 30)])
def test_no_request_has_too_many_images_or_too_many_bytes_of_them(length, at_once):
    chat, data, requests = Conversation(1_000_000), "A" * length, []
    chat.ask("Like this.", mine := IMAGE.model_copy(update={"name": "mine.png", "data": data}))
    for step in range(30):
        viewed = [IMAGE.model_copy(update={"name": f"{step}-{n}.png", "data": data}) for n in range(at_once)]
        requests.append(chat.step(*(Result("", 0, images=(image,)) for image in viewed)))
        images = sent_images(requests[-1])
        assert (images[0].name, images[-1].name) == (mine.name, viewed[-1].name)
        assert len(images) <= 20
        assert sum(len(image.data) for image in images) <= 16_000_000
    assert "0-0.png is left out" in requests[-1][4].content
    assert len(sent_images(chat.messages)) == 1 + 30 * at_once
    if length == 900_000:
        assert sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(requests)) == 2
