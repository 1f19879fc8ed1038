"""Chat completions, with the strictest rules of the services that speak it."""

import json

from astra.frontends.evals.scripted_model import events
from tests.models.servers.base import StrictServer, halves, require


class ChatServer(StrictServer):
    """`reasoning_field` names the field in which the model thinks. It must come back with the model's tool calls."""

    path, provider = "/chat/completions", "openai"

    def __init__(self, script, *, reasoning_field="reasoning_content", **options):
        super().__init__(script, **options)
        self.reasoning_field = reasoning_field

    def check(self, body):
        unanswered = []
        for at, message in enumerate(body["messages"]):
            role, content, calls = message["role"], message.get("content"), message.get("tool_calls", ())
            require(content or calls, f"messages[{at}]: content must not be empty")
            if isinstance(content, list) and any(part["type"] == "image_url" for part in content):
                require(role == "user", f"messages[{at}]: Image URLs are only allowed for messages with role 'user'")
                require(self.sees_images, f"messages[{at}].content must be a string")
            if role == "tool":
                require(message["tool_call_id"] in unanswered, f"messages[{at}]: no preceding call has this id")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")
            unanswered = [call["id"] for call in calls]
            for call in calls:
                require(_is_object(call["function"]["arguments"]), f"messages[{at}]: arguments must be a JSON object")
                signature = call["id"].partition("-signed-")[2]
                is_intact = not signature or signature == self._signature(message.get(self.reasoning_field))
                require(is_intact, f"messages[{at}]: `{self.reasoning_field}` must be passed back unchanged")
        require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")

    def _signature(self, thinking):
        return self.sign(thinking)[:8]

    def stream(self, turn, body, number):
        thinking = self.reasoning_field and turn.thinking
        deltas = [{"role": "assistant"}, *({self.reasoning_field: half} for half in halves(thinking or "") if half)]
        deltas += [{"refusal" if turn.ending == "refusal" else "content": half} for half in halves(turn.text) if half]
        for n, (name, arguments) in enumerate(turn.encoded_calls):
            call_id = f"call_{number}_{n}" + (f"-signed-{self._signature(thinking)}" if thinking else "")
            pieces = [{"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}]
            pieces += [{"function": {"arguments": half}} for half in halves(arguments)]
            deltas += [{"tool_calls": [piece | {"index": n}]} for piece in pieces]
        reason = "length" if turn.ending == "length" else "tool_calls" if turn.calls else "stop"
        choices = [{"delta": delta, "finish_reason": None} for delta in deltas] + [
            {"delta": {}, "finish_reason": reason}
        ]
        head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        chunks = [head | {"choices": [choice | {"index": 0}]} for choice in choices]
        return events(*chunks, head | {"choices": [], "usage": usage}, "[DONE]")


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
