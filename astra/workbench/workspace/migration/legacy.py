"""Recognising and reading what version 0.1 stored."""

from typing import Any

from astra.workbench.history.timeline import Timeline

_NEVER_RECORDED = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv"),
        *("node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"),
        *("target", ".gradle", ".zig-cache"),
    }
)


def was_never_recorded(path: str) -> bool:
    """Version 0.1 left folders with these names out of its checkpoints, on no other evidence."""
    return not _NEVER_RECORDED.isdisjoint(path.split("/"))


def stored(timeline: Timeline, name: str, default: Any) -> Any:
    """A field of the session's state that only version 0.1 wrote."""
    return (timeline.session.state.model_extra or {}).get(name, default)


def began_in_0_1(timeline: Timeline) -> bool:
    """This stays true after the session has been taken over, and holds for its forks too."""
    return bool(stored(timeline, "leave_out", ()))


def awaits_adoption(timeline: Timeline) -> bool:
    return bool(timeline.checkpoints) and not timeline.has_sides
