"""The base class of the wire formats, which collects a reply from its streamed pieces."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from astra.errors import ModelError
from astra.events import Emit, ReplyText
from astra.messages import Image, Reply, ToolCall, Usage
from astra.models.base import ToolSpec
from astra.models.formats.history import WireMessage
from astra.models.formats.tagged_reasoning import TaggedReasoning
from astra.models.lenient_json import encode, fix_surrogates, get, parse
from astra.models.providers import Provider

MAX_CHARACTERS = 2_000_000
MAX_PARTS = 500

# These match the reasons that services give for ending a reply.
_CUT_OFF = re.compile(r"length|max_|model_|incomplete|reasoning_deadline|pause_turn", re.IGNORECASE)
_MALFORMED = re.compile(r"malformed|unexpected_tool_call|function_call_filter|schema_enforcement", re.IGNORECASE)
_REFUSAL = re.compile(r"refusal|content_filter|safety|recitation|prohibited|blocklist|spii|guardrail", re.IGNORECASE)


@dataclass
class PartialCall:
    """A tool call whose arguments are still arriving in pieces."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None


class WireFormat(ABC):
    """Encodes a request and decodes its reply. Each attempt uses a new instance."""

    path: ClassVar[str]

    def __init__(self, emit: Emit) -> None:
        self.size = 0
        """The number of characters received. Heartbeats do not add to it, so it measures progress."""
        self.finish_reason = ""
        self.done = False
        self.refused = False
        self.calls: dict[object, PartialCall] = {}
        self._text: list[str] = []
        self._tagged = TaggedReasoning()
        self._emit = emit

    @staticmethod
    @abstractmethod
    def body(history: Sequence[WireMessage], provider: Provider, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        """Build the request's definitions of any tools, and as its last field the conversation."""

    @abstractmethod
    def feed(self, event: Any) -> None:
        """Read one streamed event, or a whole response that was not streamed."""

    @abstractmethod
    def usage(self) -> Usage: ...

    @abstractmethod
    def provider_state(self) -> dict[str, Any]:
        """Return the reasoning and signatures that the service wants sent back with this reply."""

    @property
    def cut_off(self) -> bool:
        return bool(_CUT_OFF.match(self.finish_reason))

    @property
    def failure(self) -> Literal["refusal", "malformed_call"] | None:
        if _MALFORMED.search(self.finish_reason):
            return "malformed_call"
        return "refusal" if self.refused or _REFUSAL.search(self.finish_reason) else None

    def reply(self, model: str, usage: Usage) -> Reply:
        self._show(self._tagged.feed("", last=True))
        text = fix_surrogates("".join(self._text))
        if self.failure:  # The service has disowned the reply, so none of its calls may run.
            return Reply(text, model, usage, failure=self.failure)
        calls = self._finish_calls()
        storable_state = get(dict, parse(encode(self.provider_state()).decode()))
        return Reply(text, model, usage, self.cut_off, calls, storable_state or None)

    def add_text(self, text: str, reasoning: bool = False) -> None:
        """Emit a piece of the reply, and keep it unless it is reasoning."""
        if text:
            self.add_to_size(text)
            if not reasoning:
                self._text.append(text)
            self._show([(text, True)] if reasoning else self._tagged.feed(text))

    def add_to_size(self, text: str) -> str:
        """Count the text against the reply's size limit, and return it unchanged."""
        self.size += len(text)
        if self.size > MAX_CHARACTERS or len(self.calls) > MAX_PARTS:
            raise ModelError(
                f"The reply ran past {MAX_CHARACTERS:,} characters or {MAX_PARTS} tool calls, so it was dropped. "
                "Resume to ask again, or choose another model."
            )
        return text

    def _show(self, pieces: Iterable[tuple[str, bool]]) -> None:
        for text, reasoning in pieces:
            self._emit(ReplyText(fix_surrogates(text), reasoning))

    def _finish_calls(self) -> tuple[ToolCall, ...]:
        """Join each call's pieces. Results name their calls, so a missing or repeated id is replaced."""
        finished: dict[str, ToolCall] = {}
        for call in self.calls.values():
            call.id = fix_surrogates(call.id)
            if not call.id or call.id in finished:
                call.id = secrets.token_hex(5)[:9]
            arguments = fix_surrogates("".join(call.arguments)) or "{}"
            finished[call.id] = ToolCall(id=call.id, name=fix_surrogates(call.name), arguments=arguments)
        return tuple(finished.values())


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"
