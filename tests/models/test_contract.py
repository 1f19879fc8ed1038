"""Whole conversations in each wire format, against servers that refuse what the real ones do and the makers' types."""

import copy
import itertools
import json

import anthropic
import httpx
import openai
import pytest

from astra.events import Notice, ReplyText
from astra.messages import Extra, Image, Message, ToolCall
from astra.models.base import ToolSpec
from tests.models.servers import SERVERS, ChatServer, MessagesServer, ResponsesServer, Turn, bash
from tests.models.servers.sdk_types import REQUEST_TYPES, faults
from tests.models.support import BASH, KEY, TASK, stored, user

pytestmark = pytest.mark.thorough

PICTURE = Image(name="shot.png", media_type="image/png", data="cGljdHVyZQ==")
CHART = Image(name="chart.jpg", media_type="image/jpeg", data="Y2hhcnQ=")
each_api = pytest.mark.parametrize("api", SERVERS)
each_protocol = pytest.mark.parametrize("protocol", ["text", "tools"])


@pytest.fixture(autouse=True)
def serve(world):
    """Starts a server. When the test ends, every request that it got must have the types of its maker's SDK."""
    servers = []

    def start(api, script, **options):
        servers.append(world.start(SERVERS[api](script, **options)))
        return servers[-1]

    yield start
    for server in servers:
        for request in server.requests:
            body = request.json
            for message in body["messages"] if isinstance(server, ChatServer) else ():
                message.pop("reasoning_content", None)  # OpenAI's type lacks it, and only its sender gets it back.
            assert not faults(body, REQUEST_TYPES[server.path])


def turns(protocol, numbers):
    calls = (("bash", {"command": "ls"}), ("bash", {"command": "pwd"})) if protocol == "tools" else ()
    return [Turn(f"Step {n}." if n % 2 or not calls else "", calls, f"thought-{n}") for n in numbers]


def thoughts(request):
    return [n for n in range(10) if f"thought-{n}".encode() in request.body]


def assert_each_begins_with_the_last(requests):
    assert all(new.body.startswith(old.body.removesuffix(b"]}") + b",") for old, new in itertools.pairwise(requests))


@each_api
@each_protocol
def test_reasoning_comes_back_and_requests_only_grow_across_a_resume(world, serve, api, protocol):
    server = serve(api, turns(protocol, range(6)))
    history = world.converse(world.connect("m", server.gateway, protocol=protocol), TASK, 3)
    world.converse(world.connect("m", server.gateway, protocol=protocol), history, 3)
    assert (server.refusals, thoughts(server.requests[-1])) == ([], [0, 1, 2, 3, 4])
    assert_each_begins_with_the_last(server.requests)
    shown = "".join(event.text for event in world.seen(ReplyText) if event.reasoning)
    assert shown == "".join(f"thought-{n}" for n in range(6))


@each_api
@each_protocol
def test_a_compaction_drops_only_the_reasoning_that_is_bound_to_the_prefix(world, serve, api, protocol):
    server = serve(api, turns(protocol, range(6)))
    model = world.connect("m", server.gateway, protocol=protocol)
    history = world.converse(model, TASK, 3)
    latest = max(at for at, message in enumerate(history) if message.role == "assistant")
    world.converse(model, [*TASK, user("A digest.", keeps_from=latest), *history[latest:]], 3)
    assert (server.refusals, thoughts(server.requests[-1])) == ([], [3, 4] if api == "messages" else [2, 3, 4])
    assert_each_begins_with_the_last(server.requests[3:])


@pytest.mark.parametrize("change", ["system", "tools", "result"])
def test_claude_gets_no_thinking_from_after_any_change(world, serve, change):
    server = serve("messages", turns("tools", range(4)))
    history = world.converse(world.connect("m", server.gateway, protocol="tools"), TASK, 2)
    tools = [BASH, ToolSpec("view", "Show an image.", {"type": "object"})] if change == "tools" else [BASH]
    if at := {"system": -len(history), "result": 3}.get(change):
        history[at] = history[at].model_copy(update={"content": "Changed."})
    world.converse(world.connect("m", server.gateway, protocol="tools", tools=tools), history, 2)
    assert (server.refusals, thoughts(server.requests[-1])) == ([], [0, 2] if change == "result" else [2])


