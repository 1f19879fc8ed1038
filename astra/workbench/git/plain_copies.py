"""Recognising the content of a filtered file at a path that has no filter, as after a move or a copy."""

from collections.abc import Iterable, Set

COMPARED_BYTES = 1 << 20


class PlainTexts:
    """The working form of each filtered file, given as its path and its content."""

    def __init__(self, files: Iterable[tuple[str, bytes]]) -> None:
        self._files = [(path, lines, _length(lines)) for path, data in files if (lines := _lines(data))]

    def __bool__(self) -> bool:
        return bool(self._files)

    def source_of(self, new: bytes, old: bytes) -> str:
        """Return the filtered file that a change from `old` to `new` copies, or "".

        As in git's search for renames, the two must share more than half of their text.
        """
        length = _length(added := _lines(new) - _lines(old))
        return next((path for path, lines, own in self._files if 2 * _length(lines & added) > max(own, length)), "")


def _lines(data: bytes) -> set[bytes]:
    return set(filter(None, map(bytes.strip, data[:COMPARED_BYTES].splitlines())))


def _length(lines: Set[bytes]) -> int:
    return sum(map(len, lines))
