"""The scrolling conversation. It draws only the blocks in view, so its length costs nothing."""

from collections.abc import Iterator
from itertools import islice

from rich.style import Style
from textual import events
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from astra.frontends.tui.blocks import Block
from astra.frontends.tui.paint import BLANK, on_screen

Place = tuple[int, int]
"""A block's position, and a line of it."""


class Transcript(Widget):
    def __init__(self, blocks: list[Block]) -> None:
        super().__init__()
        self.shows_all = False
        self.in_view: list[Strip] = []
        self._blocks = blocks
        self._top: tuple[Block, int] | None = None
        """Where the user has scrolled to. With None, the end stays in view."""

    @property
    def follows(self) -> bool:
        return self._top is None

    def follow(self) -> None:
        self._top = None
        self.redraw()

    def scroll_lines(self, count: int) -> None:
        start = self._start()
        passed = list(islice(self._onwards(start), count + 1) if count > 0 else islice(self._back(start), -count))
        at, line = passed[-1] if passed else start
        self._top = (self._blocks[at], line) if self._blocks else None
        self.redraw()

    def redraw(self) -> None:
        height = self.size.height
        if not height:
            return
        places = list(islice(self._onwards(self._start()), height + 1))
        if self._top and len(places) <= height:
            self.follow()
            return
        lines = [self._lines(at)[line] for at, line in places[:height]]
        if lines != self.in_view:
            self.in_view = lines
            self.refresh()

    def render_line(self, y: int) -> Strip:
        line = on_screen(self.in_view[y] if y < len(self.in_view) else BLANK, self)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            start, end = span[0], line.cell_length if span[1] < 0 else span[1]
            marked = line.crop(start, end).apply_style(Style(reverse=True))
            line = Strip.join([line.crop(0, start), marked, line.crop(end)])
        return line.apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selection.extract("\n".join(line.text.rstrip() for line in self.in_view)), "\n"

    def on_resize(self) -> None:
        self.redraw()

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.scroll_lines(-3)

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.scroll_lines(3)

    def _start(self) -> Place:
        if self._top and self._top[0] in self._blocks:
            at = self._blocks.index(self._top[0])
            return at, min(self._top[1], len(self._lines(at)))
        self._top = None
        return min(islice(self._back((len(self._blocks), 0)), self.size.height), default=(0, 0))

    def _onwards(self, start: Place) -> Iterator[Place]:
        for at in range(start[0], len(self._blocks)):
            yield from ((at, line) for line in range(start[1] if at == start[0] else 0, len(self._lines(at))))

    def _back(self, start: Place) -> Iterator[Place]:
        for at in range(start[0], -1, -1):
            yield from ((at, line) for line in reversed(range(start[1] if at == start[0] else len(self._lines(at)))))

    def _lines(self, at: int) -> list[Strip]:
        return self._blocks[at].lines(self.size.width, self.shows_all)
