"""Thinking is on by default, `--effort` reaches each service in its own words, and a refusal of either ends no run."""

import pytest

from astra.events import Notice
from tests.models.support import RESPONDS_HI, claude, refuse, text_block

ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 16000}}
ENCRYPTED = {"include": ["reasoning.encrypted_content"]}


def settings_sent(world, name, *refusals, **options):
    answer = {"openai": RESPONDS_HI, "anthropic": claude(text_block("hi"))}.get(name.partition("/")[0], "hi")
    model = world.model(*refusals, answer, answer, name=name, **options)
    assert [world.ask(model).text for _ in "ab"] == ["hi", "hi"]
    assert world.sent[-1] == world.sent[-2]
    names = ("thinking", "output_config", "reasoning", "reasoning_effort", "include", "extra_body")
    return {name: value for name, value in world.sent[-1].items() if name in names}


@pytest.mark.parametrize(
    ("name", "effort", "expected"),
    [
        ("anthropic/claude-sonnet-5", None, ADAPTIVE),
        ("anthropic/claude-opus-4-6", "max", ADAPTIVE | {"output_config": {"effort": "max"}}),
        ("anthropic/claude-sonnet-5", "minimal", ADAPTIVE | {"output_config": {"effort": "low"}}),
        ("anthropic/claude-sonnet-5", "none", {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-haiku-4-5-20251001", None, BUDGET),
        ("anthropic/claude-sonnet-4-20250514", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("openai/m", None, ENCRYPTED | {"reasoning": {"effort": "medium", "summary": "auto"}}),
        ("openai/m", "high", ENCRYPTED | {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("openrouter/m", None, {"reasoning": {"enabled": True}}),
        ("openrouter/m", "low", {"reasoning": {"effort": "low"}}),
        ("mistral/m", None, {"reasoning_effort": "high"}),
        ("gemini/gemini-2.5-pro", "low", {"reasoning_effort": "low"}),
        ("gemini/m", None, {"extra_body": {"google": {"thinking_config": {"include_thoughts": True}}}}),
        (
            "gemini/m",
            "low",
            {"extra_body": {"google": {"thinking_config": {"include_thoughts": True, "thinking_level": "low"}}}},
        ),
        ("scripted", None, {}),
    ],
)
def test_what_is_asked_for(world, name, effort, expected):
    assert settings_sent(world, name, effort=effort, protocol="tools") == expected
    assert not world.seen(Notice)


def test_a_thinking_budget_leaves_room_for_the_answer(world):
    assert settings_sent(world, "anthropic/claude-haiku-4-5", max_tokens=3000)["thinking"]["budget_tokens"] == 1500
    assert settings_sent(world, "anthropic/claude-haiku-4-5", max_tokens=1000) == {}


NO_REASONING = "Unsupported parameter: 'reasoning.effort' is not supported with this model."
NO_SUMMARY = "Your organization must be verified to generate reasoning summaries."
ALWAYS_THINKS = '"thinking.type.disabled" is not supported for this model. Use "output_config.effort".'


@pytest.mark.parametrize(
    ("name", "effort", "complaints", "expected"),
    [
        ("anthropic/m", None, ["adaptive thinking is not supported on this model"] * 2, BUDGET),
        ("anthropic/m", None, ["thinking: Extra inputs are not permitted"] * 3, {}),
        ("anthropic/m", "xhigh", ["No effort level 'xhigh'."], ADAPTIVE | {"output_config": {"effort": "high"}}),
        ("anthropic/m", "none", [ALWAYS_THINKS] * 2, {"output_config": {"effort": "low"}}),
        ("openai/m", None, [NO_SUMMARY], ENCRYPTED | {"reasoning": {"effort": "medium"}}),
        ("openai/m", None, [NO_REASONING, "Encrypted content is not supported.", NO_SUMMARY], {}),
        ("openai/m", None, ["Unknown parameter: 'reasoning'."] * 2, ENCRYPTED),
        ("mistral/m", None, ["reasoning_effort is not enabled for this model"], {}),
        ("groq/m", "max", ["`reasoning_effort` must be one of low, medium, high"] * 2, {"reasoning_effort": "high"}),
    ],
)
def test_a_refused_setting_gives_way_and_only_the_users_is_reported(world, name, effort, complaints, expected):
    assert settings_sent(world, name, *map(refuse, complaints), effort=effort) == expected
    assert len(world.seen(Notice)) == bool(effort)
