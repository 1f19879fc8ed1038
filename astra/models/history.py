"""The conversation as one model should see it, whichever models and protocols wrote it.

A turn depends only on the messages up to it, so each request begins with the one before and prompt caches hit.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from astra.messages import Message, ToolCall
from astra.models.lenient_json import get, parse

EMPTY = "(empty)"
"""Services refuse a message with no content."""
_NOT_RUN = "No separate result: see the answer to the first call."


@dataclass(frozen=True)
class WireMessage:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    """Never blank, except beside calls."""
    calls: Sequence[ToolCall] = ()
    """What an assistant turn asks for, or a tool turn answers."""
    provider_state: dict[str, Any] = field(default_factory=dict)
    from_other_model: bool = False

    def tool_results(self) -> list[tuple[str, str]]:
        return [(call.id, _NOT_RUN if index else self.text) for index, call in enumerate(self.calls)]


def wire_messages(messages: Sequence[Message], model: str, tools: bool) -> Iterator[WireMessage]:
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
    """Every service takes nine digits as an id. Several refuse a history with a bad name or malformed arguments."""
    name = call.name if re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII) else "unknown"
    arguments = call.arguments if isinstance(parse(call.arguments), dict) else "{}"
    return call.model_copy(update={"id": call_id, "name": name, "arguments": arguments})


def _as_fenced_block(call: ToolCall) -> str:
    command = get(str, parse(call.arguments), "command")
    return command and f"```bash\n{command}\n```"
