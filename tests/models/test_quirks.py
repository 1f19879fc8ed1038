"""The ways in which services that speak chat completions differ: reasoning, endings, errors, caps and caches."""

import json

import pytest

from astra.errors import ContextWindowError, ModelError, RateLimitError, ServerError, Stop
from astra.events import ModelRetry
from astra.frontends.evals.scripted_model import say, whole
from astra.messages import Image
from tests.models.servers import ChatServer, Turn, bash
from tests.models.support import RESPONDS_HI, TASK, claude, delta, refuse, stored, stream, text_block, user

CACHE = {"type": "ephemeral"}


def thinking(text, **fields):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]} | fields


def block(text, signature=""):
    return {"type": "thinking", "thinking": text, "signature": signature}


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([{"reasoning": "h"}, {"reasoning": "m"}], {"reasoning": "hm"}),
        (
            [{"content": [thinking("h")]}, {"content": [thinking("m", signature="s")]}],
            {"content": [thinking("hm", signature="s"), {"type": "text", "text": "Hi"}]},
        ),
        (
            [{"extra_content": {"google": {"thought_signature": "s"}}}],
            {"extra_content": {"google": {"thought_signature": "s"}}},
        ),
        (
            [{"reasoning": t, "reasoning_details": [{"type": "reasoning.summary", "summary": t}]} for t in "hm"],
            {"reasoning_details": [{"type": "reasoning.summary", "summary": "hm"}]},
        ),
        (
            [
                {"thinking_blocks": [piece]}
                for piece in (block("h"), block("m"), block("", "s"), block("2"), block("2", "t"))
            ],
            {"thinking_blocks": [block("hm", "s"), block("2", "t")]},
        ),
    ],
)
def test_reasoning_goes_back_in_the_place_that_it_came_from(world, pieces, expected):
    model = world.model(stream(*(delta(**piece) for piece in pieces), delta("stop", content="Hi")), "ok")
    world.converse(model, TASK, 2)
    assert world.sent[1]["messages"][2] == {"role": "assistant", "content": "Hi"} | expected


def test_claude_behind_a_gateway_loses_its_signed_thinking_at_a_digest(world):
    model = world.model(
        stream(delta("stop", content="Hi", thinking_blocks=[block("hm", "s")])), "a", "b", name="claude"
    )
    history = world.converse(model, TASK, 2)
    world.ask(model, [*TASK, user("A digest.", keeps_from=2), *history[2:]])
    assert ["thinking_blocks" in json.dumps(sent) for sent in world.sent] == [False, True, False]


@pytest.mark.parametrize("complaint", ["property 'reasoning_content' is unsupported", "Invalid message."])
def test_a_service_that_takes_no_reasoning_back_is_soon_sent_none(world, complaint):
    def answer(request):
        is_plain = b"reasoning_content" not in request.body
        return (
            stream(delta("stop", content="Hi", reasoning_content=str(request.time))) if is_plain else refuse(complaint)
        )

    world.converse(world.model(*[answer] * 20), TASK, 8)
    assert len(world.sent) == 8 + 2


def test_a_service_that_wants_reasoning_with_another_models_calls(world):
    history = world.converse(
        world.connect("other", world.start(ChatServer([bash("ls")])).url, protocol="tools"), TASK, 1
    )
    complaint = refuse("thinking is enabled but reasoning_content is missing in assistant tool call message")
    world.reply(complaint, "ok", messages=history, protocol="tools")
    assert world.sent[1]["messages"][2]["reasoning_content"] == " "


def test_calls_that_share_an_id_stay_apart(world):
    calls = [{"index": n, "id": "same", "function": {"name": "bash", "arguments": "{}"}} for n in range(2)]
    first, second = world.reply(stream(delta("tool_calls", tool_calls=calls)), protocol="tools").tool_calls
    assert (first.id != second.id, first.arguments, second.arguments) == (True, "{}", "{}")


GREP = "grep -r authentication_error insufficient_quota rate_limit 'prompt is too long' max_tokens"
FAILED_CALL = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": GREP}


