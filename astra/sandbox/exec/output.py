"""Collecting an action's output in bounded memory, however much of it there is."""

import codecs
from collections.abc import Callable

from astra.base.callbacks import discard
from astra.base.redaction import Redactor
from astra.base.text import size

Show = Callable[[str], object]

_MAX_BYTES_PER_CHARACTER = 4


class Output:
    """Keeps the head and the tail of the output. Only the head is shown live, as a flood would swamp the display."""

    def __init__(self, limit: int, show: Show, redactor: Redactor) -> None:
        self._redact = redactor.stream()
        self._limit = limit
        self._show = show
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = ""
        self._tail = bytearray()
        self._bytes_after_head = 0
        self._head_limit = limit // 2

    def feed(self, data: bytes, *, last: bool = False) -> None:
        data = self._redact(data, last)  # This comes first, as a cut could leave half a secret.
        while data and len(self._head) < self._head_limit:
            # Decode no more bytes than there is room for characters, so that the head cannot grow too long.
            free = self._head_limit - len(self._head)
            text, data = self._decoder.decode(data[:free]), data[free:]
            self._head += text
            if text:
                self._show(text)
        keep = self._limit * _MAX_BYTES_PER_CHARACTER
        self._bytes_after_head += len(data)
        self._tail += data[-keep:]
        del self._tail[:-keep]

    def finish(self) -> str:
        """Show the tail, and return all that was kept: at most `limit` characters, and a line on what was cut."""
        self.feed(b"", last=True)
        tail = self._decoder.decode(self._tail, final=True)
        room = self._limit - len(self._head)
        if len(tail) > room or self._bytes_after_head > len(self._tail):
            tail = tail[-room:]
            cut = size(max(self._bytes_after_head - len(tail.encode()), 1))
            tail = f"\n[... {cut} of output cut. Ask more narrowly, with head, tail, grep or sed -n ...]\n{tail}"
        if tail:
            self._show(tail)
        return self._head + tail


def clipped(text: str, limit: int) -> str:
    """Cut output that is already redacted to a smaller limit."""
    kept = Output(limit, discard, Redactor())
    kept.feed(text.encode())
    return kept.finish()
