"""The input box. It always keeps the focus and passes keys on, so that none is lost or handled out of order."""

import re
from collections.abc import Callable

from textual import events
from textual.widgets import TextArea

from astra.base.text import counted, visible
from astra.frontends.tui.palette import Palette

_LONG_PASTE_LINES, _LONG_PASTE = 12, 2000
_NEW_LINE = ("ctrl+j", "shift+enter", "alt+enter")


class Prompt(TextArea):
    """The box that the user types in. `intercept` gets each key and paste first, and says whether it used it."""

    def __init__(
        self, palette: Palette, intercept: Callable[[events.Key | events.Paste], bool], send: Callable[[str], object]
    ) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = self.match_cursor_bracket = False
        self.sent_lines: list[str] = []
        """The lines that were sent before, oldest first, for the Up and Down keys."""
        self._palette, self._intercept, self._send = palette, intercept, send
        self._pastes: dict[str, str] = {}
        self._history_depth, self._draft = 0, ""

    def put(self, text: str) -> None:
        """Insert text at the cursor. A long one is held aside until it is sent, with a label in its place."""
        text = re.sub(r"\r\n?", "\n", text)
        if text.count("\n") >= _LONG_PASTE_LINES or len(text) > _LONG_PASTE:
            label = f"[paste {len(self._pastes) + 1}: {counted(len(text.splitlines()), 'line')}]"
            self._pastes[label], text = text, label
        self.replace(visible(text), *self.selection, maintain_selection_offset=False)

    def complete(self) -> None:
        line, column = self.cursor_location
        self._palette.offer(self.text, self.document[line][:column])

    async def _on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        if self._use_palette(event) or self._intercept(event) or self._use_history(event.key):
            return
        if event.key == "enter":
            self._enter()
        elif event.key in _NEW_LINE or event.is_printable:
            self.put("\n" if event.key in _NEW_LINE else event.character or "")
        elif (bound := self.app.active_bindings.get(event.key)) and bound.node is self:
            await self.app.run_action(bound.binding.action, self)
        self.complete()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        if not self._intercept(event):
            self.put(event.text)
            self.complete()

    def _enter(self) -> None:
        line, column = self.cursor_location
        if self.document[line][:column].endswith("\\"):
            self.replace("\n", (line, column - 1), (line, column), maintain_selection_offset=False)
        elif text := re.sub(r"\[paste \d+: [\d,]+ lines?\]", lambda m: self._pastes.get(m[0], m[0]), self.text).strip():
            self.sent_lines += [text] if self.sent_lines[-1:] != [text] else []
            self._history_depth = 0
            self.clear()
            self._send(text)

    def _use_palette(self, event: events.Key) -> bool:
        palette = self._palette
        if not palette.is_open or event.key not in ("up", "down", "tab", "enter", "escape"):
            return False
        if event.key in ("up", "down"):
            palette.move(1 if event.key == "down" else -1)
            return True
        if event.key != "escape":
            (line, column), (text, sends) = (
                self.cursor_location,
                palette.completion(skip_optional_argument=event.key == "enter"),
            )
            self.replace(text, (line, column - len(palette.word)), (line, column), maintain_selection_offset=False)
            if sends:
                self._enter()
        palette.offer("", "")
        return True

    def _use_history(self, key: str) -> bool:
        """Step through the sent lines on Up in the first row or Down in the last, and say whether the key was used."""
        cursor = self.cursor_location
        is_up = (
            key == "up" and self.navigator.is_first_wrapped_line(cursor) and self._history_depth < len(self.sent_lines)
        )
        if not (is_up or (key == "down" and self.navigator.is_last_wrapped_line(cursor) and self._history_depth)):
            return False
        self._draft = self._draft if self._history_depth else self.text
        self._history_depth += 1 if is_up else -1
        self.clear()
        if self._history_depth:
            self.put(self.sent_lines[-self._history_depth])
        else:
            self.insert(self._draft)
        return True
