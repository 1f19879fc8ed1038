"""Shift+Tab, which goes through the modes."""

import time

from astra.agent.approval.modes import Mode
from astra.frontends.chat.controller import Chat

REST_SECONDS = {Mode.EDITS: 1.0, Mode.YOLO: 2.0}


class ModeKey:
    """The way to plan mode leads through modes that ask less. During a task, those wait until the key has rested."""

    def __init__(self, chat: Chat) -> None:
        self.chosen: Mode | None = None
        """The mode that the footer already names, though it is not yet in force."""
        self._chat = chat
        self._due = 0.0

    def press(self) -> None:
        self.chosen = (self.chosen or self._chat.mode).following
        self._due = time.monotonic() + (REST_SECONDS.get(self.chosen, 0) if self._chat.busy else 0)
        self.apply_if_due()

    def apply_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.apply()

    def apply(self) -> None:
        if mode := self.chosen:
            self.chosen = None
            self._chat.set_mode(mode)
