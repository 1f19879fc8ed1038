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
    """Whether `path` is in a folder that version 0.1 left out of its checkpoints because of its name alone."""
    return not _NEVER_RECORDED.isdisjoint(path.split("/"))


def stored(timeline: Timeline, name: str, default: Any) -> Any:
    """Return a field of the session's state that only version 0.1 wrote."""
    return (timeline.session.state.model_extra or {}).get(name, default)


def began_in_0_1(timeline: Timeline) -> bool:
    """Whether the session, or the one that it was forked from, was started by version 0.1.

    Migration does not change this.
    """
    return bool(stored(timeline, "leave_out", ()))


def awaits_adoption(timeline: Timeline) -> bool:
    """Whether the session is from version 0.1 and has not been migrated yet."""
    return bool(timeline.checkpoints) and not timeline.has_sides
