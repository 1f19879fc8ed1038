"""Converts a session's messages for one model and protocol, whichever models and protocols wrote them.

A converted message does not depend on later steps. Each request therefore starts with the previous request's
messages, which lets the service's prompt cache hit.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from astra.messages import Image, Message, ToolCall
from astra.models.lenient_json import get, parse

EMPTY = "(empty)"
"""This replaces blank content, because services refuse a message that has none."""
_NO_RESULT = "This call has no result. It may not have run."


@dataclass(frozen=True)
class WireMessage:
    """A message that is ready to be sent, in a form that every wire format can encode."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    """The text is never blank, except in an assistant message that has tool calls."""
    images: Sequence[Image] = ()
    calls: Sequence[ToolCall] = ()
    call_id: str = ""
    """The call that a tool message answers."""
    provider_state: dict[str, Any] = field(default_factory=dict)
    """The reasoning and signatures that the service wants sent back with its own reply."""


def wire_messages(messages: Sequence[Message], model: str, tools: bool) -> Iterator[WireMessage]:
    """Convert the messages for `model`. Every tool call gets a result, or without `tools` is written out as text.

    Another model's calls get new ids of nine digits, a form that every service accepts.
    """
    waiting = deque(enumerate(message for message in messages if message.role != "exit"))
    while waiting:
        position, message = waiting.popleft()
        text, calls, own = _text(message), message.extra.tool_calls, message.extra.model == model
        state = (own and message.extra.provider_state) or {}
        if message.role != "assistant":
            is_system = message.role == "system" and not position
            yield WireMessage("system" if is_system else "user", text or EMPTY, _images(message))
        elif not calls:
            yield WireMessage("assistant", text or EMPTY, provider_state=state)
        elif not tools:
            yield WireMessage("assistant", "\n\n".join(filter(None, [text, *map(_as_text, calls)])))
        else:
            sent = [_portable(call, call.id if own else f"{position:06}{n:03}") for n, call in enumerate(calls)]
            yield WireMessage("assistant", text, calls=sent, provider_state=state)
            for call, answer in zip(sent, _take_answers(calls, waiting), strict=True):
                yield WireMessage("tool", _text(answer) or EMPTY, _images(answer), call_id=call.id)


def _take_answers(calls: Sequence[ToolCall], waiting: deque[tuple[int, Message]]) -> Iterator[Message]:
    """Remove each call's answer from the messages that follow its reply, or make one up if there is none."""
    following = list(takewhile(lambda entry: entry[1].role == "user", waiting))
    by_id = {entry[1].extra.call_id: entry for entry in reversed(following) if entry[1].extra.call_id}
    if following and not by_id and not following[0][1].extra.request:
        by_id = {calls[0].id: following[0]}  # Version 0.1 answered the first call only, and did not name it.
    for call in calls:
        if entry := by_id.pop(call.id, None):
            waiting.remove(entry)
        yield entry[1] if entry else Message(role="user", content=_NO_RESULT)


def _text(message: Message) -> str:
    return "" if message.content.isspace() else message.content


def _images(message: Message) -> list[Image]:
    return [part for part in message.parts if not isinstance(part, str)]


def _portable(call: ToolCall, call_id: str) -> ToolCall:
    """Return a call with this id, replacing a bad name or malformed arguments, which several services refuse."""
    name = call.name if re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII) else "unknown"
    arguments = call.arguments if isinstance(parse(call.arguments), dict) else "{}"
    if (call_id, name, arguments) == (call.id, call.name, call.arguments):  # This runs for every call in each request.
        return call
    return call.model_copy(update={"id": call_id, "name": name, "arguments": arguments})


def _as_text(call: ToolCall) -> str:
    command = get(str, parse(call.arguments), "command")
    if call.name != "bash" or not command:
        return f"I called the tool {call.name} with {call.arguments}"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return f"{fence}bash\n{command}\n{fence}"
