"""A terminal driver for Textual that keeps working after the terminal's window is closed."""

import io
from contextlib import suppress
from typing import Any

from textual.drivers.linux_driver import LinuxDriver

from astra.frontends.chat.attention import RESTORE_TITLE, SAVE_TITLE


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

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.write(SAVE_TITLE)

    def stop_application_mode(self) -> None:
        """Give the terminal its title back, at the exit and also when the app is suspended."""
        self.write(RESTORE_TITLE)
        super().stop_application_mode()