@pytest.mark.parametrize(("first", "second"), list(itertools.product(SERVERS, repeat=2)))
@each_protocol
def test_a_change_of_model_and_back(world, serve, first, second, protocol):
    one, other = serve(first, turns("tools", [0, 1, 4])), serve(second, turns(protocol, [2, 3]))
    model = world.connect("one", one.gateway, protocol="tools")
    history = world.converse(model, TASK, 2)
    history = world.converse(world.connect("other", other.gateway, protocol=protocol), history, 2)
    world.converse(model, history, 1)
    assert one.refusals == other.refusals == []
    assert (thoughts(other.requests[-1]), thoughts(one.requests[-1])) == ([2], [0, 1])
    assert_each_begins_with_the_last(one.requests)


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_reasoning_of_another_account_costs_one_request(world, serve, api):
    history = world.converse(world.connect("m", serve(api, turns("tools", [0, 1])).gateway, protocol="tools"), TASK, 2)
    server = serve(api, turns("tools", [2, 3, 4]), account="second")
    world.converse(world.connect("m", server.gateway, protocol="tools"), history, 3)
    assert (len(server.refusals), thoughts(server.requests[-1])) == (1, [2, 3])


@each_api
def test_calls_with_no_answer_or_the_one_answer_of_version_0_1(world, serve, api):
    calls = [ToolCall(id=name, name="bash", arguments="{") for name in "ab"]
    state = {"blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "old"}, {"type": "tool_use", "id": "a"}]}
    old = Message(role="assistant", content="", extra=Extra(model="m", tool_calls=calls, provider_state=state))
    server = serve(api, [bash("ls", "pwd"), "Done."])
    model = world.connect("m", server.gateway, protocol="tools")
    history = [*TASK, old, user("The old answer.")]
    world.ask(model, [*history, stored(world.ask(model, history)), user("Stop that.", request="Stop that.")])
    last = server.requests[-1]
    assert (server.refusals, last.body.count(b"This call has no result")) == ([], 3)
    assert last.json["input" if api == "responses" else "messages"][-1] == {"role": "user", "content": "Stop that."}


@each_api
@pytest.mark.parametrize(
    ("turn", "cut_off", "failure"),
    [
        (Turn(ending="length"), True, None),
        (Turn(), False, None),
        (Turn("No.", bash("ls").calls, ending="refusal"), False, "refusal"),
    ],
)
def test_a_reply_that_ends_badly_is_named_and_can_be_followed(world, serve, api, turn, cut_off, failure):
    server = serve(api, [turn, "Done."])
    model = world.connect("m", server.gateway, protocol="tools")
    reply = world.ask(model)
    assert (reply.text, reply.cut_off, reply.failure, reply.tool_calls) == (turn.text, cut_off, failure, ())
    assert world.ask(model, [*TASK, stored(reply), user("Try again.")]).text == "Done."
    assert not server.refusals


@each_api
@pytest.mark.parametrize("sees_images", [True, False])
def test_images_are_sent_or_else_left_out(world, serve, api, sees_images):
    server = serve(api, [bash("ls", "pwd"), "I see.", "Done."], sees_images=sees_images)
    model = world.connect("m", server.gateway, protocol="tools")
    history = [TASK[0], user("Look.", images=[PICTURE])]
    reply = world.ask(model, history)
    first, second = (call.id for call in reply.tool_calls)
    world.converse(
        model, [*history, stored(reply), user("a", call_id=first, images=[CHART]), user("b", call_id=second)], 2
    )
    body = server.requests[-1].body.decode()
    for image in (PICTURE, CHART):
        assert (body.count(image.data), f"cannot see the image {image.name}" in body) == (sees_images, not sees_images)
    assert len(server.refusals) == len(world.seen(Notice)) == (0 if sees_images else 2)
    assert_each_begins_with_the_last(server.accepted)


@each_api
@pytest.mark.parametrize("effort", ["none", "minimal", "low", "medium", "high", "xhigh", "max"])
@pytest.mark.parametrize("name", ["m", "claude-haiku-4-5"])
def test_every_effort_is_valid(world, serve, api, effort, name):
    server = serve(api, ["Done."])
    world.ask(world.connect(name if api == "messages" else "m", server.gateway, effort=effort, max_tokens=4000))
    assert not server.refusals


@each_api
def test_the_makers_sdk_reads_the_stream_as_astra_does(world, serve, api):
    turn = Turn("Look.", bash("ls", "pwd").calls, "Hm, so.")
    server = serve(api, [turn, turn])
    reply = world.ask(world.connect("m", server.gateway, protocol="tools"))
    body = {name: value for name, value in server.requests[0].json.items() if name != "stream"}
    options = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
    if api == "messages":
        with (
            anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), **options) as client,
            client.messages.stream(**body) as stream,
        ):
            thinking, text, *calls = stream.get_final_message().content
        read = thinking.thinking, text.text, [call.input for call in calls]
    elif api == "responses":
        with openai.OpenAI(base_url=server.url, **options) as client, client.responses.stream(**body) as stream:
            thinking, text, *calls = stream.get_final_response().output
        read = thinking.summary[0].text, text.content[0].text, [json.loads(call.arguments) for call in calls]
    else:
        with openai.OpenAI(base_url=server.url, **options) as client, client.chat.completions.stream(**body) as stream:
            message = stream.get_final_completion().choices[0].message
        read = (
            message.reasoning_content,
            message.content,
            [json.loads(c.function.arguments) for c in message.tool_calls],
        )
    thought = "".join(event.text for event in world.seen(ReplyText) if event.reasoning)
    assert read == (thought, reply.text, [json.loads(call.arguments) for call in reply.tool_calls])
    assert read == ("Hm, so.", "Look.", [{"command": "ls"}, {"command": "pwd"}])


