"""The checks on single values that the readers share."""

import posixpath
import re
from collections.abc import Callable, Mapping

from astra.errors import UsageError

Read = Callable[[str], str]
"""Returns the text of a file, given its path in the workspace, or raises UsageError."""

MAX_FILE = 64 << 10
_MAX_ITEMS, _MAX_TEXT = 200, 16 << 10
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?)([-+?])((?:[^{}]|\{[^{}]*\})*))?\})")


def decode(path: str, data: bytes) -> str:
    if len(data) > MAX_FILE:
        raise UsageError(f"{path} is larger than 64 kB, which is the most that astra reads.")
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeError:
        pass
    raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def text(value: object, what: str) -> str:
    if not isinstance(value, str) or len(value) > _MAX_TEXT or re.search("[\0\ud800-\udfff]", value):
        raise ValueError(f"{what} should be text of at most {_MAX_TEXT:,} characters, with no NUL")
    return value


def items(value: object, what: str) -> list[object]:
    """A value that is absent gives an empty list."""
    if value is not None and (not isinstance(value, list) or len(value) > _MAX_ITEMS):
        raise ValueError(f"{what} should be a list of at most {_MAX_ITEMS} items")
    return value or []


def texts(value: object, what: str) -> list[str]:
    return [text(item, f"each item of {what}") for item in items(value, what)]


def table(value: object, what: str) -> dict[str, object]:
    """Return a mapping, with what YAML's merge key adds to it. A value that is absent gives an empty one."""
    merged: dict[str, object] = {}
    family = [] if value is None else [value]
    for member in family:  # The list grows as parents are found.
        if not isinstance(member, dict) or len(merged) + len(member) > _MAX_ITEMS or len(family) > 20:
            raise ValueError(f"{what} should be a mapping of at most {_MAX_ITEMS} names")
        merged |= {name: item for name, item in member.items() if name not in merged and name not in ("<<", None)}
        parents = member.get("<<") or []
        family += parents if isinstance(parents, list) else [parents]
    return merged


def image(name: str) -> str:
    """Return an image's name. It is never an id or a snapshot, which could hold the files of another session."""
    is_name = re.fullmatch(r"[A-Za-z0-9][\w.:/@-]{0,400}", name, re.ASCII)
    if not is_name or re.search(r"(?:^|/)astra-snapshot\b|^sha256:", name):
        raise ValueError(f"{name[:80]!r} is not the name of an image that a project may use")
    return f"{name}:latest" if re.fullmatch(r"[\da-f]+", name) else name


def inside(folder: str, relative: str) -> str:
    """Join a path to a folder of the workspace, whose top is the empty path."""
    path = posixpath.normpath(posixpath.join(folder, relative))
    if path.startswith(("/", "~")) or path.split("/")[0] == ".." or "://" in relative:
        raise ValueError(f"{relative[:80]} lies outside the workspace")
    return "" if path == "." else path


def is_variable_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) is not None


def expand(template: str, known: Mapping[str, str], on_unset: Callable[[str], object] = str) -> str:
    """Fill in `$NAME`, `${NAME}`, `${NAME:-default}` and `${NAME:+other}` from `known` alone. `$$` is a dollar sign."""

    def fill(found: re.Match[str]) -> str:
        if not (name := found[1] or found[2]):
            return "$"
        is_set = bool(known.get(name)) if found[3] else name in known
        if found[4] == "+":
            return expand(found[5], known, on_unset) if is_set else ""
        if found[4] == "-" and not is_set:
            return expand(found[5], known, on_unset)
        if not is_set:
            on_unset(name)
        return known.get(name, "")

    return text(_VARIABLE.sub(fill, template), "a value with its variables filled in")
