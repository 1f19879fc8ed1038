"""OpenAI's Responses API, for a client that stores nothing there."""

from tests.models.servers.base import StrictServer, halves, named_events, require


class ResponsesServer(StrictServer):
    path, provider = "/responses", "openai"

    def check(self, body):
        items, unanswered = body["input"], set()
        for at, item in enumerate(items):
            kind, name = item.get("type", "message"), item.get("id", "")
            if kind == "reasoning":
                require("encrypted_content" in item, f"Item with id '{name}' not found.")
                is_intact = item["encrypted_content"] == self.sign(body["model"], name, item["summary"])
                require(is_intact, f"The encrypted content for item {name} could not be verified.")
                is_followed = items[at + 1 :] and _reasoning_of(items[at + 1]) == name
                require(
                    is_followed, f"Item '{name}' of type 'reasoning' was provided without its required following item."
                )
            elif needed := _reasoning_of(item):
                is_there = any(earlier.get("id") == needed for earlier in items[:at])
                require(is_there, f"Item '{name}' was provided without its required 'reasoning' item: '{needed}'.")
            if kind == "function_call":
                unanswered.add(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in unanswered, f"No tool call found with call_id {item['call_id']}.")
                unanswered.remove(item["call_id"])
            parts = item.get("content") or item.get("output")
            has_image = isinstance(parts, list) and any(part["type"] == "input_image" for part in parts)
            require(self.sees_images or not has_image, "Image inputs are not supported by this model.")
        require(not unanswered, f"No tool output found for function call {sorted(unanswered)}.")

    def stream(self, turn, body, number):
        items, mark = [], number
        if turn.thinking and body.get("reasoning", {}).get("effort", "none") != "none":
            summary = [{"type": "summary_text", "text": turn.thinking}] * ("summary" in body["reasoning"])
            items.append({"type": "reasoning", "id": (mark := f"rs_{number}"), "summary": summary})
            if "reasoning.encrypted_content" in body.get("include", ()):
                items[0]["encrypted_content"] = self.sign(body["model"], mark, summary)
        if turn.text:
            part = {"type": "output_text", "text": turn.text, "annotations": []}
            part = {"type": "refusal", "refusal": turn.text} if turn.ending == "refusal" else part
            message = {"type": "message", "id": f"msg_{mark}", "role": "assistant", "status": "completed"}
            items.append(message | {"phase": "commentary" if turn.calls else "final_answer", "content": [part]})
        for n, (name, arguments) in enumerate(turn.encoded_calls):
            ids = {"id": f"fc{n}_{mark}", "call_id": f"call_{number}_{n}"}
            items.append({"type": "function_call", **ids, "name": name, "arguments": arguments, "status": "completed"})
        head = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": body["model"], "tools": []}
        head |= {"parallel_tool_calls": True, "tool_choice": "auto", "access_programs": None}
        chunks = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
        for index, item in enumerate(items):
            chunks += _item_events(item, {"output_index": index})
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        status = "incomplete" if turn.ending == "length" else "completed"
        details = {"reason": "max_output_tokens"} if turn.ending == "length" else None
        final = head | {"status": status, "incomplete_details": details, "output": items, "usage": usage}
        chunks.append({"type": f"response.{status}", "response": final})
        return named_events(chunk | {"sequence_number": n} for n, chunk in enumerate(chunks))


def _reasoning_of(item):
    """Return the id of the reasoning that an item came after. This server makes it part of the item's own id."""
    rest = item.get("id", "").partition("_")[2]
    return rest if rest.startswith("rs_") else None


def _item_events(item, where):
    empty = {
        name: type(item[name])() for name in ("summary", "content", "arguments", "encrypted_content") if name in item
    }
    yield {"type": "response.output_item.added", **where, "item": item | empty}
    inside = where | {"item_id": item["id"]}
    for part in item.get("summary", ()):
        for half in halves(part["text"]):
            yield {"type": "response.reasoning_summary_text.delta", **inside, "summary_index": 0, "delta": half}
    for part in item.get("content", ()):
        field, extra = ("refusal", {}) if "refusal" in part else ("text", {"logprobs": []})
        yield {"type": "response.content_part.added", **inside, "content_index": 0, "part": part | {field: ""}}
        for half in halves(part[field]):
            yield {"type": f"response.{part['type']}.delta", **inside, "content_index": 0, "delta": half, **extra}
    for half in halves(item["arguments"]) if "arguments" in item else ():
        yield {"type": "response.function_call_arguments.delta", **inside, "delta": half}
    yield {"type": "response.output_item.done", **where, "item": item}
