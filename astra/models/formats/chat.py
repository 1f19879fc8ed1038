"""OpenAI's chat completions, which most services and gateways speak."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from astra.events import Emit
from astra.messages import Image, Usage
from astra.models.base import ToolSpec
from astra.models.formats.base import PartialCall, WireFormat, data_url
from astra.models.formats.chat_reasoning import FIELDS, ChatReasoning
from astra.models.formats.history import EMPTY, WireMessage
from astra.models.lenient_json import at, count, encode, get, number
from astra.models.providers import Provider

_CACHE_READ = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
_CACHE_WRITE = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


class ChatCompletions(WireFormat):
    path = "/chat/completions"

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._usage: dict[str, Any] = {}
        self._reasoning = ChatReasoning()
        self._call_key_by_index: dict[int, object] = {}

    @staticmethod
    def body(history: Sequence[WireMessage], provider: Provider, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        functions = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in tools]
        offer = {"tools": [{"type": "function", "function": function} for function in functions]} if tools else {}
        return offer | {"messages": list(_messages(history, provider))}

    def feed(self, event: Any) -> None:
        choice = at(event, "choices", 0)
        # Some services repeat a running count on every chunk, so only the last one is kept.
        self._usage = (
            get(dict, event, "usage")
            or get(dict, event, "x_groq", "usage")
            or get(dict, choice, "usage")
            or self._usage
        )
        delta = get(dict, choice, "delta") or get(dict, choice, "message")
        thought, content = self._reasoning.split_content(delta)
        self.add_text(self._reasoning.read(delta) or thought, reasoning=True)
        self.add_text(content or get(str, delta, "refusal"))
        self.refused |= bool(get(str, delta, "refusal"))
        for part in get(list, delta, "content"):
            self.add_text(get(str, part, "text"))
        for position, piece in enumerate(get(list, delta, "tool_calls")):
            self._read_call(piece, position)
        if reason := get(str, choice, "finish_reason"):
            # OpenRouter passes on the model's own reason, which may tell a malformed call from a server's error.
            self.finish_reason = f"{reason} {get(str, choice, 'native_finish_reason')}".strip()
        if not self.finish_reason and get(dict, choice, "message") and not at(choice, "delta"):
            self.finish_reason = "stop"  # An unstreamed response that parses is complete.

    def usage(self) -> Usage:
        return read_usage(self._usage)

    def provider_state(self) -> dict[str, Any]:
        signatures = {call.id: call.extra for call in self.calls.values() if call.extra}
        return self._reasoning.state() | ({"extra_content": signatures} if signatures else {})

    def _read_call(self, piece: Any, position: int) -> None:
        # Gemini gives every call the same index, or none, so a new id starts a new call.
        index = position if at(piece, "index") is None else count(piece, "index")
        if (call_id := get(str, piece, "id")) or index not in self._call_key_by_index:
            self._call_key_by_index[index] = (index, call_id)
        call = self.calls.setdefault(self._call_key_by_index[index], PartialCall(call_id))
        call.name = call.name or get(str, piece, "function", "name")
        call.extra = at(piece, "extra_content") or call.extra
        arguments = at(piece, "function", "arguments") or ""
        call.arguments.append(self.add_to_size(arguments if isinstance(arguments, str) else encode(arguments).decode()))


def read_usage(usage: dict[str, Any]) -> Usage:
    """Read token counts in OpenAI's shape, with the cache's share under any of the names that services use."""
    places = (usage, at(usage, "prompt_tokens_details"), at(usage, "prompt_token_details"))
    read, written = (max(count(place, n) for place in places for n in names) for names in (_CACHE_READ, _CACHE_WRITE))
    prompt, stated = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    if read + written > prompt:  # Some gateways pass on Claude's counts, in which the cache is not part of the prompt.
        prompt += read + written
    # Gemini bills its thinking, but shows it only in the total.
    completion = max(stated, count(usage, "total_tokens") - prompt if prompt else 0)
    cost = number(usage, "cost")
    if cost is not None and usage.get("is_byok"):  # Then `cost` is only OpenRouter's fee.
        cost += number(usage, "cost_details", "upstream_inference_cost") or 0
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=count(usage, "completion_tokens_details", "reasoning_tokens") or completion - stated,
        cost=cost,
        cost_source=None if cost is None else "reported",
    )


def _messages(history: Sequence[WireMessage], provider: Provider) -> Iterator[dict[str, Any]]:
    previous = None
    for message in _with_tool_images_apart(history):
        if provider.needs_reply_after_tool and previous == "tool" and message.role == "user":
            yield {"role": "assistant", "content": EMPTY}
        previous = message.role
        if message.role == "tool":
            yield {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        elif message.role == "assistant":
            yield _assistant(message, provider)
        else:
            yield {"role": message.role, "content": _content(message.text, message.images)}


def _with_tool_images_apart(history: Sequence[WireMessage]) -> Iterator[WireMessage]:
    """Add a user message with the images of each run of tool results, because a tool message can hold only text."""
    for role, group in groupby(history, lambda message: message.role):
        yield from (messages := list(group))
        if role == "tool" and (images := [image for message in messages for image in message.images]):
            yield WireMessage("user", f"The images from those results: {', '.join(i.name for i in images)}", images)


def _content(text: str, images: Sequence[Image]) -> str | list[dict[str, Any]]:
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return [{"type": "text", "text": text}, *parts] if parts else text


def _assistant(message: WireMessage, provider: Provider) -> dict[str, Any]:
    """Build an assistant message, with its reasoning and signatures in the places where the service gave them."""
    state = message.provider_state
    entry: dict[str, Any] = {"role": "assistant"}
    if thinking := get(dict, state, "thinking_part"):
        entry["content"] = [thinking, *([{"type": "text", "text": message.text}] if message.text else [])]
    elif message.text:
        entry["content"] = message.text
    entry |= {name: state[name] for name in FIELDS if name in state}
    if "message_extra_content" in state:
        entry["extra_content"] = state["message_extra_content"]
    needs_placeholder = provider.placeholder_signature and "extra_content" not in state
    placeholder = needs_placeholder and {"google": {"thought_signature": provider.placeholder_signature}}
    for call in message.calls:
        sent = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        extra = at(state, "extra_content", call.id) or placeholder
        entry.setdefault("tool_calls", []).append(sent | {"extra_content": extra} if extra else sent)
    return entry
