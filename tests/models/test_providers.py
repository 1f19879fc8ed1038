"""Each provider's requests, streams and errors, in the shapes that their makers and users have written down."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.errors import BadKeyError, ContextWindowError, ModelError, QuotaError, RateLimitError, ServerError, Stop
from astra.events import ModelRetry, ReplyText
from astra.frontends.evals.scripted_model import Response, events, whole
from astra.messages import Usage
from astra.models.base import SideUsage
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse
from astra.models.formats.anthropic import Messages
from astra.models.formats.chat import ChatCompletions
from astra.models.formats.responses import Responses
from astra.models.lenient_json import encode
from tests.models.support import KEY, claude, delta, stream, text_block, user

COUNTS = {"prompt_tokens": 1000, "completion_tokens": 50}
DETAILED = COUNTS | {
    "prompt_tokens_details": {"cached_tokens": 600},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
THINKING_PART = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
GEMINI_COUNTS = COUNTS | {
    "completion_tokens": 30,
    "total_tokens": 1050,
    "prompt_tokens_details": {"cached_tokens": 600},
}
SAYS_HI = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
RESPONSES_COUNTS = {
    "input_tokens": 1000,
    "output_tokens": 50,
    "input_tokens_details": {"cached_tokens": 600},
    "output_tokens_details": {"reasoning_tokens": 20},
}


def last(usage):
    return {"choices": [], "usage": usage}


STREAMS = {
    "openai": stream(
        {"type": "response.output_text.delta", "delta": "H"},
        {"type": "response.completed", "response": {"output": [SAYS_HI], "usage": RESPONSES_COUNTS}},
    ),
    "anthropic": claude(
        text_block("Hi"), input_tokens=400, cache_read_input_tokens=600, output_tokens_details={"thinking_tokens": 20}
    ),
    "gemini": stream(delta(content="H", usage=COUNTS), delta("stop", content="i", usage=GEMINI_COUNTS), "[DONE]"),
    "groq": stream(delta(reasoning="hm"), delta(content="Hi"), delta("stop") | {"x_groq": {"usage": DETAILED}}),
    "mistral": stream(
        delta(content=[THINKING_PART]),
        delta(content=[{"type": "text", "text": "H"}]),
        delta("stop", DETAILED, content="i"),
    ),
    "openrouter": Response(
        [": OPENROUTER PROCESSING\n\n", *events(delta("stop", content="Hi"), delta(usage=DETAILED))]
    ),
    "llamacpp": stream(delta(content=None), delta(reasoning_content="hm"), delta("stop", content="Hi"), last(DETAILED)),
    "vllm": stream(delta(reasoning="hm"), delta("stop", content="Hi"), last(DETAILED), "[DONE]"),
}


@pytest.mark.parametrize("provider", STREAMS)
def test_stream_and_usage(world, provider):
    reply = world.reply(STREAMS[provider], name=f"{provider}/unlisted", max_tokens=77)
    assert (reply.text, reply.model) == ("Hi", f"{provider}/unlisted")
    assert reply.usage == Usage(prompt_tokens=1000, completion_tokens=50, cache_read_tokens=600, reasoning_tokens=20)
    assert "".join(event.text for event in world.seen(ReplyText) if not event.reasoning) == "Hi"
    [sent] = world.sent
    assert sent["model"] == "unlisted"
    assert sent[{"openai": "max_output_tokens", "groq": "max_completion_tokens"}.get(provider, "max_tokens")] == 77
    assert ("stream_options" in sent) == (provider not in ("openai", "anthropic", "mistral", "openrouter"))


def test_anthropic_caches_and_prices_its_cache(world):
    script = claude(text_block("Hi"), cache_read_input_tokens=9000, cache_creation_input_tokens=400)
    usage = world.reply(script, name="anthropic/claude-haiku-4-5").usage
    assert usage.prompt_tokens == 9410
    assert usage.cost == pytest.approx((10 + 9000 * 0.1 + 400 * 1.25 + 50 * 5) / 1e6)
    [request] = world.server.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert "authorization" not in request.headers
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.json["cache_control"] == {"type": "ephemeral"}
    assert request.json["max_tokens"]
    assert (request.json["system"], request.json["messages"]) == ("Be brief.", [{"role": "user", "content": "Fix it."}])


def test_anthropic_endings(world):
    name = "anthropic/m"
    assert world.reply(claude(text_block("Hi"), stop="max_tokens"), name=name).cut_off
    body = {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    assert world.reply(claude(text_block("Half"), stop=None), whole(body), name=name).text == "Hi"
    assert world.seen(SideUsage)[0].usage.prompt_tokens == 10
    with pytest.raises(ContextWindowError):
        world.reply(claude(text_block("Hi"), stop="model_context_window_exceeded"), name=name)


def test_responses_text_is_read_once_and_messages_stay_apart(world):
    done = {"type": "response.completed", "response": {"output": [{"type": "reasoning"}, SAYS_HI, SAYS_HI]}}
    reply = world.reply(stream({"type": "response.output_text.delta", "delta": "Hi"}, done), name="openai/m")
    assert (reply.text, reply.provider_state) == ("Hi\n\nHi", None)


def test_openrouter_caches_claude_and_reports_the_whole_cost(world):
    usage = COUNTS | {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
    reply = world.reply(stream(delta("stop", usage)), name="openrouter/anthropic/claude-sonnet-5")
    assert reply.usage.cost == pytest.approx(0.21)
    assert "cache_control" in world.sent[0]
    world.reply("x", name="openrouter/openai/gpt-5")
    assert "cache_control" not in world.sent[0]


def test_ollama_is_not_left_to_drop_the_task(world):
    loaded = whole({"models": [{"name": "qwen:latest", "context_length": 4096}]})
    lost_error = stream(delta(content="Ha"), delta(content=""))
    model = world.model(whole({"models": []}), lost_error, "Hi", loaded, name="ollama/qwen")
    assert world.ask(model).text == "Hi"
    with pytest.raises(ContextWindowError, match="OLLAMA_CONTEXT_LENGTH"):
        world.ask(model, [user("word " * 5000)])
    assert world.server.requests[-1].path == "/api/ps"


def test_context_windows(world):
    assert world.model(name="gpt-4o").context_window() == 128_000
    assert world.model(name="scripted").context_window() is None
    assert not world.server.requests
    assert world.model(whole({"data": [{"id": "m", "max_model_len": 900}]}), name="vllm/m").context_window() == 900
    assert world.model(whole({}, 404), name="llamacpp/m").context_window() is None


def error(message="", **fields):
    return {"error": {"message": message} | fields}


def gemini_quota(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "0.01s"}]
    return [error("You exceeded your current quota, check billing", status="RESOURCE_EXHAUSTED", details=details)]


ERRORS = [
    ("openai", 400, error(code="context_length_exceeded"), ContextWindowError),
    ("openai", 401, error("Incorrect API key", code="invalid_api_key"), BadKeyError),
    ("openai", 429, error(code="insufficient_quota"), QuotaError),
    ("openai", 429, error(code="project_spend_limit_exceeded"), QuotaError),
    ("openai", 429, error(code="rate_limit_exceeded"), RateLimitError),
    ("openai", 429, error("Request too large for gpt-5", code="rate_limit_exceeded"), ContextWindowError),
    ("openai", 200, error("The server had an error"), ServerError),
    ("openai", 200, {"type": "error", "code": "rate_limit_exceeded", "message": "Slow"}, RateLimitError),
    ("openai", 200, {"type": "response.failed", "response": error(code="server_error")}, ServerError),
    ("openai", 200, {"type": "response.failed", "response": error(code="invalid_prompt")}, ModelError),
    ("openai", 200, {"type": "response.failed", "response": error(code="context_length_exceeded")}, ContextWindowError),
    ("groq", 404, error("No such model"), ModelError),
    ("anthropic", 400, error("prompt is too long: 9 tokens > 8 maximum"), ContextWindowError),
    ("anthropic", 400, error("Your credit balance is too low"), QuotaError),
    ("anthropic", 400, error("You have reached your specified API usage limits"), QuotaError),
    (
        "anthropic",
        429,
        error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        QuotaError,
    ),
    ("anthropic", 429, error(type="rate_limit_error"), RateLimitError),
    ("anthropic", 529, error(type="overloaded_error"), ServerError),
    ("anthropic", 200, {"type": "error"} | error(type="overloaded_error"), ServerError),
    ("gemini", 400, [error("Please pass a valid API key", status="INVALID_ARGUMENT")], BadKeyError),
    ("gemini", 400, [error("The input token count (1200000) exceeds the maximum")], ContextWindowError),
    ("gemini", 429, gemini_quota("GenerateRequestsPerMinutePerProject"), RateLimitError),
    ("gemini", 429, gemini_quota("GenerateRequestsPerDayPerProject"), QuotaError),
    ("groq", 400, error("Please reduce the length of the messages or completion."), ContextWindowError),
    ("groq", 413, error("Request too large", code="rate_limit_exceeded"), ContextWindowError),
    ("groq", 429, error("Limit on tokens per minute. Upgrade today at /settings/billing"), RateLimitError),
    ("groq", 429, error("Limit on tokens per day"), QuotaError),
    ("groq", 200, {"choices": [], "x_groq": {"error": "over capacity"}}, ServerError),
    ("mistral", 400, {"object": "error", "message": "Prompt too large for model with 9 context"}, ContextWindowError),
    ("mistral", 401, {"detail": "Unauthorized"}, BadKeyError),
    ("mistral", 422, {"object": "error", "message": {"detail": [{"type": "missing"}]}}, ModelError),
    ("mistral", 429, {"object": "error", "message": "capacity exceeded", "code": "3505"}, RateLimitError),
    ("mistral", 200, delta("error"), ServerError),
    ("openrouter", 402, error("Insufficient credits", code=402), QuotaError),
    ("openrouter", 403, error("Flagged by moderation", code=403), ModelError),
    ("openrouter", 200, delta("error") | error("Upstream is busy", code=429), RateLimitError),
    ("openrouter", 200, delta("error") | error("Gone", code="server_error"), ServerError),
    ("llamacpp", 400, error(type="exceed_context_size_error", code=400), ContextWindowError),
    ("llamacpp", 503, error("Loading model", type="unavailable_error"), ServerError),
    ("vllm", 401, {"error": "Unauthorized"}, BadKeyError),
    ("vllm", 200, error("longer than the maximum model length", code=400), ContextWindowError),
]


@pytest.mark.parametrize(("provider", "status", "body", "kind"), ERRORS)
def test_errors_are_told_apart(world, provider, status, body, kind):
    response = stream(body, "[DONE]") if status == 200 else whole(body, status)
    with pytest.raises(Stop) as failure:
        world.reply(*[response] * 3, name=f"{provider}/m")
    assert type(failure.value) is kind
    assert len(world.sent) == (3 if kind in (RateLimitError, ServerError) else 1)


def test_delays_that_are_not_a_plain_429(world):
    world.reply(whole(gemini_quota("PerMinute"), 429), whole(error("In flight"), 402, {"Retry-After": "0.02"}), "ok")
    assert [retry.delay for retry in world.seen(ModelRetry)] == [0.01, 0.02]


def shaped(fields, words):
    """JSON that uses the right names in the wrong ways."""
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*words.split(), "\ud800"])
    names = st.sampled_from(fields.split())
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=12
    )


JUNK = shaped(
    "type text thinking index id function name arguments input partial_json extra_content cached_tokens message code",
    "text thinking tool_use reasoning.text message function_call reasoning",
)
DELTAS = st.dictionaries(
    st.sampled_from(["content", "reasoning", "reasoning_details", "thinking_blocks", "tool_calls"]), JUNK
)
USAGES = st.dictionaries(st.sampled_from(["prompt_tokens", "prompt_tokens_details", "input_tokens", "cost"]), JUNK)
KINDS = st.sampled_from(
    ["message", "content_block_start", "content_block_delta", "response.output_item.done", "response.completed", ""]
)
CHUNKS = st.fixed_dictionaries(
    {"choices": st.tuples(st.fixed_dictionaries({"delta": DELTAS})).map(list), "usage": USAGES, "type": KINDS},
    optional={"content_block": JUNK, "delta": JUNK, "content": JUNK, "error": JUNK, "item": JUNK, "output": JUNK},
)


@given(st.lists(CHUNKS | JUNK, max_size=3))
def test_no_shape_of_event_gives_a_traceback_or_an_unstorable_reply(chunks):
    for wire in (ChatCompletions(lambda _: None), Messages(lambda _: None), Responses(lambda _: None)):
        for chunk in chunks:
            wire.feed(chunk)
        reply = wire.reply("m", wire.usage())
        stored = f"{reply.text}{[call.model_dump_json() for call in reply.tool_calls]}{reply.usage.model_dump_json()}"
        assert stored.encode()
        assert 0 <= reply.usage.cache_read_tokens <= reply.usage.prompt_tokens
    for chunk in chunks:
        assert isinstance(ErrorResponse(200, encode(chunk).decode()).to_error(Endpoint("m", "http://x")), Stop)