DAMAGE = {
    "dropped thinking": (MessagesServer, lambda body: body["messages"][1]["content"].pop(0)),
    "altered thinking": (MessagesServer, lambda body: body["messages"][1]["content"][0].update(thinking="Other.")),
    "misplaced thinking": (MessagesServer, lambda body: body["messages"][1]["content"].reverse()),
    "another prefix": (MessagesServer, lambda body: body.update(system="Other.")),
    "no tool_result": (MessagesServer, lambda body: body["messages"][2]["content"].pop()),
    "dropped item": (ResponsesServer, lambda body: body["input"].pop(1)),
    "altered item": (ResponsesServer, lambda body: body["input"][1].update(encrypted_content="other")),
    "misplaced item": (ResponsesServer, lambda body: body["input"].append(body["input"].pop(1))),
    "no output": (ResponsesServer, lambda body: body["input"].pop()),
    "dropped field": (ChatServer, lambda body: body["messages"][2].pop("reasoning_content")),
    "no tool message": (ChatServer, lambda body: body["messages"].pop()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_servers_refuse_a_damaged_history(world, damage):
    kind, harm = DAMAGE[damage]
    server = world.start(kind([bash("ls", "pwd"), "Done.", "Done."]))
    world.converse(world.connect("m", server.gateway, protocol="tools"), TASK, 2)
    harm(body := copy.deepcopy(server.requests[-1].json))
    assert httpx.post(server.gateway, json=body, trust_env=False).status_code == 400
    assert len(server.refusals) == 1


@pytest.mark.parametrize(
    "change", [{"model": 1}, {"unknown": 1}, {"input": [{"role": "user"}]}, {"reasoning": {"effort": "huge"}}]
)
def test_the_type_check_can_fail(change):
    valid = {"model": "m", "stream": True, "input": [{"role": "user", "content": "Hi."}]}
    assert not faults(valid, REQUEST_TYPES["/responses"])
    assert faults(valid | change, REQUEST_TYPES["/responses"])
