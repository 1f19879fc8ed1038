"""Plain data on a pipe or in a file, framed so that a torn write is noticed."""

import marshal
import struct
import zlib
from typing import IO, Any

_HEADER = struct.Struct("<II")


def pack(value: Any) -> bytes:
    body = marshal.dumps(value, 4)
    return _HEADER.pack(len(body), zlib.crc32(body)) + body


def unpack(stream: IO[bytes]) -> Any:
    """Read the next value. Raises EOFError at the end of the stream, and where it is damaged."""
    length, checksum = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
    body = stream.read(length) if length < 1 << 28 else b""
    if not body or zlib.crc32(body) != checksum:
        raise EOFError
    return marshal.loads(body)
