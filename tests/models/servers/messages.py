"""Anthropic's Messages API, as strict as it is for the models that bind their thinking to the conversation."""

import re

from tests.models.servers.base import StrictServer, halves, named_events, require

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}


class MessagesServer(StrictServer):
    path, provider = "/messages", "anthropic"

    def serves(self, path):
        return path.endswith((self.path, ":streamRawPredict"))

    def check(self, body):
        messages = _normalised(body["messages"])
        require(body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0), "thinking: budget too large")
        require(messages[0]["role"] == messages[-1]["role"] == "user", "messages: must begin and end with the user")
        unanswered, seen = [], set()
        for at, message in enumerate(messages):
            blocks, place = message["content"], f"messages.{at}"
            require(blocks, f"{place}: all messages must have non-empty content")
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            first = [block.get("tool_use_id") for block in blocks[: len(results)]]
            require(first == results, f"{place}: `tool_result` blocks must come first")
            require(sorted(results) == sorted(unanswered), f"{place}: each `tool_use` needs one `tool_result` next")
            unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for call_id in unanswered:
                require(re.fullmatch(r"[\w-]+", call_id) and call_id not in seen, f"{place}: bad or repeated id")
                seen.add(call_id)
            require(body.get("tools") or not unanswered, f"{place}: `tool_use` needs `tools`")
            require(blocks[-1]["type"] != "thinking", f"{place}: the final block cannot be `thinking`")
            for position, block in enumerate(blocks):
                self._check_block(block, body, messages[:at], blocks[:position])
            # A call's id shows the prefix that it was made under, and so whether its thinking should be here.
            if any(call_id.endswith(f"_{self._prefix(body, messages[:at])[:8]}") for call_id in unanswered):
                require(blocks[0]["type"] == "thinking", f"{place}: Expected `thinking` or `redacted_thinking`")

    def _check_block(self, block, body, earlier, before):
        place = f"messages.{len(earlier)}.content.{len(before)}"
        for part in [block, *block.get("content", ())]:
            require(part["type"] != "text" or part["text"].strip(), f"{place}: text must not be blank")
            require(part["type"] != "image" or self.sees_images, f"{place}: This model does not support image input.")
        if block["type"] == "thinking":
            signature = self.sign(self._prefix(body, earlier), block["thinking"])
            require(block["signature"] == signature and not before, f"{place}: Invalid `signature` in `thinking` block")

    def _prefix(self, body, messages):
        return self.sign(body.get("model"), body.get("system"), body.get("tools"), messages)

    def stream(self, turn, body, number):
        prefix, blocks = self._prefix(body, _normalised(body["messages"])), []
        thinks = turn.thinking and body.get("thinking", {}).get("type") in ("adaptive", "enabled")
        if thinks:
            deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(turn.thinking)]
            deltas.append({"type": "signature_delta", "signature": self.sign(prefix, turn.thinking)})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if turn.text:
            blocks.append(
                ({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in halves(turn.text)])
            )
        for n, (name, arguments) in enumerate(turn.encoded_calls):
            call_id = f"toolu_{number}_{n}" + (f"_{prefix[:8]}" if thinks else "")
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
            blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
        head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        chunks = [{"type": "message_start", "message": head | {"usage": {"input_tokens": 100, "output_tokens": 1}}}]
        for index, (opening, deltas) in enumerate(blocks):
            chunks.append({"type": "content_block_start", "index": index, "content_block": opening})
            chunks += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            chunks.append({"type": "content_block_stop", "index": index})
        reason = "tool_use" if turn.calls and turn.ending == "stop" else _STOP_REASONS[turn.ending]
        chunks.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}})
        return named_events([*chunks, {"type": "message_stop"}])


def _normalised(messages):
    return [message | {"content": _blocks(message["content"])} for message in messages]


def _blocks(content):
    """Write content as blocks with no cache marks, since neither of those choices changes the conversation."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    plain = [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]
    return [block | {"content": _blocks(block["content"])} if "content" in block else block for block in plain]
