"""Draws a reply as Markdown. Links, images and HTML are shown as written, so nothing is hidden or clickable."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.padding import Padding
from textual.strip import Strip

from astra.base.text import visible
from astra.frontends.tui.paint import BLANK, code, paint, plain

_MAX_PART = 8000
_STREAMED_CODE_LINES = 8
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Padding(code(self.text.plain.rstrip(), self.lexer_name), (0, 0, 0, 2), expand=False)


class _Markdown(Markdown):
    elements = {**Markdown.elements, "heading_open": _Heading, "fence": _Code, "code_block": _Code}


def markdown(text: str, width: int, *, streaming: bool = False) -> list[Strip]:
    """Draw indented Markdown. Each paragraph is cached, so a streaming reply has only its last one drawn again."""
    lines: list[Strip] = []
    for part in _parts(text, streaming):
        lines += [BLANK, *_draw(part, width)] if lines else _draw(part, width)
    return lines


def _parts(text: str, streaming: bool) -> Iterator[str]:
    """Split the text at blank lines outside code blocks. A code block that is still streaming keeps only its end."""
    part: list[str] = []
    fence, opened_at = "", 0
    for line in text.replace("\r\n", "\n").split("\n"):
        if not fence and part and not part[-1].strip() and line[:1].strip():
            yield "\n".join(part)
            part = []
        part.append(line)
        if (mark := _FENCE.match(line)) and (not fence or (mark[1].startswith(fence) and mark[1] == line.strip())):
            fence, opened_at = "" if fence else mark[1], len(part)
    if fence and streaming:
        del part[opened_at:-_STREAMED_CODE_LINES]
    yield "\n".join(part)


@lru_cache(maxsize=512)
def _draw(part: str, width: int) -> list[Strip]:
    if len(part) > _MAX_PART:
        return paint(plain(part.strip()), width, "  ")
    document = _Markdown("")
    document.parsed = _parser().parse(visible(part))
    lines = paint(document, width, "  ")
    filled = [index for index, line in enumerate(lines) if line.text.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


@cache
def _parser() -> MarkdownIt:
    """Return a parser with no links, images or HTML. Entities are off too, since one can spell a control character."""
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["link", "image", "autolink", "reference", "entity"])
