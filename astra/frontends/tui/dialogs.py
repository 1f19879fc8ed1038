"""The dialogs that ask the user a question. None takes the focus: the prompt offers each key to the open one first."""

import math
import time

from rich.text import Text
from textual import events
from textual.strip import Strip

from astra.agent.approval.questions import Answer, Card, FileEdit, Menu, Secret
from astra.base.text import counted
from astra.frontends.chat.events import Asked
from astra.frontends.tui.paint import BLANK, Canvas, choices, command, keys, one_line, paint, plain, row

_RISKS = {"low": "green", "medium": "yellow", "high": "bold red"}
_SIGNS = {"+": "green", "-": "red", "@": "cyan"}


class Dialog(Canvas):
    def __init__(self, asked: Asked) -> None:
        super().__init__()
        self.asked = asked
        self.typed = ""

    def press(self, key: events.Key, *, drafting: bool) -> bool:
        """Handle a key, and say whether it was used. `drafting` means that there is text in the prompt."""
        raise NotImplementedError

    def paste(self, text: str) -> bool:
        self.typed += " ".join(text.split())
        self.redraw()
        return True

    def _edit(self, key: events.Key) -> None:
        if key.key in ("backspace", "ctrl+u"):
            self.typed = self.typed[:-1] if key.key == "backspace" else ""
        elif key.is_printable:
            self.typed += key.character or ""

    def _field(self, label: str, text: str, width: int) -> Strip:
        shown = one_line(text[-max(1, width - len(label) - 2) :])
        return row(Text.assemble((label, "dim"), shown, (" ", "reverse")), width)


class CardDialog(Dialog):
    """Asks for an approval, in such a way that a key meant for the prompt cannot answer by accident.

    Keys count only from `armed_at`, when the card has been visible and the keyboard idle for a moment. While there is
    text in the prompt, Enter sends that text and never approves.
    """

    PAUSE, PAUSE_WHILE_DRAFTING = 0.35, 1.5

    def __init__(self, asked: Asked, card: Card, *, drafting: bool) -> None:
        super().__init__(asked)
        self.card = card
        self.armed_at = math.inf
        self._drafting, self._is_giving_reason = drafting, False
        self._body: tuple[int, list[Strip]] = (0, [])
        self._first_line = 0

    def on_mount(self) -> None:
        self.call_after_refresh(self._restart_pause)

    def press(self, key: events.Key, *, drafting: bool) -> bool:
        self._drafting, name = drafting, key.key.lower()
        if moved := {"up": -1, "down": 1, "pageup": -self._body_height, "pagedown": self._body_height}.get(name):
            self._first_line += moved
        elif self._is_giving_reason:
            self._edit(key)
            if name in ("enter", "escape"):
                self.asked.answer(Answer(False, reason=self.typed.strip() if name == "enter" else ""))
        elif key.time < self.armed_at or (drafting and name == "enter") or not self._answer(name):
            self._drafting = drafting or key.is_printable
            if self.armed_at < math.inf:
                self._restart_pause()
            return False
        self.redraw()
        return True

    def paste(self, text: str) -> bool:
        if self._is_giving_reason:
            return super().paste(text)
        self._drafting = True
        self._restart_pause()  # The Enter that follows a paste is meant for the paste.
        return False

    def on_mouse_scroll_up(self) -> None:
        self._first_line -= 3
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self._first_line += 3
        self.redraw()

    def draw(self, width: int) -> list[Strip]:
        card = self.card
        if self._body[0] != width:
            self._body = width, self._draw_body(width)
        body = self._body[1]
        self._first_line = max(0, min(self._first_line, len(body) - self._body_height))
        risk = Text.assemble(("Jev: ", "dim"), (f"{card.risk} risk", _RISKS[card.risk])) if card.risk else ""
        lines = (
            paint(plain(card.title, "bold"), width) if not risk else [row(one_line(card.title, "bold"), width, risk)]
        )
        lines += body[self._first_line : self._first_line + self._body_height]
        below = len(body) - self._first_line - self._body_height
        more = "↑ the end" if self._first_line else ""
        if below > 0:
            more = f"↓ {counted(below, 'more line')}: scroll to read it all"
        lines += [line for note in card.notes for line in paint(plain(note, "dim"), width)]
        lines.append(row(Text(more, "bold yellow"), width) if more else BLANK)
        if self._is_giving_reason:
            return [*lines, self._field("What should it do instead? ", self.typed, width)]
        answers = [("y", "yes"), ("a", card.always), ("n", "no"), ("r", "no, and say why" if card.is_command else "")]
        lasting = [("s", card.save), ("shift+tab", "accept all edits" if card.needs_only_edits else "")]
        for offers in (answers, lasting):
            hints = keys(*(offer for offer in offers if offer[1]), enabled=time.monotonic() >= self.armed_at)
            lines += paint(hints, width) if hints else []
        return lines

    def _draw_body(self, width: int) -> list[Strip]:
        card = self.card
        if card.edits:
            return [line for edit in card.edits for line in _draw_edit(edit, width)]
        return paint(command(card.body) if card.is_command else plain(card.body), width, "  ") if card.body else []

    @property
    def _body_height(self) -> int:
        return max(3, self.app.size.height - 14 - len(self.card.notes))

    def _answer(self, key: str) -> bool:
        if key in ("y", "enter") or (key == "a" and self.card.always) or (key == "s" and self.card.rules):
            self.asked.answer(Answer(True, always=key == "a", save=key == "s"))
        elif key in ("n", "escape"):
            self.asked.answer(Answer(False))
        else:
            self._is_giving_reason = key == "r" and self.card.is_command
        return self._is_giving_reason or self.asked.future.done()

    def _restart_pause(self) -> None:
        self.armed_at = time.monotonic() + (self.PAUSE_WHILE_DRAFTING if self._drafting else self.PAUSE)
        self.redraw()


