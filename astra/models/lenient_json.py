"""Reads JSON of any shape without raising, since a service may send anything."""

import json
import math
from typing import Any, TypeVar

T = TypeVar("T")


def parse(text: str) -> Any:
    """Return the parsed value, or None if the text is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def at(value: Any, *path: str | int) -> Any:
    """Follow a path of keys and indexes into the value. Returns None if any step is missing."""
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return None
    return value


def get(kind: type[T], value: Any, *path: str | int) -> T:
    """Return the value at `path` if it has the type `kind`, and otherwise that type's empty value."""
    found = at(value, *path)
    return found if isinstance(found, kind) else kind()


def number(value: Any, *path: str | int) -> float | None:
    """Return the number at `path`, which may be a string. Returns None if it is missing, negative or absurdly large."""
    found = at(value, *path)
    try:
        amount = math.nan if isinstance(found, bool) else float(found)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if 0 <= amount < 1e12 else None


def count(value: Any, *path: str | int) -> int:
    """Return the whole number at `path`, or 0 if there is no valid one."""
    return int(number(value, *path) or 0)


def fix_surrogates(text: str) -> str:
    """Join the surrogate pairs that a stream split, and replace any unpaired half."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
