"""Collecting an action's output in bounded memory, however much of it there is."""

import codecs
from collections.abc import Callable

from astra.base.redaction import Redactor
from astra.base.text import size
from astra.sandbox.exec.frames import LastFrames
from astra.sandbox.exec.live_output import WHOLE_BYTES, LiveOutput

Show = Callable[[str], object]
Save = Callable[[bytes], str | None]
"""Saves output to a file in the sandbox, and returns its path, or None if that failed."""

MAX_SAVED_BYTES = 4 << 20
_MAX_BYTES_PER_CHARACTER = 4


class Output:
    """Shows the output as it was written, and keeps it for the model without the frames that were drawn over."""

    def __init__(self, limit: int, show: Show, redactor: Redactor, save: Save | None = None) -> None:
        self._redact, self._redact_again = redactor.stream(), redactor.stream()
        self._frames = LastFrames()
        self._shown, self._kept = LiveOutput(show, max(limit, WHOLE_BYTES)), _Ends(limit, save)

    def feed(self, data: bytes, *, last: bool = False) -> None:
        data = self._redact(data, last)  # This comes first, as a cut could leave half a secret.
        self._shown.feed(data)
        # Taking out an escape sequence can join the two halves of a secret.
        self._kept.feed(self._redact_again(self._frames.feed(data, last=last), last))

    def finish(self) -> str:
        """Show what is left, and return all that was kept: at most `limit` characters, and a line on what was cut."""
        self.feed(b"", last=True)
        self._shown.finish()
        return self._kept.finish()


def clipped(text: str, limit: int) -> str:
    """Cut output that is already redacted to a smaller limit."""
    kept = _Ends(limit)
    kept.feed(text.encode())
    return kept.finish()


class _Ends:
    """Keeps the head and the tail of a stream."""

    def __init__(self, limit: int, save: Save | None = None) -> None:
        self._limit, self._save = limit, save
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = ""
        self._tail = bytearray()
        self._to_save = bytearray()
        self._bytes_after_head = 0
        self._newlines = 0
        self._head_limit = limit // 2

    def feed(self, data: bytes) -> None:
        self._newlines += data.count(b"\n")
        if self._save:
            self._to_save += data[: MAX_SAVED_BYTES - len(self._to_save)]
        while data and len(self._head) < self._head_limit:
            # Decode no more bytes than there is room for characters, so that the head cannot grow too long.
            free = self._head_limit - len(self._head)
            text, data = self._decoder.decode(data[:free]), data[free:]
            self._head += text
        keep = self._limit * _MAX_BYTES_PER_CHARACTER
        self._bytes_after_head += len(data)
        self._tail += data[-keep:]
        del self._tail[:-keep]

    def finish(self) -> str:
        tail = self._decoder.decode(self._tail, final=True)
        room = self._limit - len(self._head)
        if len(tail) > room or self._bytes_after_head > len(self._tail):
            # The last character that is cut tells whether the tail starts with a whole line.
            first, last = self._head.count("\n") + 1, self._newlines - tail[-room - 1 :].count("\n") + 1
            tail = tail[-room:]
            cut = size(max(self._bytes_after_head - len(tail.encode()), 1))
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            tail = f"\n[... {cut} of output cut, in {lines}. {self._how_to_see_more()} ...]\n{tail}"
        return self._head + tail

    def _how_to_see_more(self) -> str:
        if not (self._save and (path := self._save(bytes(self._to_save)))):
            return "Ask more narrowly, with head, tail, grep or sed -n"
        if len(self._to_save) < MAX_SAVED_BYTES:
            return f"Use grep or sed -n on the whole output, which is in {path}"
        last = self._to_save.count(b"\n", 0, -1) + 1
        return f"Use grep or sed -n on its first {size(MAX_SAVED_BYTES)}, up to line {last}, which are in {path}"
