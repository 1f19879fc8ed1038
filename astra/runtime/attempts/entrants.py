"""Checking what the user has asked for, and choosing each attempt's model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from astra.errors import UsageError
from astra.models.endpoint import Endpoint, NoKeyError, endpoint_named
from astra.runtime.launch import Launch
from astra.settings import Settings

MAX_ATTEMPTS = 16


def check_request(count: int, models: Sequence[str], settings: Settings) -> None:
    if not 1 <= count <= MAX_ATTEMPTS:
        raise UsageError(f"Give from 1 to {MAX_ATTEMPTS} attempts. Each has a sandbox and a copy of its own.")
    if len(models) > count:
        raise UsageError(f"{len(models)} models need at least {len(models)} attempts. Give more, or name fewer models.")
    if settings.mount:
        raise UsageError("Each attempt needs a copy of its own, and --mount has none. Use a session without --mount.")
    if settings.plan:
        raise UsageError("No check can choose between plans. Make the plan first, and let the attempts build it.")


def model_names(text: str | None) -> list[str]:
    return [name for part in (text or "").split(",") if (name := part.strip())]


def endpoints(launch: Launch, current: Endpoint, models: Sequence[str], count: int) -> list[Endpoint]:
    """Return an endpoint for each attempt. The models take turns, and with none named, all get the current one."""
    is_pinned = "base_url" in launch.flags and current.gateway
    chosen = [replace(current, model=name) if is_pinned else endpoint_named(current, name) for name in models]
    for endpoint in (chosen := chosen or [current]):
        if endpoint.lacks_key:
            raise NoKeyError(endpoint)
    return list(islice(cycle(chosen), count))
