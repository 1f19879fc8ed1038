"""Streams, retries and interruption, over real HTTP."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from astra.base.threads import background
from astra.errors import ContextWindowError, ModelError, RateLimitError, ServerError, Status, Stop
from astra.events import ModelRetry, ReplyText
from astra.frontends.evals.scripted_model import Response, events, say, whole
from astra.messages import Message
from astra.models.base import SideUsage
from astra.models.client import connect
from astra.models.endpoint import Endpoint
from astra.models.prices import Price
from tests.models.support import KEY, SHORT_TIMEOUTS, TASK, delta, stream, user

pytestmark = pytest.mark.thorough

WHOLE = {"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 7}}


def refuse(message, status=400, **headers):
    return whole({"error": {"message": message}}, status, {key.replace("_", "-"): headers[key] for key in headers})


def endless(piece, first=()):
    yield from first
    while True:
        yield piece
        time.sleep(0.01)


def test_text_is_emitted_while_the_reply_is_still_streaming(world):
    heard = threading.Event()

    def body():
        yield from events(delta(reasoning_content="hm"), delta(content="one "))
        yield from events(delta("stop", content="two" if heard.wait(5) else "late"), "[DONE]")

    def listen(event):
        world.events.append(event)
        if event.text == "one ":
            heard.set()

    assert world.model(Response(body())).complete(TASK, listen, world.cancel).text == "one two"
    assert world.events == [ReplyText("hm", reasoning=True), ReplyText("one "), ReplyText("two")]


def test_calls_share_one_connection_even_after_a_refusal(world):
    model = world.model("a", refuse("busy", 503), "b", whole(WHOLE), "c")
    assert [world.ask(model).text for _ in range(4)] == ["a", "b", "whole", "c"]
    assert world.server.connections == 1


@pytest.mark.parametrize("body", [json.dumps(WHOLE), "\ufeff\n\n" + json.dumps(WHOLE, indent=2)])
def test_whole_reply_whatever_its_content_type(world, body):
    reply = world.reply(Response([body]))
    assert (reply.text, reply.usage.prompt_tokens) == ("whole", 7)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_line_ending_and_any_split(world, newline):
    text = "é\u2028\x85字"
    body = f": hi\n\nid: 1\ndata:{json.dumps(delta('stop', content=text), ensure_ascii=False)}\n\n"
    assert world.reply(Response(list(body.replace("\n", newline)))).text == text


def test_surrogates_are_joined_or_replaced_both_ways(world):
    script = stream(delta(content="\ud83d"), delta("stop", content="\ude00 \ud800"))
    assert world.reply(script, messages=[user("bad \udcff")]).text == "😀 \ufffd"
    assert world.sent[0]["messages"][0]["content"] == "bad ?"


@pytest.mark.parametrize(
    "broken",
    [
        stream(delta(content="half")),
        stream(delta(content="half"), "[DONE]"),
        stream(delta(content="rm -rf /tmp"), '{"choices": [{"de', delta("stop", content="/x")),
        Response([json.dumps(WHOLE)[:-20]]),
        Response([]),
    ],
)
def test_broken_reply_is_discarded(world, broken):
    assert world.reply(broken, "whole").text == "whole"
    assert len(world.seen(ModelRetry)) == 1


def test_finished_reply_needs_neither_done_nor_an_end(world):
    assert world.reply(stream(delta("stop", content="a"))).text == "a"
    assert world.reply(Response(endless(": ping\n\n", events(delta("stop", content="b"))))).text == "b"
    assert world.reply(Response(endless(": ping\n\n", say("c").body))).usage.prompt_tokens == 100


@pytest.mark.parametrize("heartbeat", [": ping\n\n", events(delta(content=""))[0], " "])
def test_heartbeats_are_not_progress(world, heartbeat):
    assert world.reply(Response(endless(heartbeat)), "alive", timeouts={"stall": 1}).text == "alive"
    assert "too long" in world.seen(ModelRetry)[0].reason


def test_trickle_meets_the_overall_deadline(world):
    trickle = Response(endless(events(delta(content="."))[0]))
    assert world.reply(trickle, "alive", timeouts={"attempt": 1}).text == "alive"


@pytest.mark.parametrize(
    "flood", [events(delta(content="x" * 500_000))[0], "x" * 1_000_000], ids=["text", "no newline"]
)
def test_endless_reply_is_refused(world, flood):
    with pytest.raises(ModelError, match=r"2,000,000 characters|64 MB"):
        world.reply(Response(endless(flood)), timeouts={"stall": 60})
    assert len(world.sent) == 1


@pytest.mark.parametrize(("finish", "cut_off"), [("length", True), ("content_filter", False), ("stop", False)])
def test_cut_off(world, finish, cut_off):
    assert world.reply(say("x", finish)).cut_off is cut_off


def test_null_content_is_empty_and_never_sent_back(world):
    history = [*TASK, Message(role="assistant", content=""), user(" \n"), Message(role="exit", content="x")]
    assert world.reply(say(None), messages=history).text == ""
    assert [bool(message["content"].strip()) for message in world.sent[0]["messages"]] == [True] * 4


@pytest.mark.parametrize(
    ("headers", "delay"),
    [
        ({"Retry_After": "0.05"}, 0.05),
        ({"Retry_After": "9", "retry_after_ms": "20"}, 0.02),
        ({"Retry_After": formatdate(0, usegmt=True)}, 0),
        *[({"Retry_After": junk}, 0) for junk in ("soon", "nan", "-5", "inf", "1 Jan 99999 00:00")],
    ],
)
def test_short_wait_is_honoured(world, headers, delay):
    assert world.reply(refuse("Slow down", 429, **headers), "ok").text == "ok"
    assert [retry.delay for retry in world.seen(ModelRetry)] == [delay]
    assert world.server.requests[1].time - world.server.requests[0].time >= delay


@pytest.mark.parametrize("after", ["86400", formatdate(4e9, usegmt=True)])
def test_long_wait_stops_the_run(world, after):
    with pytest.raises(RateLimitError, match="minutes"):
        world.reply(refuse("Slow down", 429, Retry_After=after))
    assert not world.events


def test_web_page_is_not_retried(world):
    with pytest.raises(ModelError, match="base URL"):
        world.reply(Response(["<!doctype html>"]), "unused")


def test_a_model_without_tools_gets_the_remedy_named(world):
    with pytest.raises(ModelError, match="--protocol text"):
        world.reply(refuse("No endpoints found that support tool use.", 404), protocol="tools")


def test_retries_end(world):
    with pytest.raises(ServerError, match="3 attempts"):
        world.reply(*[refuse("down", 500)] * 9)
    assert len(world.sent) == 3


def test_address_that_never_answered_fails_early(world):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = connect(Endpoint("m", f"http://127.0.0.1:{unused.getsockname()[1]}"), timeouts=SHORT_TIMEOUTS)
        with closing(model), pytest.raises(ServerError, match="Cannot reach"):
            world.ask(model)
    assert len(world.seen(ModelRetry)) == 1


def test_bad_parameter_and_overflow_are_not_retried(world):
    with pytest.raises(ModelError, match="bad temperature") as failure:
        world.reply(refuse("bad temperature"), "unused")
    assert type(failure.value) is ModelError
    with pytest.raises(ContextWindowError):
        world.reply(refuse("maximum context length is 8; lower max_tokens"), "unused")
    assert len(world.sent) == 1


@pytest.mark.parametrize(
    ("max_tokens", "complaint", "expected"),
    [
        (99, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", {"max_completion_tokens": 99}),
        (None, "max_tokens is required", {"max_tokens": 32000}),
        (16000, "max_tokens is too large: at most 8192", {"max_tokens": 8000}),
    ],
)
def test_the_token_limit_is_adapted_to_the_service_and_stays_so(world, max_tokens, complaint, expected):
    model = world.model(refuse(complaint), "a", "b", max_tokens=max_tokens)
    assert [world.ask(model).text for _ in "ab"] == ["a", "b"]
    assert {name: value for name, value in world.sent[2].items() if name.startswith("max")} == expected


def test_service_that_cannot_stream(world):
    assert world.reply(refuse("stream_options: no", 422), refuse("Streaming is off"), whole(WHOLE)).text == "whole"
    assert set(world.sent[-1]) == {"model", "messages"}


def test_adapting_ends(world):
    with pytest.raises(ModelError):
        world.reply(*[refuse("max_tokens too large, stream_options, stream, reasoning_effort")] * 99, protocol="tools")
    assert len(world.sent) < 12


@pytest.mark.parametrize("phase", ["handshake", "headers", "stream", "backoff"])
def test_cancel_in_any_phase(world, phase):
    reason, emitted = Stop(Status.INTERRUPTED, "stop"), threading.Event()

    def cancel_once_in_the_phase():
        try:
            if phase in ("stream", "backoff"):
                assert emitted.wait(30)
                return None
            peer = silent.accept()[0]
            assert peer.recv(1)
            return peer
        finally:
            world.cancel.request(reason)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        if phase == "stream":
            model = world.model(Response(endless(": ping\n\n", events(delta(content="a")))))
        elif phase == "backoff":
            model = world.model(refuse("busy", 429, Retry_After="100"))
        else:
            model = connect(Endpoint("m", f"http{'s' * (phase == 'handshake')}://127.0.0.1:{silent.getsockname()[1]}"))
        cancelling = background(cancel_once_in_the_phase)
        with closing(model), pytest.raises(Stop) as stop:
            model.complete(TASK, lambda _: emitted.set(), world.cancel)
        assert stop.value is reason
        if peer := cancelling.result():
            with peer:
                peer.settimeout(5)
                while phase == "headers" and peer.recv(9999):  # Times out unless the client has hung up.
                    pass
    assert phase != "stream" or world.server.hung_up.wait(5)


def test_key_follows_no_redirect_netrc_or_proxy(world, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", world.decoy.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ModelError, match="redirects"):
        world.reply(refuse("moved", 307, Location=world.decoy.url))
    assert world.server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert not world.decoy.requests


@pytest.mark.parametrize("status", [400, 401, 402, 429, 500])
def test_error_text_is_short_plain_and_keyless(world, status):
    with pytest.raises(ModelError) as failure:
        world.reply(*[refuse(f"\x1b[2J Bearer {KEY} or sk-test-****cdef " + "x" * 9999, status)] * 3)
    said = str(failure.value) + repr(world.events)
    assert not any(part in said for part in ("\x1b", "sk-test", "cdef"))
    assert len(str(failure.value)) < 700


@pytest.mark.parametrize(
    ("name", "script", "cost", "source"),
    [
        ("gpt-4o", say("x"), 100 * 2.5e-6 + 10 * 10e-6, "estimated"),
        ("gpt-4o", say("x", cost=0.5), 0.5, "reported"),
        ("gpt-4o", say("x", cost=0), 0, "reported"),
        ("gpt-4o", stream(delta("stop", content="x")), None, None),
        ("scripted", say("x", cost=float("nan")), None, None),
        ("Mine", say("x", prompt_tokens_details={"cached_tokens": 40}), (60 * 2 + 40 * 1 + 10 * 8) / 1e6, "estimated"),
        ("mine", say("x", cost=0.5), 0.5, "reported"),
        ("vllm/gpt-4o", say("x"), None, None),
    ],
)
def test_cost(world, name, script, cost, source):
    usage = world.reply(script, name=name, prices={"mine": Price(input=2, output=8, cache_read=1)}).usage
    assert (usage.cost, usage.cost_source) == (pytest.approx(cost), source)


def test_discarded_attempt_is_still_billed(world):
    reply = world.reply(stream(delta(content="half", usage={"prompt_tokens": 70, "cost": 0.25})), "whole")
    [side] = world.seen(SideUsage)
    assert (side.usage.prompt_tokens, side.usage.cost, reply.usage.prompt_tokens) == (70, 0.25, 100)


def test_heavy_libraries_load_only_when_needed(world):
    world.serve("hi", provider="vllm", key=None)
    script = """
import sys
from astra.models.endpoint import resolve
endpoint = resolve("vllm/m", None, None, print)
assert not {"httpx", "keyring"} & set(sys.modules)
from astra.cancel import Cancel
from astra.models.client import connect
assert connect(endpoint).complete([], print, Cancel()).text == "hi"
assert not {"genai_prices", "keyring"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_bug_on_the_requests_thread_reaches_the_caller(world, monkeypatch):
    monkeypatch.setattr("astra.models.transport._Connection.run", lambda *_: {}["bug"])
    with pytest.raises(KeyError):
        world.reply("Hello.")
