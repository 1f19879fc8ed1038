"""Turning what a program writes to a terminal into plain text."""

import re

_BODY = rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}%b|[\]PX^_][^\x07\x1b]{0,4096}%b|[ -/]{0,4}%b)"
_SEQUENCE = re.compile(
    _BODY % (rb"[@-~]", rb"(?:\x07|\x1b\\)", rb"[0-~]") + rb"|\r{1,4}\n|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]"
)
_UNFINISHED = re.compile(rb"(?:%b|\r{1,4})\Z" % (_BODY % (b"", rb"\x1b?", b"")))
_REDRAW = re.compile(rb"\x1b\[\d{0,4}[ABEFGJK]")
_NEW_POSITION = re.compile(rb"\x1b\[[\d;]*[Hfd]")
_RUBBED_OUT = re.compile(rb"[^\x08\n\x80-\xbf][\x80-\xbf]{0,3}\x08")


class PlainText:
    """Drops escape sequences and control characters piece by piece, except those that `LastFrames` obeys."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> bytes:
        data, self._unfinished = self._unfinished + data, b""
        if found := _UNFINISHED.search(data):
            data, self._unfinished = data[: found.start()], found[0]
        data = _SEQUENCE.sub(_replacement, data)
        for _ in range(100):  # Each round undoes one more of the backspaces in a row.
            if b"\b" not in data or data == (data := _RUBBED_OUT.sub(b"", data)):
                break
        return data.replace(b"\b", b"")


def _replacement(found: re.Match[bytes]) -> bytes:
    """A full-screen program places its lines with the cursor, so each new position starts a line."""
    if found[0].endswith(b"\r\n") or _NEW_POSITION.fullmatch(found[0]):
        return b"\n"
    return found[0] if _REDRAW.fullmatch(found[0]) else b""
