"""Anthropic's native Messages API, which astra uses because the OpenAI-compatible one caches no prompts."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from astra.events import Emit
from astra.messages import Usage
from astra.models.base import ToolSpec
from astra.models.formats.base import PartialCall, WireFormat
from astra.models.formats.history import EMPTY, WireMessage
from astra.models.lenient_json import at, count, encode, fix_surrogates, get, parse
from astra.models.providers import Provider

_FIELDS_BY_BLOCK_TYPE = {"text": ("text",), "thinking": ("thinking", "signature"), "redacted_thinking": ("data",)}


class Messages(WireFormat):
    path = "/messages"

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._usage: dict[str, Any] = {}
        self._block_types: dict[int, str] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    @staticmethod
    def body(history: Sequence[WireMessage], provider: Provider, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in tools
            ]
        messages: list[dict[str, Any]] = []
        for role, group in groupby(history, lambda message: message.role):
            if role == "system":
                body["system"] = next(group).text
            elif role == "tool":  # The results of one reply's calls must share a message.
                results = [{"type": "tool_result", "tool_use_id": m.call_id, "content": _content(m)} for m in group]
                messages.append({"role": "user", "content": results})
            else:
                encode_content = _reply_content if role == "assistant" else _content
                messages += [{"role": role, "content": encode_content(message)} for message in group]
        return body | {"messages": messages}

    def feed(self, event: Any) -> None:
        # Counts are cumulative, and a later event may leave some out.
        usage = get(dict, event, "usage") or get(dict, event, "message", "usage")
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        self.finish_reason = (
            get(str, event, "stop_reason") or get(str, event, "delta", "stop_reason") or self.finish_reason
        )
        match at(event, "type"):
            case "message":
                for index, block in enumerate(get(list, event, "content")):
                    self._start_block(index, block)
            case "content_block_start":
                self._start_block(count(event, "index"), at(event, "content_block"))
            case "content_block_delta":
                self._extend_block(count(event, "index"), at(event, "delta"))
            case "message_stop":
                self.done = True

    def usage(self) -> Usage:
        read, written = count(self._usage, "cache_read_input_tokens"), count(self._usage, "cache_creation_input_tokens")
        return Usage(
            prompt_tokens=count(self._usage, "input_tokens") + read + written,
            completion_tokens=count(self._usage, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=count(self._usage, "output_tokens_details", "thinking_tokens"),
        )

    def provider_state(self) -> dict[str, Any]:
        """Return the reply's blocks in order, since Anthropic wants signed thinking sent back in its original place."""
        if not any("thinking" in kind for kind in self._block_types.values()):
            return {}
        blocks: list[dict[str, Any]] = []
        for index, kind in self._block_types.items():
            fields = {
                name: fix_surrogates("".join(self._pieces[index, name])) for name in _FIELDS_BY_BLOCK_TYPE.get(kind, ())
            }
            if index in self.calls:
                blocks.append({"type": "tool_use", "id": self.calls[index].id})
            elif kind == "thinking" and self.cut_off and not fields["signature"]:
                continue  # The signature comes last, and the service refuses thinking without it.
            elif any(map(str.strip, fields.values())):
                blocks.append({"type": kind} | fields)
        return {"blocks": blocks}

    def _start_block(self, index: int, block: Any) -> None:
        self._block_types[index] = get(str, block, "type")
        if self._block_types[index] == "tool_use":
            arguments = [encode(block["input"]).decode()] if block.get("input") else []
            self.calls[index] = PartialCall(get(str, block, "id"), get(str, block, "name"), arguments)
        self._extend_block(index, block)

    def _extend_block(self, index: int, delta: Any) -> None:
        self.add_text(get(str, delta, "thinking"), reasoning=True)
        self.add_text(get(str, delta, "text"))
        for name in _FIELDS_BY_BLOCK_TYPE.get(self._block_types.get(index, ""), ()):
            self._pieces[index, name].append(get(str, delta, name))
        if index in self.calls:
            self.calls[index].arguments.append(self.add_to_size(get(str, delta, "partial_json")))


def _content(message: WireMessage) -> str | list[Any]:
    sources = [{"type": "base64", "media_type": image.media_type, "data": image.data} for image in message.images]
    images = [{"type": "image", "source": source} for source in sources]
    return [{"type": "text", "text": message.text}, *images] if images else message.text


def _reply_content(message: WireMessage) -> str | list[Any]:
    """Build a reply's content. Its stored blocks keep their order, and its other tool calls follow."""
    stored = get(list, message.provider_state, "blocks")
    if not (stored or message.calls):
        return message.text
    uses = {
        call.id: {"type": "tool_use", "id": call.id, "name": call.name, "input": parse(call.arguments)}
        for call in message.calls
    }
    blocks = []
    for block in stored or ([{"type": "text", "text": message.text}] if message.text else []):
        blocks.append(uses.pop(get(str, block, "id"), None) if at(block, "type") == "tool_use" else block)
    blocks = [*filter(None, blocks), *uses.values()]
    if not blocks or "thinking" in get(str, blocks, -1, "type"):  # The service refuses a reply that ends in thinking.
        blocks.append({"type": "text", "text": EMPTY})
    return blocks
