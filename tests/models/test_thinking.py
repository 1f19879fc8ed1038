"""Thinking is told from the answer as it streams, in each of the shapes that services give it."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from astra.base.redaction import Redactor
from astra.events import ModelRetry, Replied, ReplyText
from astra.messages import Usage
from astra.models.formats.tagged_reasoning import TaggedReasoning
from astra.runtime.redacted_events import ReplyRedactor
from tests.models.support import delta, stream

FLAG = {"google": {"thought": True}}
SHAPES = {
    "plain": [delta(reasoning="Let me "), delta(reasoning="see."), delta(content="Yes.")],
    "details": [
        *(delta(reasoning_details=[{"type": "reasoning.text", "text": text}]) for text in ("Let me ", "see.")),
        delta(content="Yes."),
    ],
    "both": [
        delta(reasoning="Let me see.", reasoning_details=[{"type": "reasoning.text", "text": "Let me see."}]),
        delta(reasoning_details=[{"type": "reasoning.text", "text": "Let me see.", "signature": "s"}], content="Yes."),
    ],
    "gemini": [
        delta(content="<thought>Let me ", extra_content=FLAG),
        delta(content="see.", extra_content=FLAG),
        delta(content="</thought>Yes."),
    ],
    "gemini at once": [delta(content="<thought>Let me see.</thought>Yes.", extra_content=FLAG)],
    "tags": [delta(content="<th"), delta(content="ink>Let me see.</"), delta(content="think>Yes.")],
}


def joined(pieces):
    return tuple("".join(text for text, reasoning in pieces if reasoning == kind) for kind in (True, False))


def shown(events):
    return joined([(event.text, event.reasoning) for event in events if isinstance(event, ReplyText)])


def cut(text, places):
    return [text[start:end] for start, end in itertools.pairwise([0, *sorted(places), None])]


@pytest.mark.parametrize("shape", SHAPES)
def test_thinking_is_streamed_apart_from_the_answer(world, shape):
    reply = world.reply(stream(*SHAPES[shape], delta("stop"), "[DONE]"))
    assert shown(world.events) == ("Let me see.", "Yes.")
    assert reply.text == ("<think>Let me see.</think>Yes." if shape == "tags" else "Yes.")
    assert "message_extra_content" not in (reply.provider_state or {})


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("\n<think>a < b </thin</think>\nSo <think> it", ("a < b </thin", "\nSo <think> it")),
        ("<thinking>cut off </", ("cut off </", "")),
        ("<th>A table", ("", "<th>A table")),
        ("<", ("", "<")),
    ],
)
@settings(max_examples=30, derandomize=True)
@given(places=st.lists(st.integers(0, 45), max_size=12))
def test_tags_are_found_wherever_the_pieces_are_cut(text, parts, places):
    tagged = TaggedReasoning()
    pieces = [found for piece in cut(text, places) for found in tagged.feed(piece)]
    assert joined([*pieces, *tagged.feed("", last=True)]) == parts


@settings(max_examples=50, derandomize=True)
@given(places=st.lists(st.integers(0, 25), max_size=8))
def test_a_secret_is_redacted_wherever_the_pieces_are_cut(places):
    text, redact = "é hunter2222 or hunt", ReplyRedactor(Redactor({"KEY": "hunter2222"}))
    pieces = [ReplyText(piece, reasoning) for reasoning in (True, False) for piece in cut(text, places)]
    given = [ReplyText("hunter", True), ModelRetry("Cut.", 1, 0), *pieces, Replied(text, Usage())]
    events = [redacted for event in given for redacted in redact(event)]
    assert (*shown(events), events[-1].prose) == ("é [redacted KEY] or hunt",) * 3
