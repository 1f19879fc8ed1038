"""An OpenAI-compatible server that plays a script. The demo, the tests and the benchmark share it."""

import itertools
import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from astra.base.threads import Scope

_CALL_IDS = itertools.count(1)


@dataclass(frozen=True)
class Response:
    """An arbitrary HTTP response. Each item of `body` is sent as soon as it is produced."""

    body: Iterable[str]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]
    body: bytes
    time: float

    @property
    def json(self) -> Any:
        return json.loads(self.body)


Line = str | Response | Callable[[Request], "Line"]
"""One entry of a script: a reply's text, a whole response, or a function that makes either from the request."""


def act(command: str, thought: str = "Next step.") -> str:
    """Return the text of a reply that runs a command."""
    return f"{thought}\n\n```bash\n{command}\n```"


def call(*calls: str | tuple[str, object], text: str | None = None, finish: str = "tool_calls") -> Response:
    """Return a reply with native tool calls. Each is a command for `bash`, or a tool's name and its arguments."""
    named = [("bash", {"command": each}) if isinstance(each, str) else each for each in calls]
    pieces = [
        {"index": index, "id": f"call_{next(_CALL_IDS)}", "function": {"name": name, "arguments": json.dumps(given)}}
        for index, (name, given) in enumerate(named)
    ]
    return _completion({"content": text, "tool_calls": pieces}, finish, {})


def events(*chunks: object) -> list[str]:
    """Format chunks as server-sent events."""
    return [f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n" for chunk in chunks]


def say(text: str | None, finish: str = "stop", **usage: float) -> Response:
    """Return a streamed completion. It reports 100 tokens in and 10 out, unless `usage` says otherwise."""
    return _completion({"content": text}, finish, usage)


def _completion(message: dict[str, Any], finish: str, usage: dict[str, float]) -> Response:
    return Response(
        events(
            {"choices": [{"index": 0, "delta": {"role": "assistant", **message}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10} | usage},
            "[DONE]",
        )
    )


def whole(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a JSON response that is not streamed."""
    return Response([json.dumps(body)], status, {"Content-Type": "application/json", **(headers or {})})


class ScriptedServer(ThreadingHTTPServer):
    """Answers each request with the next line of `script`, and keeps the requests."""

    request_queue_size = 256  # With the default of 5, clients that start together wait a second to be let in.

    def __init__(self, script: Iterable[Line]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Request] = []
        self._script = iter(script)
        self._scope = Scope()

    def __enter__(self) -> Self:
        self._scope.start(self.serve_forever, 0.02)
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self._scope.join()

    def answer(self, request: Request) -> Response:
        self.requests.append(request)
        line = next(self._script, whole({"error": {"message": "The script has no more replies."}}, 400))
        while callable(line):
            line = line(request)
        return say(line) if isinstance(line, str) else line


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(Request(self.path, headers, body, time.monotonic()))
        self.send_response(response.status)
        for name, value in {"Transfer-Encoding": "chunked", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, map(str.encode, response.body)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # A client that is interrupted hangs up mid-reply.

    def log_message(self, *_: object) -> None:
        pass
