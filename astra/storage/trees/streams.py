"""One way to read bytes, whether they come from a file or in pieces."""

import io
from collections.abc import Iterable
from functools import partial
from typing import IO, Any

Source = IO[bytes] | Iterable[bytes]


def as_file(source: Source) -> io.BufferedReader:
    """Wrap `source` in a reader whose `read(n)` falls short only at the end. Closing it leaves `source` open."""
    pieces = iter(partial(source.read, 1 << 18), b"") if hasattr(source, "read") else source
    return io.BufferedReader(_Pieces(pieces))


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count
