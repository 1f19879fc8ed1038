"""Asks a model to think, and says how hard, in the words of each wire format.

No list says which model takes which setting. So each setting is a `Choice` of values, of which the next is sent when
the service refuses one.
"""

import re
from dataclasses import dataclass
from typing import Any

from astra.base.effort import Effort
from astra.models.endpoint import Endpoint

_NEAREST: dict[str, list[str]] = {
    "none": ["minimal", "low"],
    "minimal": ["low"],
    "low": ["medium", "high"],
    "medium": ["high"],
    "xhigh": ["high"],
    "max": ["xhigh", "high"],
}
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8000}
_LARGEST_BUDGET = 32_000
_GEMINI_LEVELS = ("minimal", "low", "medium", "high")
_CLAUDE_BEFORE_ADAPTIVE = re.compile(r"claude-(3|[a-z]+-4([-.][015])?($|[-@](20|v\d)))")


@dataclass
class Choice:
    """Alternative fields for a request, best first. An error that matches `complaint` rules out the first."""

    complaint: str
    alternatives: list[dict[str, Any]]
    warning: str = ""
    """What to tell the user if the first alternative is ruled out."""


def effort_choices(endpoint: Endpoint, api: str, effort: Effort | None, tools: bool) -> list[Choice]:
    """List the choices that set the effort. If the user gave none, they only turn thinking on."""
    warning = f"{endpoint.name} does not take --effort {effort}, so it gets the nearest level that it takes, if any."
    levels: list[str] = [effort, *_NEAREST.get(effort, ())] if effort else []
    if api == "messages":
        choices = _for_messages(endpoint.model, levels)
    elif api == "responses":
        choices = _for_responses(levels or ["medium"])
    else:
        choices = _for_chat(endpoint, levels, tools)
    if effort:
        choices[-1].warning = warning
    return choices


def _for_messages(model: str, levels: list[str]) -> list[Choice]:
    effort = levels[0] if levels else ""
    if effort == "none":
        off = [{"thinking": {"type": kind}} for kind in ("disabled", "between_tools")]
        return [Choice("thinking|effort", [*off, {"output_config": {"effort": "low"}}, {}])]
    # Newer models leave out the text of their thinking unless they are asked for it.
    adaptive = [{"thinking": {"type": "adaptive", "display": "summarized"}}, {"thinking": {"type": "adaptive"}}]
    budget = {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS.get(effort, _LARGEST_BUDGET)}}
    if _CLAUDE_BEFORE_ADAPTIVE.search(model):
        return [Choice("thinking", [budget, {}])]
    levels = [level for level in levels if level != "minimal"]
    return [
        Choice("thinking", [*adaptive, budget, {}]),
        Choice("effort|output_config", [*({"output_config": {"effort": level}} for level in levels), {}]),
    ]


def _for_responses(levels: list[str]) -> list[Choice]:
    return [
        Choice(r"\binclude\b|encrypted content is not supported", [{"include": ["reasoning.encrypted_content"]}, {}]),
        # An organisation that OpenAI has not verified gets no summaries.
        Choice(r"summar|parameter\W+reasoning\W*(\s|$)", [{"reasoning": {"summary": "auto"}}, {}]),
        Choice("reasoning|effort", [*({"reasoning": {"effort": level}} for level in levels), {}]),
    ]


def _for_chat(endpoint: Endpoint, levels: list[str], tools: bool) -> list[Choice]:
    if endpoint.provider.name == "openrouter":
        settings: list[dict[str, Any]] = [{"effort": level} for level in levels] or [{"enabled": True}]
        return [Choice("reasoning|effort", [*({"reasoning": setting} for setting in settings), {}])]
    warning = (
        f"{endpoint.name} takes tools in chat completions only with reasoning off. "
        "To keep it on, end the base URL in /responses, or pass --protocol text."
    )
    without_reasoning = Choice(r"tools.{0,80}reasoning_effort", [{}, {"reasoning_effort": "none"}], warning)
    levels = levels or list(filter(None, [endpoint.provider.default_effort]))
    summarised = _gemini_summaries(endpoint.model, levels) if endpoint.provider.name == "gemini" else []
    plain = ({"reasoning_effort": level} for level in levels)
    effort = Choice("reasoning.effort|thinking|include_thoughts|extra_body", [*summarised, *plain, {}])
    return [without_reasoning, effort] if tools else [effort]


def _gemini_summaries(model: str, levels: list[str]) -> list[dict[str, Any]]:
    """Ask Gemini to show its thinking. It refuses that beside `reasoning_effort`, so the level goes in with it."""
    if levels and (levels[0] not in _GEMINI_LEVELS or model.startswith("gemini-2")):
        return []
    config = {"include_thoughts": True} | ({"thinking_level": levels[0]} if levels else {})
    return [{"extra_body": {"google": {"thinking_config": config}}}]