@pytest.mark.parametrize(
    ("response", "failure"),
    [
        (say("x", "content_filter"), "refusal"),
        (say(None, "content_filter: PROHIBITED_CONTENT"), "refusal"),
        (say(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), "malformed_call"),
        (say(None, "malformed_function_call"), "malformed_call"),
        (
            stream({"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
            "malformed_call",
        ),
        (whole({"error": FAILED_CALL}, 400), "malformed_call"),
        (stream({"error": FAILED_CALL}), "malformed_call"),
        (refuse(f"GroqException - {json.dumps({'error': FAILED_CALL})}"), "malformed_call"),
        (refuse(f"error parsing tool call: raw='{GREP}'", 500), "malformed_call"),
        (refuse(f"Failed to parse input at pos 3: {GREP}", 500), "malformed_call"),
    ],
)
def test_a_refusal_or_a_malformed_call_is_a_reply(world, response, failure):
    reply = world.reply(response, protocol="tools")
    assert (reply.failure, reply.cut_off, len(world.sent)) == (failure, False, 1)


def test_the_model_is_shown_the_call_that_failed(world):
    assert world.reply(whole({"error": FAILED_CALL}, 400), name="groq/m").text == GREP


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (refuse("Not allowed.", failed_generation=GREP), ModelError),
        (refuse("Flagged.", 403, metadata={"flagged_input": GREP}), ModelError),
        (whole({"detail": [{"msg": "Bad value", "input": {"content": GREP, "type": "rate_limit"}}]}, 422), ModelError),
        (refuse(str([{"msg": "Bad value", "input": GREP}])), ModelError),
        (refuse("There is no tool called 'grep authentication_error rate_limit'."), ModelError),
        (stream(delta("error", content=GREP) | {"error": {"message": "Gone"}}), ServerError),
    ],
)
def test_text_that_an_error_repeats_does_not_decide_its_kind(world, response, kind):
    with pytest.raises(Stop) as failure:
        world.reply(*[response] * 3)
    assert type(failure.value) is kind
    assert all(sent == world.sent[0] for sent in world.sent)


def test_groq_gets_a_cap_that_fits_its_allowance(world):
    def free_tier(prompt):
        def answer(request):
            wanted = prompt + request.json["max_completion_tokens"]
            message = f"Request too large on tokens per minute (TPM): Limit 8000, Requested {wanted}"
            return refuse(message, 413, code="rate_limit_exceeded") if wanted > 8000 else "ok"

        return answer

    model = world.model(free_tier(3000), free_tier(3000), free_tier(7000), name="groq/m")
    assert world.ask(model).text == "ok"
    with pytest.raises(ContextWindowError):
        world.ask(model)
    assert [sent["max_completion_tokens"] for sent in world.sent] == [16384, 4096, 4096]


def test_claude_behind_a_gateway_is_cached_in_whichever_way_the_gateway_takes(world):
    model = world.model(
        refuse("cache_control: Extra inputs are not permitted"), refuse("Send strings."), "ok", name="claude-x"
    )
    world.ask(model)
    marked = [{"type": "text", "text": "Fix it.", "cache_control": CACHE}]
    places = [(sent.get("cache_control"), sent["messages"][-1]["content"]) for sent in world.sent]
    assert places == [(CACHE, "Fix it."), (None, marked), (None, "Fix it.")]


@pytest.mark.parametrize(
    "counts",
    [
        {"prompt_cache_hit_tokens": 60},
        {"cached_tokens": 60},
        {"num_cached_tokens": 60},
        {"prompt_token_details": {"cached_tokens": 60}},
        {"cache_read_input_tokens": 60, "prompt_tokens_details": {"cached_tokens": 60}},
        {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "prompt_tokens": 10},
    ],
)
def test_cache_hits_count_under_any_name(world, counts):
    usage = world.reply(say("x", **counts)).usage
    assert (usage.prompt_tokens, usage.cache_read_tokens, usage.completion_tokens) == (100, 60, 10)
    assert usage.cache_write_tokens == counts.get("cache_creation_input_tokens", 0)


