"""Scripted services. Every provider is pointed at a server of the test's own."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace

from astra.base.config import read_config, update_config
from astra.cancel import Cancel
from astra.frontends.evals.scripted_model import Response, ScriptedServer, events, whole
from astra.messages import Extra, Message
from astra.models.base import ToolSpec
from astra.models.client import connect
from astra.models.endpoint import resolve
from astra.models.providers import JEV, PROVIDERS
from astra.models.stream import Timeouts

KEY = "sk-test-0123456789abcdef"
SHORT_TIMEOUTS = Timeouts(stall=5, usage=0.2, backoff=(0, 0))
BASH = ToolSpec(
    "bash", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
)
RESPONDS_HI = whole({"output": [{"type": "message", "content": [{"type": "output_text", "text": "hi"}]}]})
TASK = [Message(role="system", content="Be brief."), Message(role="user", content="Fix it.")]


class World(ExitStack):
    """Holds a test's scripted servers, events and cancellation, and closes what the test opens."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.monkeypatch = monkeypatch
        self.events = []
        self.cancel = Cancel()
        self.decoy = self.enter_context(_Watched([]))
        """Stands in for every provider that a test has not set up."""
        names = [provider.name for provider in (*PROVIDERS.values(), JEV) if not provider.cloud]
        update_config(provider_urls={name: f"{self.decoy.url}/{name}" for name in names})

    def serve(self, *script, provider=None, key=KEY):
        self.server = self.enter_context(_Watched(script))
        if provider:
            self.move(provider, self.server.url)
            if key:
                self.monkeypatch.setenv(PROVIDERS.get(provider, JEV).key_variable, key)
        return self.server

    def model(self, *script, name="scripted", timeouts=None, **options):
        provider = name.partition("/")[0] if "/" in name else None
        server = self.serve(*script, provider=provider)
        endpoint = resolve(name, None if provider else server.url, KEY, self.events.append)
        model = connect(endpoint, tools=[BASH], timeouts=replace(SHORT_TIMEOUTS, **timeouts or {}), **options)
        return self.enter_context(closing(model))

    def move(self, provider, url):
        update_config(provider_urls=read_config()["provider_urls"] | {provider: url})

    def start(self, server):
        self.server = self.enter_context(server)
        return server

    def connect(self, name, url=None, key=KEY, tools=(BASH,), **options):
        endpoint = resolve(name, url, key, self.events.append)
        return self.enter_context(closing(connect(endpoint, tools=tools, timeouts=SHORT_TIMEOUTS, **options)))

    def converse(self, model, history, steps):
        """Take steps as the loop does, answering each call, and return the longer history."""
        for _ in range(steps):
            reply = self.ask(model, history)
            results = [user(f"Result of {call.arguments}", call_id=call.id) for call in reply.tool_calls]
            history = [*history, stored(reply), *(results or [user("Go on.")])]
        return history

    def ask(self, model, messages=TASK):
        return model.complete(messages, self.events.append, self.cancel)

    def reply(self, *script, messages=TASK, **options):
        return self.ask(self.model(*script, **options), messages)

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def sent(self):
        return [request.json for request in self.server.requests]


class _Watched(ScriptedServer):
    def __init__(self, script):
        super().__init__(script)
        self.connections = 0
        self.hung_up = threading.Event()

    def serve_forever(self, _):
        super().serve_forever(0.002)

    def process_request(self, *request):
        self.connections += 1
        super().process_request(*request)

    def close_request(self, request):
        self.hung_up.set()
        super().close_request(request)


def stream(*chunks):
    return Response(events(*chunks))


def delta(finish=None, usage=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}], "usage": usage}


def claude(*blocks, stop="end_turn", **usage):
    """A native Anthropic stream. Each block is its opening, followed by its deltas."""
    chunks = [{"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1} | usage}}]
    for index, (opening, *deltas) in enumerate(blocks):
        chunks.append({"type": "content_block_start", "index": index, "content_block": opening})
        chunks += [{"type": "content_block_delta", "index": index, "delta": piece} for piece in deltas]
        chunks += [{"type": "ping"}, {"type": "content_block_stop", "index": index}]
    if stop:
        counts = {"output_tokens": 50, "input_tokens": None}
        chunks += [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": counts}, {"type": "message_stop"}]
    return Response([f"event: {chunk['type']}\n{events(chunk)[0]}" for chunk in chunks])


def text_block(text):
    return {"type": "text", "text": ""}, {"type": "text_delta", "text": text}


def stored(reply):
    """A reply as the loop keeps it, after a trip through storage."""
    extra = Extra(model=reply.model, tool_calls=list(reply.tool_calls) or None, provider_state=reply.provider_state)
    return Message.model_validate_json(Message(role="assistant", content=reply.text, extra=extra).model_dump_json())


def user(text, **extra):
    return Message(role="user", content=text, extra=Extra(**extra))


def refuse(message, status=400, **fields):
    return whole({"error": {"message": message} | fields}, status)
