"""Finding the one action in a reply, and telling when an action submits."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from astra.agent.parse.shell_syntax import ShellText
from astra.messages import Reply, Result

SENTINEL = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"

Fault = Literal["none", "several", "language", "unclosed", "cut_off", "arguments"]

_SHELL_TAGS = {"", "bash", "sh", "shell"}
_OPENING = re.compile(r"(?P<indent>[ \t]*)(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<tag>[^\s`]*+)[^`]*")
_REASONING_STARTS = re.compile(r"\s*<(think|thinking|reasoning)>")
_REASONING_ENDS = re.compile(r"""(?<![`'"])</(think|thinking|reasoning)>""")


@dataclass(frozen=True)
class Parsed:
    prose: str
    command: str = ""
    fault: Fault | None = None


@dataclass(frozen=True)
class _Block:
    tag: str
    body: str
    source: str
    closed: bool


def parse(reply: Reply) -> Parsed:
    parts = _outside_reasoning(reply.text)
    blocks = [part for part in parts if isinstance(part, _Block)]
    shell = [block for block in blocks if block.tag in _SHELL_TAGS and block.body.strip()]

    def prose(without: _Block | None = None) -> str:
        return "\n".join(p if isinstance(p, str) else p.source for p in parts if p is not without).strip()

    if reply.cut_off:
        return Parsed(prose(), fault="cut_off")
    if reply.tool_calls:
        return _from_tool_call(reply, prose())
    if len(shell) != 1:
        other_language = any(block.tag not in _SHELL_TAGS for block in blocks)
        return Parsed(prose(), fault="several" if shell else "language" if other_language else "none")
    return Parsed(prose(shell[0]), shell[0].body) if shell[0].closed else Parsed(prose(), fault="unclosed")


def submission(command: str, result: Result) -> str | None:
    """Return the model's report if this action submits the work.

    The command must name the sentinel itself, or printing a hostile file could end the run.
    """
    first, _, rest = result.output.lstrip().partition("\n")
    return rest if SENTINEL in command and first.strip() == SENTINEL and result.returncode == 0 else None


def _from_tool_call(reply: Reply, prose: str) -> Parsed:
    call, *others = reply.tool_calls
    try:
        command = json.loads(call.arguments)["command"].encode(errors="replace").decode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        command = ""
    if others:
        return Parsed(prose, fault="several")
    return Parsed(prose, command) if call.name == "bash" and command.strip() else Parsed(prose, fault="arguments")


def _outside_reasoning(text: str) -> list[str | _Block]:
    parts: list[str | _Block] = []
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


def _block(opening: re.Match[str], lines: Iterator[str]) -> _Block:
    tag, fence, crlf = opening["tag"].lower(), opening["fence"], opening[0].endswith("\r")
    shell, source, passed_over = ShellText(), [opening[0]], []
    body: list[str] = []
    for line in lines:
        source.append(line)
        line = line.removeprefix(opening["indent"]).removesuffix("\r" if crlf else "")
        if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
            if not shell.in_data:
                return _Block(tag, "\n".join(body), "\n".join(source), closed=True)
            passed_over.append(len(body))
        if tag in _SHELL_TAGS:
            shell.feed(line)
        body.append(line)
    # Every closing fence seemed to lie inside a quote. If there was only one, take it as the end of the block, and
    # let the shell report the open quote.
    sure = len(passed_over) == 1 and not any(line.lstrip().startswith(fence) for line in body[: passed_over[0]])
    return _Block(tag, "\n".join(body[: passed_over[0]] if sure else body), "\n".join(source), closed=sure)
