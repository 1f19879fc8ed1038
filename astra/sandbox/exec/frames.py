"""Dropping the frames of a progress bar that were drawn over, as a terminal would."""

import re

_REDRAW = re.compile(rb"\r(?=[^\r\n])|\x1b\[(\d{0,4})([ABEFGJK])")
_UNFINISHED = re.compile(rb"(?:\r|\r?\x1b(?:\[\d{0,4})?)\Z")
_LONGEST_UNFINISHED = 7
_REACH = 1 << 16
"""Output that lies more than this many bytes back can no longer be drawn over."""
_MAX_ROWS = 100


class LastFrames:
    """Filters output piece by piece. Output with no carriage return inside a line and no cursor movement is unchanged.

    A frame replaces a whole row. A single carriage return in the middle of a row is kept, with the text on both sides:
    it most often comes from a CRLF file, as in `python\\r: not found`.
    """

    def __init__(self) -> None:
        self._unfinished = b""
        self._above = bytearray()
        self._below: list[bytes] = []
        """The rows under the cursor, the nearest last."""
        self._frame = bytearray()
        """What has been written since the cursor was last at the start of its row."""
        self._covered: bytes | None = None
        """What the row held before that, or None if the cursor has never returned."""
        self._is_redrawn = False

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """Return the output that has become final."""
        data, self._unfinished = self._unfinished + data, b""
        if not last and (found := _UNFINISHED.search(data, max(0, len(data) - _LONGEST_UNFINISHED))):
            data, self._unfinished = data[: found.start()], found[0]
        position = 0
        for found in _REDRAW.finditer(data) if b"\r" in data or b"\x1b" in data else ():
            self._write(data[position : found.start()])
            self._obey(found[2] or b"\r", int(found[1] or 0))
            position = found.end()
        self._write(data[position:])
        if last:
            return self._all_that_is_left()
        if len(self._frame) > _REACH:
            self._above += self._leave_row()
        final = bytes(self._above[:-_REACH])
        del self._above[:-_REACH]
        return final

    def _all_that_is_left(self) -> bytes:
        """Rows at the bottom that were cleared are left out."""
        rows = b"\n".join([self._leave_row(), *reversed(self._below)])
        if rows.endswith(b"\n"):
            rows = rows.rstrip(b"\n") + b"\n" if rows.strip() else b""
        return bytes(self._above) + rows

    def _write(self, text: bytes) -> None:
        while (self._below or self._covered is not None) and b"\n" in text:
            line, _, text = text.partition(b"\n")
            self._frame += line
            self._move_down()
        if end := text.rfind(b"\n") + 1:
            self._above += self._leave_row() + text[:end]
        self._frame += text[end:]

    def _obey(self, command: bytes, number: int) -> None:
        if command == b"\r" and self._covered is None and self._frame.strip():
            self._covered = self._leave_row()
        elif command == b"\r" or (command == b"G" and number <= 1):
            self._is_redrawn = True
            self._enter_row(self._leave_row())
        elif command in b"AF":
            for _ in range(min(number or 1, _MAX_ROWS - len(self._below))):
                self._move_up()
        elif command in b"BE":
            for _ in range(min(number or 1, len(self._below))):
                self._move_down()
        elif command in b"JK":
            if command == b"J":
                self._below.clear()
            if number == 2 or not self._frame:
                self._frame.clear()
                self._enter_row(b"")

    def _move_up(self) -> None:
        if self._above.endswith(b"\n"):
            self._below.append(self._leave_row())
            start = self._above.rfind(b"\n", 0, -1) + 1
            self._enter_row(bytes(self._above[start:-1]))
            del self._above[start:]

    def _move_down(self) -> None:
        self._above += self._leave_row() + b"\n"
        if self._below:
            self._enter_row(self._below.pop())

    def _enter_row(self, row: bytes) -> None:
        self._covered, self._is_redrawn = row, True

    def _leave_row(self) -> bytes:
        """Return what the cursor's row shows, and forget it."""
        row = bytes(self._frame)
        if self._covered is not None and not self._is_redrawn:
            row = self._covered + b"\r" + row
        elif self._covered and not row.strip():
            row = self._covered
        self._frame.clear()
        self._covered, self._is_redrawn = None, False
        return row
