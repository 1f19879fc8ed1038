"""The parts of a transcript. Each draws itself only when it is in view, and again only when it has changed."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from rich.text import Text
from textual.strip import Strip

from astra.base.text import size
from astra.frontends.chat.events import Report
from astra.frontends.tui.paint import BLANK, POINTER, keys, one_line, paint, plain, row

MAX_TEXT = 40_000
_THINKING_LINES = 3
_TONES = {"plain": ("  ", "bold"), "good": ("✓ ", "bold green"), "bad": ("✗ ", "red")}


class Block:
    gap = True
    """Whether a blank line comes before the block."""
    _drawn: tuple[object, list[Strip]] = (None, [])

    def lines(self, width: int, expanded: bool) -> list[Strip]:
        if self._drawn[0] != (width, expanded):
            lines = list(self.draw(width, expanded))
            self._drawn = (width, expanded), [BLANK, *lines] if lines and self.gap else lines
        return self._drawn[1]

    def invalidate(self) -> None:
        self._drawn = None, []

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        raise NotImplementedError


@dataclass(eq=False)
class WelcomeBlock(Block):
    session: str
    workspace: str

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        place, home = Path(self.workspace), Path.home()
        name = f"~/{place.relative_to(home)}" if place.is_relative_to(home) else self.workspace
        yield row(Text.assemble(("✦ astra  ", "bold magenta"), one_line(name)), width, one_line(self.session, "dim"))
        hints = keys(("/", "commands"), ("@", "files"), ("!", "run"), ("ctrl+j", "new line"), ("ctrl+o", "timeline"))
        yield from paint(hints, width, "  ")


@dataclass(eq=False)
class RequestBlock(Block):
    text: str

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        lines = paint(plain(self.text[: MAX_TEXT if expanded else 2000], "bold"), width, Text(POINTER, "bold blue"))
        if expanded or (len(lines) <= 8 and len(self.text) <= 2000):
            yield from lines
        else:
            yield from [*lines[:6], row(Text("  … ctrl+o shows more", "dim"), width)]


@dataclass(eq=False)
class ReplyBlock(Block):
    text: str = ""
    streaming: bool = False

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        from astra.frontends.tui.markdown import markdown

        lines = markdown(self.text[:MAX_TEXT].strip(), width, streaming=self.streaming)
        yield from (Strip([*row(Text("● ", "magenta"), 2), *first.crop(2)]) for first in lines[:1])
        yield from lines[1:]
        if rest := len(self.text[MAX_TEXT:]):
            yield row(Text(f"  … {size(rest)} more, which `astra sessions show` prints", "dim"), width)


@dataclass(eq=False)
class ThinkingBlock(Block):
    """The model's thinking. Unless it is expanded, it shows its last lines while it streams, and then one line."""

    text: str = ""
    began: float = field(default_factory=time.monotonic)
    seconds: float | None = None
    """How long it took, or None while it streams."""

    def add(self, text: str) -> None:
        self.text = (self.text + text)[-MAX_TEXT:]
        self.invalidate()

    def end(self) -> None:
        self.seconds = time.monotonic() - self.began
        self.invalidate()

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        if not (text := self.text.strip()):
            return
        title = "Thinking" if self.seconds is None else f"Thought for {max(1, self.seconds):.0f} s"
        is_folded = self.seconds is not None and not expanded
        yield row(Text(f"∴ {title}{' · ctrl+o shows it' if is_folded else ''}", "dim italic"), width)
        if expanded:
            yield from (line for paragraph in text.split("\n") for line in _thought(paragraph, width))
        elif not is_folded:
            latest = [paragraph for paragraph in text.split("\n") if paragraph.strip()][-_THINKING_LINES:]
            yield from [line for each in latest for line in _thought(each[-4000:], width)][-_THINKING_LINES:]


@lru_cache(maxsize=512)
def _thought(paragraph: str, width: int) -> list[Strip]:
    """Draw one paragraph of thinking. Summaries put their headings between double asterisks."""
    text = paragraph.removesuffix("\r")
    heading = re.fullmatch(r"\*\*([^*]+)\*\*", text)
    return paint(plain(heading[1], "dim bold") if heading else plain(text, "dim italic"), width, "  ")


@dataclass(eq=False)
class NoticeBlock(Block):
    text: str
    is_warning: bool = False

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        style = "yellow" if self.is_warning else "dim"
        text = self.text if self.is_warning or expanded or len(self.text) < 300 else self.text[:300] + "…"
        yield from paint(plain(text[:MAX_TEXT], style), width, Text("! " if self.is_warning else "  ", style))


@dataclass(eq=False)
class ReportBlock(Block):
    report: Report

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        mark, style = _TONES[self.report.tone]
        yield from paint(plain(self.report.title[:MAX_TEXT], style), width, Text(mark, style))
        room = max((len(label) + 2 for label, _ in self.report.rows if label), default=0)
        colour = "cyan" if self.report.tone == "plain" else "dim"
        for label, value in self.report.rows:
            yield from paint(plain(value), width, one_line(f"  {label:<{room}}", colour))
