"""Tells a user who is looking elsewhere how the chat stands, with the terminal's title and its bell."""

import math
import time
from collections.abc import Callable

from astra.base.text import visible
from astra.events import CheckStarted, Event, Requested, StepStarted
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.events import CANCELLED, TerminalHandover
from astra.frontends.chat.inbox import is_command

SAVE_TITLE = "\x1b[22;2t"
RESTORE_TITLE = "\x1b]2;\x07\x1b[23;2t"
"""A terminal that keeps no stack of titles is left with an empty one, for which it shows its default."""
_LONG_SECONDS = 10
"""Any command that takes this long counts as a task."""


class Attention:
    def __init__(self, active: ActiveSession, write: Callable[[str], object]) -> None:
        self._active, self._write = active, write
        self._title = ""
        self._question: object = None
        self._is_in_task = self._is_in_command = self._is_done = self._was_busy = False
        self._attended_at = 0.0
        """When the user was last known to be there: they sent a line, answered or cancelled."""

    def take(self, event: Event) -> None:
        if isinstance(event, Requested):
            self._is_in_command, self._is_done = is_command(event.text), False
        elif isinstance(event, StepStarted | CheckStarted):
            self._is_in_task = True
        elif event == CANCELLED:
            self._is_in_task, self._attended_at = False, time.monotonic()
        elif isinstance(event, TerminalHandover):
            self._attended_at = math.inf

    def update(self, *, is_busy: bool, question: object = None) -> None:
        """Ring for a new question or at the end of a task. A command's own question comes at once, and is silent."""
        rings = bool(question) and question is not self._question and (self._is_in_task or not self._is_in_command)
        if not self._was_busy or self._question:
            self._attended_at = time.monotonic()
        self._was_busy = is_busy
        self._is_in_task |= time.monotonic() > self._attended_at + _LONG_SECONDS
        if not is_busy:
            rings, self._is_done = rings or self._is_in_task, self._is_done or self._is_in_task
            self._is_in_task = self._is_in_command = False
        self._question = question
        state = "? Waiting" if question else "… Working" if is_busy else "✓ Done" if self._is_done else ""
        folder = " ".join(visible(self._active.launch.workspace.name[:80]).split())
        if (title := " · ".join(filter(None, [state, "astra", folder]))) != self._title:
            self._title = title
            self.show_title()
        if rings and self._active.settings.bell:
            self._write("\a")

    def show_title(self) -> None:
        self._write(f"\x1b]2;{self._title}\x07")
