"""The base class of the two wire formats, which collects a reply from its streamed pieces."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from astra.errors import ModelError
from astra.events import Emit, ReplyText
from astra.messages import Reply, ToolCall, Usage
from astra.models.base import ToolSpec
from astra.models.formats.history import WireMessage
from astra.models.lenient_json import fix_surrogates
from astra.models.providers import Provider

MAX_CHARACTERS = 2_000_000
MAX_PARTS = 500


@dataclass
class PartialCall:
    """A tool call whose arguments are still arriving in pieces."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None

    def to_tool_call(self) -> ToolCall:
        self.id = fix_surrogates(self.id) or secrets.token_hex(5)[:9]
        arguments = fix_surrogates("".join(self.arguments)) or "{}"
        return ToolCall(id=self.id, name=fix_surrogates(self.name), arguments=arguments)


class WireFormat(ABC):
    """Encodes a request and decodes its reply. Each attempt uses a new instance."""

    path: ClassVar[str]

    def __init__(self, emit: Emit) -> None:
        self.size = 0
        """The number of characters received. Heartbeats do not add to it, so it measures progress."""
        self.finish_reason = ""
        self.done = False
        self.calls: dict[object, PartialCall] = {}
        self._text: list[str] = []
        self._emit = emit

    @staticmethod
    @abstractmethod
    def body(history: Iterable[WireMessage], provider: Provider, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        """Build the request's conversation, and its definitions of any tools."""

    @abstractmethod
    def feed(self, event: Any) -> None:
        """Read one streamed event, or a whole response that was not streamed."""

    @abstractmethod
    def usage(self) -> Usage: ...

    @abstractmethod
    def provider_state(self) -> dict[str, Any] | None:
        """Return the reasoning and signatures that the service wants sent back with its tool calls."""

    def reply(self, model: str, usage: Usage) -> Reply:
        calls = tuple(call.to_tool_call() for call in self.calls.values())
        # A content filter stops a reply midway, just as the token limit does.
        cut_off = self.finish_reason.lower().startswith(("length", "max_tokens", "model_", "content_filter", "refusal"))
        text = fix_surrogates("".join(self._text))
        return Reply(text, model, usage, cut_off, calls, self.provider_state() if calls else None)

    def add_text(self, text: str, reasoning: bool = False) -> None:
        """Emit a piece of the reply, and keep it unless it is reasoning."""
        if text:
            self.add_to_size(text)
            if not reasoning:
                self._text.append(text)
            self._emit(ReplyText(fix_surrogates(text), reasoning))

    def add_to_size(self, text: str) -> str:
        """Count the text against the reply's size limit, and return it unchanged."""
        self.size += len(text)
        if self.size > MAX_CHARACTERS or len(self.calls) > MAX_PARTS:
            raise ModelError(
                f"The reply ran past {MAX_CHARACTERS:,} characters or {MAX_PARTS} tool calls, so it was dropped. "
                "Resume to ask again, or choose another model."
            )
        return text
