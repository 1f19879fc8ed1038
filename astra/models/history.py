"""Converts a session's messages for one model and protocol, whichever models and protocols wrote them.

A converted message depends only on the messages up to it. Each request therefore starts with the previous request's
messages, which lets the service's prompt cache hit.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from astra.messages import Message, ToolCall
from astra.models.lenient_json import get, parse

EMPTY = "(empty)"
"""This replaces blank content, because services refuse a message that has none."""
_NOT_RUN = "No separate result: see the answer to the first call."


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

    def tool_results(self) -> list[tuple[str, str]]:
        """Pair each call's id with its result. The first call gets the text, and the others a pointer to it."""
        return [(call.id, _NOT_RUN if index else self.text) for index, call in enumerate(self.calls)]


def wire_messages(messages: Sequence[Message], model: str, tools: bool) -> Iterator[WireMessage]:
    """Convert the messages for `model`. Every tool call gets a result, or without `tools` becomes a fenced block.

    Another model's calls get new ids of nine digits, a form that every service accepts.
    """
    unanswered: Sequence[ToolCall] = ()
    for position, message in enumerate(message for message in messages if message.role != "exit"):
        text = message.content if message.content and not message.content.isspace() else ""
        if unanswered:
            answered = message.role == "user"
            yield WireMessage("tool", (answered and text) or EMPTY, unanswered)
            unanswered = ()
            if answered:
                continue
        calls = message.extra.tool_calls
        if message.role != "assistant":
            yield WireMessage("system" if message.role == "system" and not position else "user", text or EMPTY)
        elif calls and tools:
            own = message.extra.model == model
            unanswered = [_portable(call, call.id if own else f"{position:06}{n:03}") for n, call in enumerate(calls)]
            yield WireMessage(
                "assistant", text, unanswered, (own and message.extra.provider_state) or {}, from_other_model=not own
            )
        else:
            yield WireMessage(
                "assistant", "\n\n".join(filter(None, [text, *map(_as_fenced_block, calls or ())])) or EMPTY
            )
    if unanswered:
        yield WireMessage("tool", EMPTY, unanswered)


def _portable(call: ToolCall, call_id: str) -> ToolCall:
    """Copy a call with this id, replacing a bad name or malformed arguments, which several services refuse."""
    name = call.name if re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII) else "unknown"
    arguments = call.arguments if isinstance(parse(call.arguments), dict) else "{}"
    return call.model_copy(update={"id": call_id, "name": name, "arguments": arguments})


def _as_fenced_block(call: ToolCall) -> str:
    command = get(str, parse(call.arguments), "command")
    return command and f"```bash\n{command}\n```"
