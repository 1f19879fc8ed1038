"""Reading JSON from a service that may send anything."""

import json
import math
from typing import Any, TypeVar

T = TypeVar("T")


def parse(text: str) -> Any:
    """The value, or None if the text is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def at(value: Any, *path: str | int) -> Any:
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return None
    return value


def get(kind: type[T], value: Any, *path: str | int) -> T:
    """What lies at `path` if it is of that kind, and otherwise the kind's empty value."""
    found = at(value, *path)
    return found if isinstance(found, kind) else kind()


def number(value: Any, *path: str | int) -> float | None:
    """A sane amount, which some services send as a string."""
    found = at(value, *path)
    try:
        amount = math.nan if isinstance(found, bool) else float(found)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if 0 <= amount < 1e12 else None


def count(value: Any, *path: str | int) -> int:
    return int(number(value, *path) or 0)


def fix_surrogates(text: str) -> str:
    """Join the surrogate pairs that a stream split, and replace the halves that are left."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
