"""Checking an image before a model gets it. A provider that refuses one refuses every later request that holds it.

Only the structure of a file is read. Its pixels are never decoded on the host.
"""

import base64
import re
import struct
import zlib

from astra.base.text import size
from astra.messages import Image

MAX_IN_AN_ACTION = 4
MAX_BYTES = 3_000_000
"""In base64 this is 4 MB, which is within what Anthropic, OpenAI and Groq accept."""
MAX_SIDE, MAX_MEGAPIXELS = 8000, 32
"""Anthropic accepts this side in a request with at most twenty images, and astra never sends more."""

_JPEG_MARKER = re.compile(rb"\xff+([^\xff])")
_JPEG_FRAMES = b"\xc0\xc1\xc2"


class ImageError(Exception):
    """An image cannot be shown. The message says why, and what to do."""


class _AnimatedError(Exception):
    pass


def load(name: str, data: bytes) -> tuple[Image, int, int]:
    """Return the image with its width and height. Its kind is told by its content, whatever its name."""
    name = name.encode(errors="replace").decode()
    kind = next((kind for kind, (signature, _) in _KINDS.items() if re.match(signature, data, re.DOTALL)), None)
    if not kind:
        raise ImageError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")
    if len(data) > MAX_BYTES:
        raise ImageError(f"{name} is larger than {size(MAX_BYTES)}. Make a smaller copy, or a JPEG.")
    try:
        width, height = _KINDS[kind][1](data)
    except (ValueError, IndexError, struct.error):
        width = height = 0
    except _AnimatedError:
        raise ImageError(f"{name} is animated. Save one of its frames as a PNG.") from None
    if not (width and height):
        raise ImageError(f"{name} is damaged or incomplete. Save it again, as a PNG.")
    if max(width, height) > MAX_SIDE or width * height > MAX_MEGAPIXELS * 1_000_000:
        limit = f"{MAX_SIDE} pixels a side and {MAX_MEGAPIXELS} megapixels"
        raise ImageError(f"{name} is {width}x{height}. Scale or crop a copy to at most {limit}.")
    encoded = base64.b64encode(data).decode()
    return Image.model_validate({"name": name, "media_type": f"image/{kind}", "data": encoded}), width, height


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _measure_png(data: bytes) -> tuple[int, int]:
    at, kinds = 8, set[bytes]()
    while b"IEND" not in kinds:
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        _require(struct.unpack_from(">I", data, end)[0] == zlib.crc32(data[at + 4 : end]))
        kinds.add(kind)
        at = end + 4
    _require(data[12:16] == b"IHDR" and b"IDAT" in kinds)
    return struct.unpack_from(">II", data, 16)


def _measure_jpeg(data: bytes) -> tuple[int, int]:
    at = 2
    while marker := _JPEG_MARKER.match(data, at):
        at = marker.end()
        if marker[1] in _JPEG_FRAMES:
            _require(data.find(b"\xff\xd9", data.index(b"\xff\xda", at)) > 0)  # A scan and the end must follow.
            height, width = struct.unpack_from(">HH", data, at + 3)
            return width, height
        at += struct.unpack_from(">H", data, at)[0]
    raise ValueError


def _measure_gif(data: bytes) -> tuple[int, int]:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at, frames = 13 + palette(data[10]), 0
    while (block := data[at : at + 1]) != b";":
        _require(block in (b",", b"!"))
        frames += block == b","
        at += 11 + palette(data[at + 9]) if block == b"," else 2
        while data[at]:
            at += data[at] + 1
        at += 1
    if frames > 1:
        raise _AnimatedError
    _require(frames)
    return struct.unpack_from("<HH", data, 6)


def _measure_webp(data: bytes) -> tuple[int, int]:
    _require(30 <= struct.unpack_from("<I", data, 4)[0] + 8 <= len(data))
    if data[12:16] == b"VP8X":
        if data[20] & 2:
            raise _AnimatedError
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[12:16] == b"VP8L":
        bits = int.from_bytes(data[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    _require(data[12:16] == b"VP8 " and data[23:26] == b"\x9d\x01\x2a")
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


_KINDS = {
    "png": (rb"\x89PNG\r\n\x1a\n", _measure_png),
    "jpeg": (rb"\xff\xd8\xff", _measure_jpeg),
    "gif": (rb"GIF8[79]a", _measure_gif),
    "webp": (rb"RIFF....WEBP", _measure_webp),
}
