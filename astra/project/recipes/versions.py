"""Ranges of versions, as Python's packaging, Poetry, npm and version files write them."""

import re
from dataclasses import dataclass

Version = tuple[int, ...]
"""A version has exactly three numbers."""

_LOWEST, _HIGHEST = (0, 0, 0), (10**6, 0, 0)
_NUMBERS = r"\d{1,5}(?:\.\d{1,5}){0,2}"
_CLAUSE = rf"([<>=!~]=|===|~>|[<>=^~])?\s*v?({_NUMBERS})((?:\.[*xX])*)(?:-?[a-z]+\.?\d*)?[\s,]*"
_LONGEST_CONSTRAINT = 500


@dataclass(frozen=True)
class Range:
    """The versions from `low` up to `high`, which is not included."""

    low: Version = _LOWEST
    high: Version = _HIGHEST

    def __contains__(self, version: Version) -> bool:
        return self.low <= version < self.high

    def __str__(self) -> str:
        return f">={dotted(self.low)}" + (f",<{dotted(self.high)}" if self.high < _HIGHEST else "")


def version_in(text: str) -> Version | None:
    """Return the first version in a text, such as `go1.22` or `v20.1.0`."""
    found = re.search(_NUMBERS, text, re.ASCII)
    return _padded(_numbers(found[0])) if found else None


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def series(prefix: Version) -> Range:
    """Return all the versions that start with `prefix`, which has one to three numbers."""
    return Range(_padded(prefix), _padded((*prefix[:-1], prefix[-1] + 1)))


def overlap(first: list[Range], second: list[Range]) -> list[Range]:
    both = (Range(max(one.low, other.low), min(one.high, other.high)) for one in first for other in second)
    return list(dict.fromkeys(found for found in both if found.low < found.high))


def parse(text: str, *, is_python: bool = False) -> list[Range]:
    """Return the ranges that a constraint such as `>=3.9,<3.12` or `^18 || 20.x` allows, or none if it is unreadable.

    Python reads `<=3.11` as `<=3.11.0`, while npm takes `<=18` to include all of 18.
    """
    if len(text) > _LONGEST_CONSTRAINT:
        return []
    found = []
    for choice in re.split(r"\|\|?", re.sub(r"(\S+) +- +(\S+)", r">=\1 <=\2", text)):
        allowed, rest = [Range()], choice.strip()
        while clause := re.match(_CLAUSE, rest, re.ASCII):
            operator, numbers = clause[1] or "=", _numbers(clause[2])
            is_exact = is_python and not clause[3] and operator in ("<=", ">", "==", "===", "!=")
            allowed = overlap(allowed, _allowed_by(operator, _padded(numbers) if is_exact else numbers))
            rest = rest[clause.end() :]
        if rest not in ("", "*"):
            return []
        found += allowed if choice.strip() else []
    return found


def _allowed_by(operator: str, numbers: Version) -> list[Range]:
    named = series(numbers)
    return {
        ">=": [Range(named.low)],
        ">": [Range(named.high)],
        "<": [Range(high=named.low)],
        "<=": [Range(high=named.high)],
        "!=": [Range(high=named.low), Range(named.high)],
        "^": [Range(named.low, series(numbers[:1]).high)],
        **{tilde: [Range(named.low, series(numbers[:2]).high)] for tilde in ("~", "~>")},
        "~=": [Range(named.low, series(numbers[:-1] or numbers).high)],
    }.get(operator, [named])


def _numbers(text: str) -> Version:
    return tuple(map(int, text.split(".")))


def _padded(numbers: Version) -> Version:
    return (*numbers, 0, 0)[:3]
