"""The scrolling conversation. It draws only the blocks in view, so its length costs nothing."""

from collections.abc import Iterator
from itertools import islice

from rich.style import Style
from textual import events
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from astra.frontends.tui.blocks import Block
from astra.frontends.tui.paint import BLANK, fit_to_widget

Position = tuple[int, int]
"""The index of a block, and the index of a line within it."""


class Transcript(Widget):
    def __init__(self, blocks: list[Block]) -> None:
        super().__init__()
        self.is_expanded = False
        self.in_view: list[Strip] = []
        self._blocks = blocks
        self._top: tuple[Block, int] | None = None
        """The block and line that the user has scrolled to. With None, the view follows the end."""

    @property
    def follows_end(self) -> bool:
        return self._top is None

    def follow(self) -> None:
        self._top = None
        self.redraw()

    def scroll_lines(self, count: int) -> None:
        start = self._first_position()
        passed = list(
            islice(self._positions_from(start), count + 1)
            if count > 0
            else islice(self._positions_before(start), -count)
        )
        index, line = passed[-1] if passed else start
        self._top = (self._blocks[index], line) if self._blocks else None
        self.redraw()

    def redraw(self) -> None:
        height = self.size.height
        if not height:
            return
        positions = list(islice(self._positions_from(self._first_position()), height + 1))
        if self._top and len(positions) <= height:
            self.follow()
            return
        lines = [self._lines(index)[line] for index, line in positions[:height]]
        if lines != self.in_view:
            self.in_view = lines
            self.refresh()

    def render_line(self, y: int) -> Strip:
        line = fit_to_widget(self.in_view[y] if y < len(self.in_view) else BLANK, self)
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

    def _first_position(self) -> Position:
        """Return the position of the top line in view."""
        if self._top and self._top[0] in self._blocks:
            index = self._blocks.index(self._top[0])
            return index, min(self._top[1], len(self._lines(index)))
        self._top = None
        return min(islice(self._positions_before((len(self._blocks), 0)), self.size.height), default=(0, 0))

    def _positions_from(self, start: Position) -> Iterator[Position]:
        for index in range(start[0], len(self._blocks)):
            yield from ((index, line) for line in range(start[1] if index == start[0] else 0, len(self._lines(index))))

    def _positions_before(self, start: Position) -> Iterator[Position]:
        for index in range(start[0], -1, -1):
            yield from (
                (index, line) for line in reversed(range(start[1] if index == start[0] else len(self._lines(index))))
            )

    def _lines(self, index: int) -> list[Strip]:
        return self._blocks[index].lines(self.size.width, self.is_expanded)
