"""Converts a session's messages for one model and protocol, whichever models and protocols wrote them.

A converted message depends only on the messages up to it. Each request therefore starts with the previous request's
messages, which lets the service's prompt cache hit.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from astra.messages import Message, ToolCall
from astra.models.lenient_json import get, parse

EMPTY = "(empty)"
"""This replaces blank content, because services refuse a message that has none."""
_NOT_RUN = "This call has no result. It may not have run."


@dataclass(frozen=True)
class WireMessage:
    """A message that is ready to be sent, in a form that both wire formats can encode."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    """The text is never blank, except in an assistant message that has tool calls."""
    calls: Sequence[ToolCall] = ()
    """The tool calls that an assistant message makes, or that a tool message answers."""
    provider_state: dict[str, Any] = field(default_factory=dict)
    """The reasoning and signatures that the service wants sent back with its own tool calls."""
    from_other_model: bool = False

    results: Sequence[str] = ()

    def tool_results(self) -> list[tuple[str, str]]:
        return [(call.id, result) for call, result in zip(self.calls, self.results, strict=True)]


def wire_messages(messages: Sequence[Message], model: str, tools: bool) -> Iterator[WireMessage]:
    """Convert the messages for `model`. Every tool call gets a result, or without `tools` becomes a fenced block.

    Another model's calls get new ids of nine digits, a form that every service accepts.
    """
    waiting = deque(enumerate(message for message in messages if message.role != "exit"))
    while waiting:
        position, message = waiting.popleft()
        text, calls = _text(message), message.extra.tool_calls
        if message.role != "assistant":
            yield WireMessage("system" if message.role == "system" and not position else "user", text or EMPTY)
        elif calls and tools:
            own = message.extra.model == model
            sent = [_portable(call, call.id if own else f"{position:06}{n:03}") for n, call in enumerate(calls)]
            yield WireMessage("assistant", text, sent, (own and message.extra.provider_state) or {}, not own)
            answers = _take_answers(calls, waiting)
            yield WireMessage(
                "tool", "", sent, results=[_text(each) or EMPTY if each else _NOT_RUN for each in answers]
            )
        else:
            yield WireMessage(
                "assistant", "\n\n".join(filter(None, [text, *map(_as_fenced_block, calls or ())])) or EMPTY
            )


def _take_answers(calls: Sequence[ToolCall], waiting: deque[tuple[int, Message]]) -> list[Message | None]:
    """Remove each call's answer from the messages that follow its reply. A call that has none gets None."""
    following = list(takewhile(lambda entry: entry[1].role == "user", waiting))
    by_id = {entry[1].extra.call_id: entry for entry in reversed(following) if entry[1].extra.call_id}
    if following and not by_id and not following[0][1].extra.request:
        by_id = {calls[0].id: following[0]}  # Version 0.1 answered the first call only, and did not name it.
    found = [by_id.pop(call.id, None) for call in calls]
    for entry in filter(None, found):
        waiting.remove(entry)
    return [entry[1] if entry else None for entry in found]


def _text(message: Message) -> str:
    return "" if message.content.isspace() else message.content


def _portable(call: ToolCall, call_id: str) -> ToolCall:
    """Copy a call with this id, replacing a bad name or malformed arguments, which several services refuse."""
    name = call.name if re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII) else "unknown"
    arguments = call.arguments if isinstance(parse(call.arguments), dict) else "{}"
    return call.model_copy(update={"id": call_id, "name": name, "arguments": arguments})


def _as_fenced_block(call: ToolCall) -> str:
    command = get(str, parse(call.arguments), "command")
    return command and f"```bash\n{command}\n```"
