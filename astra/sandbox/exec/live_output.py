"""Showing an action's output as it comes, at a rate that any front end can keep up with."""

import codecs
import threading
from collections.abc import Callable

from astra.base.text import size
from astra.base.threads import Deferred

WHOLE_BYTES = 2 << 20
NOT_SHOWN = "of output not shown ...]"
_BATCH_BYTES, _BATCH_SECONDS = 16 << 10, 0.2


class LiveOutput:
    """Shows the first `whole` bytes at once. The rest comes in batches, of which a flood shows only the end."""

    def __init__(self, show: Callable[[str], object], whole: int) -> None:
        self._show, self._room = show, whole
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._batch = b""
        self._skipped = 0
        self._lock = threading.Lock()
        self._timer: Deferred | None = None

    def feed(self, data: bytes) -> None:
        if self._room:
            self._show_decoded(data[: self._room])
            data, self._room = data[self._room :], max(0, self._room - len(data))
        if not data:
            return
        with self._lock:
            is_first, batch = not self._batch, self._batch + data
            self._batch = batch[-_BATCH_BYTES:]
            self._skipped += len(batch) - len(self._batch)
        if is_first:  # A timer shows the batch, as the action may now be silent for a long time.
            self._wait_for_timer()
            self._timer = Deferred(_BATCH_SECONDS, self._show_batch)

    def finish(self) -> None:
        self._wait_for_timer()
        self._show_decoded(b"", final=True)

    def _wait_for_timer(self) -> None:
        if self._timer:
            self._timer.hurry().result()

    def _show_batch(self) -> None:
        with self._lock:
            batch, skipped, self._batch, self._skipped = self._batch, self._skipped, b"", 0
        if skipped:
            first_whole_line = batch.find(b"\n", 0, -1) + 1
            batch = batch[first_whole_line:]
            self._decoder.reset()
            self._show(f"\n[... {size(skipped + first_whole_line)} {NOT_SHOWN}\n")
        self._show_decoded(batch)

    def _show_decoded(self, data: bytes, *, final: bool = False) -> None:
        if text := self._decoder.decode(data, final):
            self._show(text)
