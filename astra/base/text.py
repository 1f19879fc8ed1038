"""Making untrusted text safe to show, and numbers easy to read."""

import re
import unicodedata
from collections.abc import Sequence

_BIDI = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_CONTROLS = [code for code in range(0xA0) if unicodedata.category(chr(code)) == "Cc" and chr(code) not in "\n\t"]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in [*_CONTROLS, *_BIDI, *range(0xD800, 0xE000)]}


def visible(text: str) -> str:
    """Escape each character that a terminal would obey.

    Characters are escaped one by one, so a sequence that is split between two calls cannot get through.
    """
    return text.translate(_ESCAPES)


def without_colour(text: str) -> str:
    """Drop the sequences that set a colour, and those that clear the rest of a line, which compilers put after them."""
    return re.sub(r"\x1b\[[0-9;:]*[mK]|\x1b\(B", "", text)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Join the first `most` names with commas, and say how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """Put a count before a noun in the right number, as in `1 file` and `1,200 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    """Write a number of bytes for people, as in `1.5 MB`."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1024:
            return f"{count:.{0 if unit == 'B' or count >= 10 else 1}f} {unit}"
        count /= 1024
    return f"{count:.1f} TB"
