"""OpenAI's chat completions, which every service but Anthropic speaks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from astra.events import Emit
from astra.messages import Usage
from astra.models.base import ToolSpec
from astra.models.formats.base import PartialCall, WireFormat
from astra.models.formats.history import EMPTY, WireMessage
from astra.models.lenient_json import at, count, encode, get, number, parse
from astra.models.providers import Provider


class ChatCompletions(WireFormat):
    path = "/chat/completions"

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._usage: dict[str, Any] = {}
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._call_key_by_index: dict[int, object] = {}

    @staticmethod
    def body(history: Iterable[WireMessage], provider: Provider, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        functions = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in tools]
        offer = {"tools": [{"type": "function", "function": function} for function in functions]} if tools else {}
        return offer | {"messages": list(_messages(history, provider))}

    def feed(self, event: Any) -> None:
        # Some services repeat a running count on every chunk, so only the last one is kept.
        self._usage = get(dict, event, "usage") or get(dict, event, "x_groq", "usage") or self._usage
        choice = at(event, "choices", 0)
        delta = get(dict, choice, "delta") or get(dict, choice, "message")
        if thought := get(str, delta, "reasoning_content"):
            self._reasoning.append(thought)
        self.add_text(thought or get(str, delta, "reasoning"), reasoning=True)
        self._read_content(delta.get("content") or delta.get("refusal"))
        for detail in get(list, delta, "reasoning_details"):
            self._read_detail(get(dict, detail))
        for position, piece in enumerate(get(list, delta, "tool_calls")):
            self._read_call(piece, position)
        self.finish_reason = get(str, choice, "finish_reason") or self.finish_reason
        if not self.finish_reason and get(dict, choice, "message") and not at(choice, "delta"):
            self.finish_reason = "stop"  # An unstreamed response that parses is complete.

    def usage(self) -> Usage:
        usage = self._usage
        prompt, stated = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        # Gemini bills its thinking, but shows it only in the total.
        completion = max(stated, count(usage, "total_tokens") - prompt if prompt else 0)
        read = min(prompt, count(usage, "prompt_tokens_details", "cached_tokens"))
        cost = number(usage, "cost")
        if cost is not None and usage.get("is_byok"):  # Then `cost` is only OpenRouter's fee.
            cost += number(usage, "cost_details", "upstream_inference_cost") or 0
        return Usage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            cache_read_tokens=read,
            cache_write_tokens=min(prompt - read, count(usage, "prompt_tokens_details", "cache_write_tokens")),
            reasoning_tokens=count(usage, "completion_tokens_details", "reasoning_tokens") or completion - stated,
            cost=cost,
            cost_source=None if cost is None else "reported",
        )

    def provider_state(self) -> dict[str, Any] | None:
        details = [
            detail | {"text": "".join(detail["text"])} if "text" in detail else detail for detail in self._details
        ]
        provider_state = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": details,
            "extra_content": {call.id: call.extra for call in self.calls.values() if call.extra},
        }
        return get(dict, parse(encode({key: value for key, value in provider_state.items() if value}).decode())) or None

    def _read_content(self, content: Any) -> None:
        self.add_text(get(str, content))
        for part in get(list, content):
            for thought in get(list, part, "thinking"):
                self.add_text(get(str, thought, "text"), reasoning=True)
            self.add_text(get(str, part, "text"))

    def _read_detail(self, detail: dict[str, Any]) -> None:
        """Join the pieces of signed reasoning that OpenRouter streams, since it wants them sent back whole."""
        if detail.get("type") != "reasoning.text":
            self._details.append({key: value for key, value in detail.items() if key != "text"})
            return
        if "text" not in get(dict, self._details, -1) or self._details[-1].get("index") != detail.get("index"):
            self._details.append({"text": []})
        self._details[-1]["text"].append(get(str, detail, "text"))
        self._details[-1] |= {key: value for key, value in detail.items() if key != "text" and value is not None}

    def _read_call(self, piece: Any, position: int) -> None:
        # Gemini gives every call the same index, or none, so a new id starts a new call.
        index = position if at(piece, "index") is None else count(piece, "index")
        if (call_id := get(str, piece, "id")) or index not in self._call_key_by_index:
            self._call_key_by_index[index] = call_id or index
        call = self.calls.setdefault(self._call_key_by_index[index], PartialCall(call_id))
        call.name = call.name or get(str, piece, "function", "name")
        call.extra = at(piece, "extra_content") or call.extra
        arguments = at(piece, "function", "arguments") or ""
        call.arguments.append(self.add_to_size(arguments if isinstance(arguments, str) else encode(arguments).decode()))


def _messages(history: Iterable[WireMessage], provider: Provider) -> Iterator[dict[str, Any]]:
    previous = None
    for message in history:
        if provider.needs_reply_after_tool and previous == "tool" and message.role == "user":
            yield {"role": "assistant", "content": EMPTY}
        previous = message.role
        if message.role == "tool":
            yield from (
                {"role": "tool", "tool_call_id": call_id, "content": text} for call_id, text in message.tool_results()
            )
        elif message.calls:
            yield _assistant_with_calls(message, provider)
        else:
            yield {"role": message.role, "content": message.text}


def _assistant_with_calls(message: WireMessage, provider: Provider) -> dict[str, Any]:
    """Build an assistant message that has tool calls, with the reasoning and signatures that came with them."""
    placeholder = (
        message.from_other_model
        and provider.placeholder_signature
        and {"google": {"thought_signature": provider.placeholder_signature}}
    )
    calls = []
    for call in message.calls:
        entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        extra = at(message.provider_state, "extra_content", call.id) or placeholder
        calls.append(entry | {"extra_content": extra} if extra else entry)
    reasoning = {
        key: message.provider_state[key]
        for key in ("reasoning_content", "reasoning_details")
        if key in message.provider_state
    }
    return (
        {"role": "assistant"} | ({"content": message.text} if message.text else {}) | reasoning | {"tool_calls": calls}
    )
