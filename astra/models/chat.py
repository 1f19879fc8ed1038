"""OpenAI's chat completions, which every service but Anthropic speaks."""

from collections.abc import Iterable, Iterator
from typing import Any

from astra.events import Emit
from astra.messages import Usage
from astra.models.history import EMPTY, WireMessage
from astra.models.providers import Provider
from astra.models.shapes import at, count, encode, get, number, parse
from astra.models.wire import TOOL, TOOL_SCHEMA, Call, Wire


class ChatCompletions(Wire):
    path = "/chat/completions"

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._usage: dict[str, Any] = {}
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._slots: dict[int, object] = {}

    @staticmethod
    def body(turns: Iterable[WireMessage], provider: Provider, tools: bool) -> dict[str, Any]:
        offer = {"tools": [{"type": "function", "function": TOOL | {"parameters": TOOL_SCHEMA}}]} if tools else {}
        return offer | {"messages": list(_messages(turns, provider))}

    def feed(self, event: Any) -> None:
        # Some services repeat a running count on every chunk, so the last one stands.
        self._usage = get(dict, event, "usage") or get(dict, event, "x_groq", "usage") or self._usage
        choice = at(event, "choices", 0)
        delta = get(dict, choice, "delta") or get(dict, choice, "message")
        if thought := get(str, delta, "reasoning_content"):
            self._reasoning.append(thought)
        self.say(thought or get(str, delta, "reasoning"), reasoning=True)
        self._read_content(delta.get("content") or delta.get("refusal"))
        for detail in get(list, delta, "reasoning_details"):
            self._read_detail(get(dict, detail))
        for position, piece in enumerate(get(list, delta, "tool_calls")):
            self._read_call(piece, position)
        self.finish_reason = get(str, choice, "finish_reason") or self.finish_reason
        if not self.finish_reason and get(dict, choice, "message") and not at(choice, "delta"):
            self.finish_reason = "stop"  # A whole response that parses was not broken off.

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

    def state(self) -> dict[str, Any] | None:
        details = [
            detail | {"text": "".join(detail["text"])} if "text" in detail else detail for detail in self._details
        ]
        state = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": details,
            "extra_content": {call.id: call.extra for call in self.calls.values() if call.extra},
        }
        return get(dict, parse(encode({key: value for key, value in state.items() if value}).decode())) or None

    def _read_content(self, content: Any) -> None:
        self.say(get(str, content))
        for part in get(list, content):
            for thought in get(list, part, "thinking"):
                self.say(get(str, thought, "text"), reasoning=True)
            self.say(get(str, part, "text"))

    def _read_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter streams signed reasoning in pieces, and wants it back whole."""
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
        if (call_id := get(str, piece, "id")) or index not in self._slots:
            self._slots[index] = call_id or index
        call = self.calls.setdefault(self._slots[index], Call(call_id))
        call.name = call.name or get(str, piece, "function", "name")
        call.extra = at(piece, "extra_content") or call.extra
        arguments = at(piece, "function", "arguments") or ""
        call.arguments.append(self.grow(arguments if isinstance(arguments, str) else encode(arguments).decode()))


def _messages(turns: Iterable[WireMessage], provider: Provider) -> Iterator[dict[str, Any]]:
    previous = None
    for turn in turns:
        if provider.reply_after_tool and previous == "tool" and turn.role == "user":
            yield {"role": "assistant", "content": EMPTY}
        previous = turn.role
        if turn.role == "tool":
            yield from ({"role": "tool", "tool_call_id": call_id, "content": text} for call_id, text in turn.answers())
        elif turn.calls:
            yield _calling(turn, provider)
        else:
            yield {"role": turn.role, "content": turn.text}


def _calling(turn: WireMessage, provider: Provider) -> dict[str, Any]:
    unsigned = turn.foreign and provider.unsigned_call and {"google": {"thought_signature": provider.unsigned_call}}
    calls = []
    for call in turn.calls:
        entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        extra = at(turn.state, "extra_content", call.id) or unsigned
        calls.append(entry | {"extra_content": extra} if extra else entry)
    reasoning = {key: turn.state[key] for key in ("reasoning_content", "reasoning_details") if key in turn.state}
    return {"role": "assistant"} | ({"content": turn.text} if turn.text else {}) | reasoning | {"tool_calls": calls}