@pytest.mark.parametrize(
    "refusal",
    [
        refuse("image input is not supported - hint: you may need to provide the mmproj", 500),
        refuse("No endpoints found that support image input", 404),
        refuse("Payload Too Large", 413),
    ],
)
def test_only_the_image_that_was_refused_is_left_out(world, refusal):
    good, bad = (Image(name=name, media_type="image/png", data=name * 2) for name in ("good", "huge"))
    model = world.model("a", refusal, "b")
    world.ask(model, [*world.converse(model, [user("One.", images=[good])], 1), user("Two.", images=[bad])])
    last = world.server.requests[-1].body
    assert (b"goodgood" in last, b"hugehuge" in last, world.seen(ModelRetry)) == (True, False, [])


def test_an_image_does_not_count_as_text_against_ollamas_window(world):
    loaded = whole({"models": [{"name": "m", "context_length": 4096}]})
    picture = Image(name="a.png", media_type="image/png", data="A" * 100_000)
    assert world.reply(loaded, "ok", name="ollama/m", messages=[user("See.", images=[picture])]).text == "ok"


def test_thinking_that_was_cut_off_before_its_signature_is_not_sent_back(world):
    unsigned = claude(({"type": "thinking", "thinking": ""}, {"thinking": "hm"}), stop="max_tokens")
    model = world.model(unsigned, claude(text_block("ok")), name="anthropic/m")
    world.ask(model, [*TASK, stored(world.ask(model)), user("Go on.")])
    assert world.sent[1]["messages"][1] == {"role": "assistant", "content": "(empty)"}


def test_a_server_behind_openais_variable_may_speak_only_chat(world):
    server = world.start(ChatServer([Turn("a"), Turn("b")]))
    world.move("openai", server.url)
    world.converse(world.connect("openai/m"), TASK, 2)
    assert [request.path for request in server.requests] == ["/v1/responses", *["/v1/chat/completions"] * 2]


@pytest.mark.parametrize(
    "refusal",
    [
        refuse("Request exceeds the maximum size", 413),
        refuse("Too many images provided. This model supports up to 5 images"),
        refuse("Total number of images exceeds the maximum allowed of 8."),
        refuse("At most 2 image(s) may be provided in one prompt."),
    ],
)
def test_older_images_make_room_for_the_latest(world, refusal):
    def answer(request):
        return refusal if request.body.count(b"base64") > 2 else "ok"

    model, history = world.model(*[answer] * 9), TASK
    for number in range(6):
        image = Image(name="shot.png", media_type="image/png", data=f"picture{number}")
        history = world.converse(model, [*history, user("See.", images=[image])], 1)
        assert image.data.encode() in world.server.requests[-1].body


def test_a_field_that_responses_will_not_take_back_does_not_end_the_session(world):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e", "status": "completed"}
    thought = whole({"output": [reasoning, {"type": "message", "content": [{"type": "output_text", "text": "hi"}]}]})
    model = world.model(thought, refuse("Unknown parameter: 'input[1].phase'."), RESPONDS_HI, name="openai/m")
    world.converse(model, TASK, 2)
    assert world.sent[1]["input"][1] == {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"}
    assert world.sent[2]["input"][1] == {"role": "assistant", "content": "hi"}


@pytest.mark.parametrize(("wait", "delay"), [("try again in 20ms.", 0.02), ("retry after 0.03 seconds.", 0.03)])
def test_a_rate_limit_inside_a_stream_gives_its_wait_in_words(world, wait, delay):
    failed = {"error": {"code": "rate_limit_exceeded", "message": f"Rate limit reached. Please {wait}"}}
    world.reply(stream({"type": "response.failed", "response": failed}), RESPONDS_HI, name="openai/m")
    assert [retry.delay for retry in world.seen(ModelRetry)] == [delay]


def test_a_long_wait_in_words_stops_the_run(world):
    with pytest.raises(RateLimitError, match="wait of 78 minutes"):
        world.reply(stream({"error": {"code": "too_many_requests", "message": "Please try again in 1h18m0s."}}))


def test_a_paused_turn_is_not_taken_for_a_finished_one(world):
    assert world.reply(claude(text_block("I will search."), stop="pause_turn"), name="anthropic/m").cut_off


def test_a_malformed_call_does_not_make_a_known_price_unknown(world):
    costs = [
        world.reply(whole({"error": FAILED_CALL}, 400), name=name).usage.cost
        for name in ("groq/openai/gpt-oss-120b", "groq/m")
    ]
    assert costs == [0, None]
