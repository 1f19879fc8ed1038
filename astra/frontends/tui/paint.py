"""Turns text into screen lines. It uses only the terminal's sixteen colours, so it suits any terminal theme."""

from collections.abc import Iterator, Sequence
from functools import cache

from rich.console import Console, RenderableType
from rich.text import Text
from rich.theme import Theme
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from astra.base.text import visible

BLANK = Strip([])
POINTER = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT} "
_MAX_HIGHLIGHTED = 3000
_LANGUAGES = (
    "bash sh shell c cpp css diff go html java javascript js json php py python ruby rust sql toml ts typescript yaml"
)
"""Only these are highlighted, because the model names the language and some rarer lexers can be made to hang."""
_EDIT_MARKERS = {"<<<<<<< SEARCH": "red", "=======": "green", ">>>>>>> REPLACE": ""}
_EDIT_SIGNS = {"-": "red", "+": "green"}
_MARKDOWN = {
    **dict.fromkeys(["code", "list"], "cyan"),
    **dict.fromkeys(["h1", "h2", "h3", "h4", "table.header"], "bold"),
    **dict.fromkeys(["item.bullet", "item.number", "hr", "table.border"], "dim"),
    "block_quote": "italic",
}


def plain(text: str, style: str = "") -> Text:
    """Make untrusted text safe to draw: it is not read as markup, and its control characters are escaped."""
    return Text(visible(text), style)


def one_line(text: str, style: str = "") -> Text:
    return plain(text[:1000].replace("\n", "\\n").replace("\t", " "), style)


def code(source: str, language: str) -> Text:
    """Highlight source code, unless it is so long that this would hold up the keyboard."""
    from rich.syntax import Syntax

    text = plain(source)
    if len(source) <= _MAX_HIGHLIGHTED and language in _LANGUAGES.split():
        coloured = Syntax("", language, theme="ansi_light").highlight(text.plain)
        if coloured.plain.rstrip("\n") == text.plain.rstrip("\n"):  # Ignore a lexer that has altered the text.
            text.copy_styles(coloured[: len(text)])
    return text


def command(source: str) -> Text:
    """Highlight a shell command. An astra-edit command is coloured like the diff that it will make."""
    if not source.startswith("astra-edit "):
        return code(source, "bash")
    text, style, lines = Text(), "", visible(source).split("\n")
    has_signs = "".join(lines[1:2])[:1] in _EDIT_SIGNS
    for line in lines:
        is_marker = line in _EDIT_MARKERS
        style = _EDIT_SIGNS.get(line[:1], "") if has_signs else _EDIT_MARKERS.get(line, style)
        text.append(line + "\n", "dim" if is_marker else style)
    text.right_crop(1)
    return text


def paint(content: RenderableType, width: int, first: Text | str = "", rest: Text | str | None = None) -> list[Strip]:
    """Wrap to `width`, with one margin before the first line and another before the rest."""
    first_margin = row(first, width)
    other_margin = Strip.blank(first_margin.cell_length) if rest is None else row(rest, width)
    options = _console().options.update(width=max(4, width - first_margin.cell_length), overflow="fold")
    lines = _console().render_lines(content, options, pad=False)
    return [Strip([*(other_margin if index else first_margin), *line]) for index, line in enumerate(lines)]


def row(left: Text | str, width: int, right: Text | str = "") -> Strip:
    """Draw one line with a left and a right part. If they do not both fit, the left one is cut short."""
    left, right = Text.assemble(left), Text.assemble(right)
    room = width - (right.cell_len + 2 if right else 0)
    left.truncate(max(room, 1), overflow="ellipsis", pad=bool(right))
    return Strip((Text.assemble(left, "  ", right) if right else left).render(_console()))


def keys(*pairs: tuple[str, str], enabled: bool = True) -> Text:
    """Format hints from pairs of a key and its effect."""
    hints = (Text.assemble((key, "bold cyan" if enabled else "dim"), (f" {effect}", "dim")) for key, effect in pairs)
    return Text("  ").join(hints)


def choices(rows: Sequence[tuple[str, str]], chosen: int, width: int, height: int) -> Iterator[Strip]:
    """Draw up to `height` rows of a list, scrolled so that the chosen row is in view."""
    first = max(0, min(chosen - height // 2, len(rows) - height))
    room = min(width // 2, max((len(name) for name, remark in rows if remark), default=0))
    for index, (name, remark) in enumerate(rows[first : first + height], first):
        mark, style = (POINTER, "bold cyan") if index == chosen else ("  ", "")
        yield row(
            Text.assemble(one_line(f"{mark}{name:<{room}}  ", style), one_line(remark, "" if style else "dim")), width
        )


class Canvas(Widget):
    """A widget that is as tall as the lines it draws."""

    DEFAULT_CSS = "Canvas { height: auto; }"
    _drawn: tuple[int, list[Strip]] = (-1, [])

    def draw(self, width: int) -> list[Strip]:
        raise NotImplementedError

    def redraw(self) -> None:
        width, before = self._drawn
        after = self.draw(width) if width > 0 else []
        if after != before:
            self._drawn = width, after
            self.refresh(layout=len(after) != len(before))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render_line(self, y: int) -> Strip:
        lines = self._lines(self.size.width)
        return fit_to_widget(lines[y] if y < len(lines) else BLANK, self)

    def _lines(self, width: int) -> list[Strip]:
        if self._drawn[0] != width:
            self._drawn = width, self.draw(width)
        return self._drawn[1]


def fit_to_widget(line: Strip, widget: Widget) -> Strip:
    return line.adjust_cell_length(widget.size.width).apply_style(widget.rich_style)


@cache
def _console() -> Console:
    theme = Theme({f"markdown.{name}": style for name, style in _MARKDOWN.items()})
    return Console(theme=theme, markup=False, highlight=False, emoji=False, tab_size=4, width=200, height=50)
