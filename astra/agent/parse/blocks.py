"""Finding the fenced blocks in a reply's text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from astra.agent.parse.shell_syntax import ShellText

SHELL_TAGS = {"", "bash", "sh", "shell"}
_OPENING = re.compile(r"(?P<indent>[ \t]*)(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<tag>[^\s`]*+)[^`]*")
_REASONING_STARTS = re.compile(r"\s*<(think|thinking|reasoning)>")
_REASONING_ENDS = re.compile(r"""(?<![`'"])</(think|thinking|reasoning)>""")


@dataclass(frozen=True)
class Block:
    tag: str
    body: str
    source: str
    closed: bool


def outside_reasoning(text: str) -> list[str | Block]:
    """Split a reply into its lines of prose and its fenced blocks, without any reasoning."""
    parts: list[str | Block] = []
    lines = iter(text.split("\n"))
    reasoning = False
    for line in lines:
        reasoning = reasoning or bool(_REASONING_STARTS.match(line))
        if end := _REASONING_ENDS.search(line):
            # Some chat templates put the opening tag in the prompt, so all that came before was reasoning.
            parts = parts if reasoning else []
            reasoning, line = False, line[end.end() :]
        if not reasoning:
            opening = _OPENING.fullmatch(line)
            parts.append(_block(opening, lines) if opening else line)
    return parts


def _block(opening: re.Match[str], lines: Iterator[str]) -> Block:
    tag, fence, crlf = opening["tag"].lower(), opening["fence"], opening[0].endswith("\r")
    shell, source, passed_over = ShellText(), [opening[0]], []
    body: list[str] = []
    for line in lines:
        source.append(line)
        line = line.removeprefix(opening["indent"]).removesuffix("\r" if crlf else "")
        if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
            if not shell.in_data:
                return Block(tag, "\n".join(body), "\n".join(source), closed=True)
            passed_over.append(len(body))
        if tag in SHELL_TAGS:
            shell.feed(line)
        body.append(line)
    # Every closing fence seemed to lie inside a quote. If there was only one, take it as the end of the block, and
    # let the shell report the open quote.
    sure = len(passed_over) == 1 and not any(line.lstrip().startswith(fence) for line in body[: passed_over[0]])
    return Block(tag, "\n".join(body[: passed_over[0]] if sure else body), "\n".join(source), closed=sure)
