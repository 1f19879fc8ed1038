"""Finding the actions in a reply, and telling when an action submits."""

import re
from dataclasses import dataclass
from typing import Literal

from astra.agent.parse.blocks import SHELL_TAGS, Block, outside_reasoning
from astra.agent.tools import TOOLS, action_of
from astra.agent.tools.base import Action
from astra.messages import Reply, Result

SENTINEL = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"

Fault = Literal[
    "refusal", "cut_off", "malformed_call", "empty", "call_as_text", "none", "several", "language", "unclosed", "pause"
]

_TIMEOUT = re.compile(r"\s*# ?timeout ?[:=]? ?(\d{1,9}(?:\.\d+)?) ?(?:s|seconds)?[ \t]*\n", re.IGNORECASE)
_CALL_MARKUP = re.compile(
    r"<(?:\w+:)?(?:tool_calls?|function_calls?|tool_use)>\s*(?:[<{\[]|\w+\s*<)|<function=\w|<invoke name="
    r"|\[TOOL_(?:CALLS|REQUEST)\]|<\|(?:python_tag|tool_call\w*)\|>|<\Wtool\Wcalls?\Wbegin|to=functions\.\w"
)
"""These are the ways in which open models' chat templates write a call, for a server to parse."""
_NAMES = "|".join(TOOLS)
_BARE_CALL = re.compile(
    rf'"(?:name|tool)":\s*"(?:{_NAMES})",\s*"(?:arguments|parameters|input)"|^\[?(?:{_NAMES})\(\w+=', re.MULTILINE
)
_INLINE_CODE = re.compile(r"`[^`\n]*`")


@dataclass(frozen=True)
class Parsed:
    """A reply with neither an action nor a fault is a submission, which only native tools allow."""

    prose: str
    actions: tuple[Action, ...] = ()
    fault: Fault | None = None
    """What is wrong with the reply as a whole. None of its actions is run."""


def parse(reply: Reply, protocol: Literal["text", "tools"] = "text", *, has_examples: bool = False) -> Parsed:
    """With `has_examples`, the reply's blocks are part of its prose."""
    parts = outside_reasoning(reply.text)
    prose, calls = _prose(parts), tuple(map(action_of, reply.tool_calls))
    if reply.failure or reply.cut_off or calls:
        return Parsed(prose, calls, reply.failure or ("cut_off" if reply.cut_off else None))
    if not prose:
        return Parsed(prose, fault="empty")
    if has_examples:
        return Parsed(prose)
    fenced = _from_blocks(parts)
    # With native tools, a block is an example in a report. But a model that saw the sentinel earlier may still use it.
    if fenced.actions and (protocol == "text" or fenced.actions[0].command.startswith(f"echo {SENTINEL}")):
        return fenced
    if _has_call_as_text(parts):
        return Parsed(prose, fault="call_as_text")
    return fenced if protocol == "text" else Parsed(prose)


def ends_in_shell_block(text: str) -> bool:
    final = _final_block(outside_reasoning(text))
    return final is not None and final.tag in SHELL_TAGS - {""}


def submission(command: str, result: Result) -> str | None:
    """Return the model's report if this action submits the work.

    The command must name the sentinel itself, or printing a hostile file could end the run.
    """
    first, _, rest = result.output.lstrip().partition("\n")
    return rest if SENTINEL in command and first.strip() == SENTINEL and result.returncode == 0 else None


def _from_blocks(parts: list[str | Block]) -> Parsed:
    blocks = [part for part in parts if isinstance(part, Block)]
    shell = [block for block in blocks if block.tag in SHELL_TAGS and block.body.strip()]
    if len(shell) != 1:
        other_language = any(block.tag not in SHELL_TAGS for block in blocks)
        return Parsed(_prose(parts), fault="several" if shell else "language" if other_language else "none")
    if not (block := shell[0]).closed:
        return Parsed(_prose(parts), fault="unclosed")
    asked = _TIMEOUT.match(block.body)
    action = Action(block.body, timeout=(float(asked[1]) or None) if asked else None)
    return Parsed(_prose([part for part in parts if part is not block]), (action,))


def _prose(parts: list[str | Block]) -> str:
    return "\n".join(part if isinstance(part, str) else part.source for part in parts).strip()


def _final_block(parts: list[str | Block]) -> Block | None:
    last = next((part for part in reversed(parts) if isinstance(part, Block) or part.strip()), None)
    return last if isinstance(last, Block) else None


def _has_call_as_text(parts: list[str | Block]) -> bool:
    """Say whether the text holds a tool call that the server did not parse, and does not merely quote one as code."""
    unquoted = _INLINE_CODE.sub("", "\n".join(part for part in parts if isinstance(part, str)))
    final = _final_block(parts)
    return bool(_CALL_MARKUP.search(unquoted) or _BARE_CALL.search(f"{unquoted}\n{final.body if final else ''}"))
