"""The prompt's completion list: commands after `/`, and the workspace's files after `@`."""

import re
from collections.abc import Sequence
from itertools import islice

from textual.strip import Strip

from astra.base.text import visible
from astra.frontends.chat.commands import table
from astra.frontends.chat.controller import Chat
from astra.frontends.tui.paint import Canvas, choices

_HEIGHT, _MAX_FOUND = 7, 200


class Palette(Canvas):
    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self._chat = chat
        self.files: Sequence[tuple[str, str]] = ()
        """Pairs of a lower-cased path, for matching, and the real path. Short paths come first."""
        self.word = ""
        """The word before the cursor, which a completion replaces."""
        self._rows: list[tuple[str, str]] = []
        self._selected = 0

    @property
    def is_open(self) -> bool:
        return bool(self._rows)

    def offer(self, text: str, before_cursor: str) -> None:
        if re.fullmatch(r"/[\w:-]*", text) and before_cursor == text:
            word, rows = (
                text,
                [(command.usage, command.summary) for command in table.matching(text, self._chat.commands)],
            )
        elif mention := re.search(r"(?<!\S)@\S*$", before_cursor[-300:]):
            word, rows = mention[0], [(path, "") for path in self._find(mention[0][1:].lower())]
        else:
            word, rows = "", []
        if (word, rows) != (self.word, self._rows):
            self.word, self._rows, self._selected = word, rows, 0
            self.redraw()

    def move(self, count: int) -> None:
        self._selected = (self._selected + count) % len(self._rows)
        self.redraw()

    def completion(self, *, skip_optional_argument: bool) -> tuple[str, bool]:
        """Return the selected completion, and whether it is a complete command that can be sent at once."""
        name = self._rows[self._selected][0]
        if self.word.startswith("/") and (command := table.find(name, self._chat.commands)):
            needs_more = command.needs_argument if skip_optional_argument else command.takes_argument
            return (f"{command.name} ", False) if needs_more else (command.name, True)
        return f'@"{name}" ' if " " in name else f"@{name} ", False

    def draw(self, width: int) -> list[Strip]:
        return list(choices(self._rows, self._selected, width, _HEIGHT))

    def _find(self, wanted: str) -> list[str]:
        found = islice((path for lower, path in self.files if wanted in lower), _MAX_FOUND)
        return sorted(map(visible, found), key=lambda path: not path.rpartition("/")[2].lower().startswith(wanted))
