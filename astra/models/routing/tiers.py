"""Which models count as fast, balanced or strong."""

from collections.abc import Mapping, Sequence

from astra.base.config import config_path, read_config
from astra.errors import UsageError

Tiers = Mapping[str, Sequence[str]]

DEFAULT_TIERS: Tiers = {
    "fast": (
        "anthropic/claude-haiku-4-5",
        "openai/gpt-5.6-luna",
        "gemini/gemini-3.5-flash-lite",
        "groq/openai/gpt-oss-20b",
        "mistral/mistral-small-latest",
        "openrouter/anthropic/claude-haiku-4.5",
    ),
    "balanced": (
        "anthropic/claude-sonnet-5",
        "openai/gpt-5.6-terra",
        "gemini/gemini-3.7-flash",
        "groq/openai/gpt-oss-120b",
        "mistral/mistral-medium-latest",
        "openrouter/anthropic/claude-sonnet-5",
    ),
    "strong": (
        "anthropic/claude-opus-5",
        "openai/gpt-5.6-sol",
        "gemini/gemini-3.1-pro-preview",
        "openrouter/anthropic/claude-opus-5",
        "mistral/mistral-medium-latest",
        "groq/openai/gpt-oss-120b",
    ),
}


def read_tiers() -> Tiers:
    """Return the default tiers. A tier that the config file lists replaces the default one entirely."""
    given = read_config().get("tiers") or {}
    if not isinstance(given, dict) or not all(
        tier in DEFAULT_TIERS and isinstance(names, list) and all(isinstance(name, str) and name for name in names)
        for tier, names in given.items()
    ):
        raise UsageError(f'"tiers" in {config_path()} must map fast, balanced or strong to a list of model names.')
    return {**DEFAULT_TIERS, **given}
