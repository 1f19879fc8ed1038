"""Tool calls, histories that mix models, and requests that only grow."""

import itertools
import json

import pytest

from astra.events import Notice
from astra.frontends.evals.scripted_model import whole
from astra.messages import Extra, Message, ToolCall
from tests.models.support import TASK, claude, delta, stored, stream, text_block, user

LS = '{"command": "ls"}'
SIGNED = {"google": {"thought_signature": "sig"}}


def calling(*pieces, **fields):
    return stream(delta(**fields), *(delta(tool_calls=[piece]) for piece in pieces), delta("tool_calls"), "[DONE]")


def call(call_id="call_1", arguments=LS, **fields):
    return {"index": 0, "id": call_id, "function": {"name": "bash", "arguments": arguments}} | fields


def claude_calling(call_id="toolu_1"):
    thinking = {"type": "thinking", "thinking": ""}, {"thinking": "hm"}, {"signature": "sig"}
    opening = {"type": "tool_use", "id": call_id, "name": "bash", "input": {}}
    return claude(thinking, text_block("Look."), (opening, {"partial_json": LS[:5]}, {"partial_json": LS[5:]}))


def round_trip(world, script, name, then=None):
    """The reply, and what is sent once it has been answered."""
    reply = world.reply(script, name=name, protocol="tools")
    then = then or {"name": name, "protocol": "tools"}
    answer = claude(text_block("ok")) if then["name"].startswith("anthropic") else "ok"
    world.reply(answer, messages=[*TASK, stored(reply), user("a.py")], **then)
    return reply, world.sent[0]


def test_call_in_pieces_and_its_answer(world):
    script = calling(call(arguments=LS[:5]), {"index": 0, "function": {"arguments": LS[5:]}})
    reply, sent = round_trip(world, script, "groq/m")
    assert reply.tool_calls == (ToolCall(id="call_1", name="bash", arguments=LS),)
    assert [tool["function"]["parameters"]["required"] for tool in sent["tools"]] == [["command"]]
    function = {"name": "bash", "arguments": LS}
    assert sent["messages"][2:] == [
        {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "call_1", "content": "a.py"},
    ]


def test_gemini_calls_share_an_index_and_keep_their_signature(world):
    _, sent = round_trip(world, calling(call("a", extra_content=SIGNED), call("b")), "gemini/m")
    assert [entry.get("extra_content") for entry in sent["messages"][2]["tool_calls"]] == [SIGNED, None]
    assert [message["tool_call_id"] for message in sent["messages"][3:]] == ["a", "b"]


def test_malformed_call_reaches_the_loop_but_cannot_poison_the_history(world):
    reply, sent = round_trip(world, calling(call(None, '{"comm')), "vllm/m")
    assert reply.tool_calls[0].arguments == '{"comm'
    assert sent["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert sent["messages"][3]["tool_call_id"] == reply.tool_calls[0].id != ""


def test_openrouter_gets_its_reasoning_back_whole(world):
    piece = {"type": "reasoning.text", "index": 0}
    script = calling(
        call(), reasoning_details=[piece | {"text": "h"}, piece | {"text": "m"}, piece | {"signature": "s"}]
    )
    _, sent = round_trip(world, script, "openrouter/m")
    assert sent["messages"][2]["reasoning_details"] == [piece | {"text": "hm", "signature": "s"}]


def test_anthropic_gets_its_thinking_back(world):
    _, sent = round_trip(world, claude_calling(), "anthropic/m")
    assert [message["content"] for message in sent["messages"][1:]] == [
        [
            {"type": "thinking", "thinking": "hm", "signature": "sig"},
            {"type": "text", "text": "Look."},
            {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "ls"}},
        ],
        [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "a.py"}],
    ]


@pytest.mark.parametrize("name", ["mistral/m", "gemini/m", "anthropic/other"])
def test_another_model_gets_portable_calls_and_no_foreign_state(world, name):
    _, sent = round_trip(world, claude_calling(), "anthropic/m", {"name": name, "protocol": "tools"})
    text = json.dumps(sent["messages"])
    assert text.count('"000002000"') == 2
    assert '"sig"' not in text
    assert ("skip_thought_signature_validator" in text) == (name == "gemini/m")


def test_text_protocol_reads_old_calls_as_blocks(world):
    _, sent = round_trip(world, claude_calling(), "anthropic/m", {"name": "scripted"})
    assert "tools" not in sent
    assert sent["messages"][2:] == [
        {"role": "assistant", "content": "Look.\n\n```bash\nls\n```"},
        {"role": "user", "content": "a.py"},
    ]


def test_every_call_is_answered_in_an_order_that_mistral_takes(world):
    asked = Message(role="assistant", content="", extra=Extra(tool_calls=[ToolCall(id="a", name="bash", arguments=LS)]))
    history = [*TASK, asked, asked, Message(role="exit", content=""), user("done"), user("more")]
    world.reply("ok", messages=history, name="mistral/m", protocol="tools")
    roles = [message["role"] for message in world.sent[0]["messages"][2:]]
    assert roles == ["assistant", "tool", "assistant", "tool", "assistant", "user"]


def test_calls_are_answered_by_id_before_anything_else(world):
    calls = [ToolCall(id=name, name="bash", arguments=LS) for name in "abc"]
    asked = Message(role="assistant", content="", extra=Extra(model="scripted", tool_calls=calls))
    c, a = (Message(role="user", content=name.upper(), extra=Extra(call_id=name)) for name in "ca")
    world.reply("ok", messages=[*TASK, asked, c, user("Hurry."), a], protocol="tools")
    assert [(message.get("tool_call_id"), message["content"]) for message in world.sent[0]["messages"][3:]] == [
        ("a", "A"),
        ("b", "This call has no result. It may not have run."),
        ("c", "C"),
        (None, "Hurry."),
    ]


def test_model_that_takes_tools_only_without_reasoning(world):
    rejection = whole({"error": {"message": "Function tools with reasoning_effort are not supported"}}, 400)
    world.reply(rejection, "ok", name="scripted", protocol="tools")
    assert world.sent[1]["reasoning_effort"] == "none"
    assert world.seen(Notice)


@pytest.mark.parametrize("protocol", ["text", "tools"])
@pytest.mark.parametrize("name", ["scripted", "anthropic/m", "gemini/m", "mistral/m"])
def test_forty_requests_each_begin_with_the_last(world, name, protocol):
    native = name.startswith("anthropic")
    calls = [claude_calling(f"t{n}") if native else calling(call(f"c{n}", extra_content=SIGNED)) for n in range(40)]
    texts = [claude(text_block(f"é{n}")) if native else f"é{n}" for n in range(40)]
    model = world.model(*(calls if protocol == "tools" else texts), name=name, protocol=protocol)
    history = list(TASK)
    for step in range(40):
        history += [stored(world.ask(model, history)), *[user("字" * step)] * (1 + step % 2)]
    bodies = [request.body for request in world.server.requests]
    assert len(bodies) == 40
    assert all(new.startswith(old.removesuffix(b"]}") + b",") for old, new in itertools.pairwise(bodies))
