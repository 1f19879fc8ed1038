"""The parts of a transcript that show commands, their output and diffs."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from rich.text import Text
from textual.strip import Strip

from astra.base.text import counted, without_colour
from astra.frontends.chat.events import FileChange
from astra.frontends.tui.blocks import MAX_TEXT, Block
from astra.frontends.tui.paint import code, command, one_line, paint, plain, row
from astra.sandbox.exec.frames import LastFrames
from astra.sandbox.exec.live_output import NOT_SHOWN

_OUTPUT_MARGIN = Text("  │ ", "dim")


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
    is_by_user: bool = False
    declined: str | None = None
    """The user's reason for declining, which may be empty. None means that the command was not declined."""
    began: float = field(default_factory=time.monotonic)
    seconds: float | None = None
    returncode: int | None = None
    exception: str = ""
    output: str = ""
    """The last `MAX_TEXT` characters of the output. `newlines` counts the lines of all of it."""
    newlines: int = 0
    has_gaps: bool = False
    files: Sequence[FileChange] = ()

    def add(self, text: str) -> None:
        self.output, self.newlines = (self.output + text[-MAX_TEXT:])[-MAX_TEXT:], self.newlines + text.count("\n")
        self.has_gaps |= text.endswith(f"{NOT_SHOWN}\n")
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

    @cached_property
    def headline(self) -> Text:
        first, *rest = self.command.strip().split("\n")
        more = Text(f"  +{counted(len(rest), 'line')}" if rest else "", "dim")
        return Text.assemble(self._prompt, code(first[:300].replace("\t", " "), "bash"), more)

    def draw(self, width: int, expanded: bool) -> Iterator[Strip]:
        headline = Text.assemble(self.mark, " ", self.headline)
        yield row(headline, width, self.outcome)
        is_cut = "\n" in self.command.strip() or headline.cell_len + self.outcome.cell_len + 2 > width
        if is_cut and (expanded or self.is_by_user):
            yield from paint(command(self.command[:MAX_TEXT]), width, "    ")
        # A successful astra-edit prints the same diff that is drawn below, so its output is left out.
        if expanded or not (self.files and self.returncode == 0 and self.command.startswith("astra-edit ")):
            yield from self._output(width, self._max_lines(expanded))
        for text in filter(None, [self.exception, self.declined]):
            yield from paint(plain(text, "yellow"), width, _OUTPUT_MARGIN, _OUTPUT_MARGIN)
        yield from _diff(self.files, width, None if expanded else 16)

    @property
    def _prompt(self) -> Text:
        if self.is_by_user:
            return Text("! ", "bold blue")
        return Text("check ", "bold magenta") if self.is_check else Text("$ ", "dim")

    def _max_lines(self, expanded: bool) -> int:
        """Say how many lines of output to draw. Running output is drawn anew in each frame, so it gets fewer."""
        if expanded or self.is_by_user:
            return 40 if self.returncode is None else 400
        return 3 if self.returncode == 0 else 8

    def _output(self, width: int, max_lines: int) -> Iterator[Strip]:
        total = self.newlines + (not self.output.endswith("\n"))
        count = total if total == max_lines + 1 else max_lines  # Saying that one line is hidden would take a line.
        lines = self.output.removesuffix("\n").rsplit("\n", count)[-count:] if self.output else []
        if lines and (hidden := total - len(lines)):
            earlier = f"… {'over ' if self.has_gaps else ''}{counted(hidden, 'earlier line')}"
            yield row(Text.assemble(_OUTPUT_MARGIN, (earlier, "dim italic")), width)
        for line in lines:
            style = "" if self.is_by_user else "dim"
            yield from _output_line(_last_frame(line)[:1000], style, width, wraps=max_lines > 8)


@lru_cache(maxsize=128)  # Most lines of running output were in the last frame too.
def _output_line(line: str, style: str, width: int, *, wraps: bool) -> list[Strip]:
    text = plain(line.expandtabs(), style)
    if wraps:
        return paint(text, width, _OUTPUT_MARGIN, _OUTPUT_MARGIN)
    return [row(Text.assemble(_OUTPUT_MARGIN, text), width)]


def _last_frame(line: str) -> str:
    """Return what a terminal would leave of a line that a progress bar draws over."""
    if "\r" in (line := line.removesuffix("\r")):
        line = LastFrames().feed(line[-2000:].encode(errors="replace"), last=True).decode(errors="replace")
    return without_colour(line)


def _diff(files: Sequence[FileChange], width: int, max_lines: int | None) -> Iterator[Strip]:
    """Name every file, and draw at most `max_lines` lines of their diffs in total."""
    room, hint = (3000, "") if max_lines is None else (max_lines, " · ctrl+o shows more")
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
            yield row(Text(f"     ⋮ {counted(hidden, 'more line')}{hint}", "dim italic"), width)
