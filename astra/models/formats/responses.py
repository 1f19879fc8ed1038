"""OpenAI's Responses API, used statelessly: every request holds the whole conversation, with encrypted reasoning."""

from collections.abc import Iterator, Sequence
from typing import Any

from astra.events import Emit
from astra.messages import Usage
from astra.models.base import ToolSpec
from astra.models.formats.base import PartialCall, WireFormat, data_url
from astra.models.formats.chat import read_usage
from astra.models.formats.history import WireMessage
from astra.models.lenient_json import at, count, get
from astra.models.providers import Provider


class Responses(WireFormat):
    path = "/responses"

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._usage: dict[str, Any] = {}
        self._items: dict[int, dict[str, Any]] = {}
        self._streamed = 0
        """How many characters have come as deltas, and are not yet part of a finished message."""
        self._paragraphs: dict[bool, object] = {}
        """The key of the latest paragraph of reasoning, and of the answer."""

    @staticmethod
    def body(history: Sequence[WireMessage], provider: Provider, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if tools:
            # Strict tools, which are the default, cannot have optional arguments.
            body["tools"] = [
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.schema,
                    "strict": False,
                }
                for t in tools
            ]
        if history and history[0].role == "system":
            body["instructions"], history = history[0].text, history[1:]
        return body | {"input": [item for message in history for item in _input_items(message)]}

    def feed(self, event: Any) -> None:
        index, delta = count(event, "output_index"), get(str, event, "delta")
        match get(str, event, "type").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._streamed += len(delta)
                self._add_to_paragraph(index, delta, reasoning=False)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._add_to_paragraph((index, count(event, "summary_index")), delta, reasoning=True)
            case "function_call_arguments.delta":
                self.add_to_size(delta)
            case "output_item.done":
                self._finish_item(index, get(dict, event, "item"))
            case "completed" | "incomplete" | "failed" as status:
                self._finish(get(dict, event, "response"), status)
            case "" if "output" in get(dict, event):
                self._finish(event, get(str, event, "status") or "completed")

    def usage(self) -> Usage:
        renamed = {key.replace("input", "prompt").replace("output", "completion"): v for key, v in self._usage.items()}
        return read_usage(renamed)

    def provider_state(self) -> dict[str, Any]:
        """Return the reply's items in order, since each must be sent back together with the reasoning before it."""
        items = [item for _, item in sorted(self._items.items())]
        while items and items[-1].get("type") == "reasoning":
            items.pop()  # The service refuses reasoning that nothing follows.
        reasoning = [item for item in items if item.get("type") == "reasoning"]
        if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
            return {}  # The service has stored nothing, so it could not look the reasoning up by its id.
        return {"items": items} if reasoning or any(item.get("phase") for item in items) else {}

    def _finish(self, response: dict[str, Any], status: str) -> None:
        # Some gateways list other items at the end than they streamed, so the streamed ones win.
        for index, item in enumerate([] if self._items else get(list, response, "output")):
            self._finish_item(index, get(dict, item))
        self._usage, self.done = get(dict, response, "usage"), True
        self.finish_reason = "error" if status == "failed" else status
        if get(str, response, "incomplete_details", "reason") == "content_filter":
            self.refused = True

    def _finish_item(self, index: int, item: dict[str, Any]) -> None:
        self._items[index] = item
        self.size += 1
        if item.get("type") == "function_call":
            self.calls[index] = PartialCall(
                get(str, item, "call_id"), get(str, item, "name"), [get(str, item, "arguments")]
            )
            self.add_to_size(get(str, item, "name"))
        elif item.get("type") == "message":
            parts = get(list, item, "content")
            self.refused |= any(at(part, "type") == "refusal" for part in parts)
            text = "".join(get(str, part, "text") or get(str, part, "refusal") for part in parts)
            streamed, self._streamed = self._streamed, max(0, self._streamed - len(text))
            # Text that was streamed in part goes on in its paragraph.
            self._add_to_paragraph(self._paragraphs[False] if streamed else index, text[streamed:], reasoning=False)

    def _add_to_paragraph(self, key: object, text: str, reasoning: bool) -> None:
        """Add text, with a blank line before it if it begins another message or another part of a summary."""
        if text:
            gap = "" if self._paragraphs.get(reasoning, key) == key else "\n\n"
            self._paragraphs[reasoning] = key
            self.add_text(gap + text, reasoning)


def _input_items(message: WireMessage) -> Iterator[dict[str, Any]]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": _content(message)}
        return
    calls = (
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    )
    if stored := get(list, message.provider_state, "items"):
        for item in stored:
            if at(item, "type") == "reasoning":  # The service may give reasoning a status, but refuses to take it back.
                yield {name: value for name, value in item.items() if name != "status"}
            else:
                yield item | next(calls, {}) if at(item, "type") == "function_call" else item
    elif message.text:
        yield {"role": message.role, "content": _content(message)}
    yield from calls


def _content(message: WireMessage) -> str | list[dict[str, Any]]:
    images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.text}, *images] if images else message.text
