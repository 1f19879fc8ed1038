"""The parts of a transcript. Each draws itself only when it is in view, and again only when it has changed."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.text import Text
from textual.strip import Strip

from astra.base.text import counted, size, without_colour
from astra.frontends.chat.events import FileChange, Report
from astra.frontends.tui.paint import BLANK, POINTER, code, command, keys, one_line, paint, plain, row

_MAX_TEXT = 40_000
_OUTPUT_MARGIN = Text("  │ ", "dim")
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
        hints = keys(("/", "commands"), ("@", "files"), ("ctrl+j", "new line"), ("ctrl+o", "timeline"))
        yield from paint(hints, width, "  ")


@dataclass(eq=False)
class RequestBlock(Block):
    text: str

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        lines = paint(plain(self.text[: _MAX_TEXT if expanded else 2000], "bold"), width, Text(POINTER, "bold blue"))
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

        lines = markdown(self.text[:_MAX_TEXT].strip(), width, streaming=self.streaming)
        yield from (Strip([*row(Text("● ", "magenta"), 2), *first.crop(2)]) for first in lines[:1])
        yield from lines[1:]
        if rest := len(self.text[_MAX_TEXT:]):
            yield row(Text(f"  … {size(rest)} more, which `astra sessions show` prints", "dim"), width)


@dataclass(eq=False)
class NoticeBlock(Block):
    text: str
    is_warning: bool = False

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        style = "yellow" if self.is_warning else "dim"
        text = self.text if self.is_warning or expanded or len(self.text) < 300 else self.text[:300] + "…"
        yield from paint(plain(text[:_MAX_TEXT], style), width, Text("! " if self.is_warning else "  ", style))


@dataclass(eq=False)
class ReportBlock(Block):
    report: Report

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        mark, style = _TONES[self.report.tone]
        yield from paint(plain(self.report.title[:_MAX_TEXT], style), width, Text(mark, style))
        room = max((len(label) + 2 for label, _ in self.report.rows if label), default=0)
        colour = "cyan" if self.report.tone == "plain" else "dim"
        for label, value in self.report.rows:
            yield from paint(plain(value), width, one_line(f"  {label:<{room}}", colour))


@dataclass(eq=False)
class DiffBlock(Block):
    files: Sequence[FileChange]

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        yield from _diff(self.files, width, None if expanded else 200)


@dataclass(eq=False)
class ActionBlock(Block):
    """A command or a check, with its output and the changes that it made. It is also one step of the timeline."""

    command: str
    step: int = 0
    is_check: bool = False
    declined: str | None = None
    """The user's reason for declining, which may be empty. None means that the command was not declined."""
    began: float = field(default_factory=time.monotonic)
    seconds: float | None = None
    returncode: int | None = None
    exception: str = ""
    output: str = ""
    """The last `_MAX_TEXT` characters of the output. `newlines` counts the lines of all of it."""
    newlines: int = 0
    files: Sequence[FileChange] = ()

    def add(self, text: str) -> None:
        self.output, self.newlines = (self.output + text[-_MAX_TEXT:])[-_MAX_TEXT:], self.newlines + text.count("\n")
        self.invalidate()

    @property
    def mark(self) -> Text:
        if self.declined is not None:
            return Text("⊘", "yellow")
        if self.returncode is None:
            return Text("○", "cyan")
        return Text("✗", "red") if self.returncode else Text("✓", "green")

    @property
    def outcome(self) -> Text:
        took = f"{self.seconds:.1f} s" if self.seconds is not None and self.seconds >= 0.05 else ""
        parts = [
            "declined" if self.declined is not None else "",
            f"exit {self.returncode}" if (self.returncode or 0) > 0 else "",
            took,
        ]
        return Text(" · ".join(filter(None, parts)), "dim")

    def headline(self) -> Text:
        first, *rest = self.command.strip().split("\n")
        more = Text(f"  +{counted(len(rest), 'line')}" if rest else "", "dim")
        return Text.assemble(self._prompt, code(first[:300].replace("\t", " "), "bash"), more)

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        headline = Text.assemble(self.mark, " ", self.headline())
        yield row(headline, width, self.outcome)
        if expanded and ("\n" in self.command.strip() or headline.cell_len + self.outcome.cell_len + 2 > width):
            yield from paint(command(self.command[:_MAX_TEXT]), width, "    ")
        # A successful astra-edit prints the same diff that is drawn below, so its output is left out.
        if expanded or not (self.files and self.returncode == 0 and self.command.startswith("astra-edit ")):
            yield from self._output(width, 400 if expanded else 3 if self.returncode == 0 else 8)
        for text in filter(None, [self.exception, self.declined]):
            yield from paint(plain(text, "yellow"), width, _OUTPUT_MARGIN, _OUTPUT_MARGIN)
        yield from _diff(self.files, width, None if expanded else 16)

    @property
    def _prompt(self) -> Text:
        return Text("check ", "bold magenta") if self.is_check else Text("$ ", "dim")

    def _output(self, width: int, max_lines: int) -> Iterator[Strip]:
        total = self.newlines + (not self.output.endswith("\n"))
        count = total if total == max_lines + 1 else max_lines  # Saying that one line is hidden would take a line.
        lines = without_colour(self.output).removesuffix("\n").rsplit("\n", count)[-count:] if self.output else []
        if lines and (hidden := total - len(lines)):
            yield row(Text.assemble(_OUTPUT_MARGIN, (f"… {counted(hidden, 'earlier line')}", "dim italic")), width)
        for line in lines:
            text = plain(line.removesuffix("\r")[:1000].expandtabs(), "dim")
            yield from (
                paint(text, width, _OUTPUT_MARGIN, _OUTPUT_MARGIN)
                if max_lines > 8
                else [row(Text.assemble(_OUTPUT_MARGIN, text), width)]
            )


def _diff(files: Sequence[FileChange], width: int, max_lines: int | None) -> Iterator[Strip]:
    """Name every file, and draw at most `max_lines` lines of their diffs in total."""
    room = 3000 if max_lines is None else max_lines
    for file in files:
        added, removed = f" +{file.added}" if file.added else "", f" -{file.removed}" if file.removed else ""
        counts = [(added, "green"), (removed, "red")]
        yield row(Text.assemble("  ", one_line(file.path, "bold"), *counts, (f"  {file.remark}", "dim")), width)
        shown, number = file.lines[:room], 0
        for index, line in enumerate(shown):
            if hunk := re.match(r"@@ -\S+ \+(\d+)", line):
                number = int(hunk[1])
                yield from [row(Text("     ⋮", "dim"), width)] if index else []
            elif not line.startswith("\\"):
                sign, style = line[:1], {"+": "green", "-": "red"}.get(line[:1], "dim")
                margin = Text.assemble((f"{'' if sign == '-' else number:>6} ", "dim"), (f"{sign} ", style))
                yield from paint(plain(line[1:1000], style), width, margin)
                number += sign != "-"
        room -= len(shown)
        if shown and (hidden := len(file.lines) - len(shown)):
            yield row(Text(f"     ⋮ {counted(hidden, 'more line')}", "dim italic"), width)
