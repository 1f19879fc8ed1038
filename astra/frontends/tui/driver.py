"""A terminal driver for Textual that keeps working after the terminal's window is closed."""

import io
from contextlib import suppress
from typing import Any

from textual.drivers.linux_driver import LinuxDriver


class _ErrorIgnoringFile(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)


class Driver(LinuxDriver):
    """Ignores failed writes, which would end Textual's writer thread and hang the app before it saves the session."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._file = io.TextIOWrapper(io.BufferedWriter(_ErrorIgnoringFile(2, "w", closefd=False)), "utf-8", "replace")