class MenuDialog(Dialog):
    def __init__(self, asked: Asked, menu: Menu) -> None:
        super().__init__(asked)
        self.menu = menu
        self._matches, self._selected = list(range(len(menu.rows))), menu.start

    def press(self, key: events.Key, *, drafting: bool) -> bool:
        if key.key == "escape":
            self.asked.answer(None)
        elif key.key == "enter" and self._matches:
            self.asked.answer(self._matches[self._selected])
        elif moved := {"up": -1, "down": 1, "pageup": -8, "pagedown": 8}.get(key.key):
            self._selected = (self._selected + moved) % max(1, len(self._matches))
        else:
            self._edit(key)
            self._filter()
        self.redraw()
        return True

    def paste(self, text: str) -> bool:
        super().paste(text)
        self._filter()
        self.redraw()
        return True

    def draw(self, width: int) -> list[Strip]:
        rows = [self.menu.rows[index] for index in self._matches]
        position = Text(f"{self._selected + 1} of {len(rows)}" if rows else "nothing matches", "dim")
        hints = row(keys(("↑↓", "move"), ("enter", "choose"), ("esc", "close"), ("type", "to filter")), width)
        return [
            row(one_line(self.menu.title, "bold"), width, position),
            *choices(rows, self._selected, width, max(3, min(10, self.app.size.height - 14))),
            BLANK,
            self._field("Filter: ", self.typed, width) if self.typed else hints,
        ]

    def _filter(self) -> None:
        """Keep the rows that contain every typed word. A row whose name was typed in full comes first."""
        rows, typed = self.menu.rows, self.typed.lower()
        found = (
            index for index, parts in enumerate(rows) if all(word in " ".join(parts).lower() for word in typed.split())
        )
        self._matches, self._selected = sorted(found, key=lambda index: rows[index][0].lower() != typed), 0


class SecretDialog(Dialog):
    def press(self, key: events.Key, *, drafting: bool) -> bool:
        if key.key in ("enter", "escape"):
            self.asked.answer(self.typed if key.key == "enter" else None)
        self._edit(key)
        self.redraw()
        return True

    def draw(self, width: int) -> list[Strip]:
        return [
            *paint(plain(self.asked.question.title, "bold"), width),
            self._field("  ", "•" * len(self.typed), width),
            row(keys(("enter", "save"), ("esc", "close")), width),
        ]


def _draw_edit(edit: FileEdit, width: int) -> list[Strip]:
    """Draw a whole diff. Unlike the transcript, a card may leave nothing out."""
    remark = "  new" if edit.old is None else "" if edit.diff else "  unchanged"
    lines = [plain(line, _SIGNS.get(line[:1], "dim")) for line in edit.diff]
    return paint(Text("\n").join([Text.assemble(plain(edit.path, "bold"), (remark, "dim")), *lines]), width, "  ")


def dialog_for(asked: Asked, *, drafting: bool) -> Dialog:
    match asked.question:
        case Card() as card:
            return CardDialog(asked, card, drafting=drafting)
        case Menu() as menu:
            return MenuDialog(asked, menu)
        case Secret():
            return SecretDialog(asked)
