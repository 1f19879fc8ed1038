"""What the three servers share."""

import hashlib
import json
from dataclasses import dataclass

from astra.frontends.evals.scripted_model import Response, ScriptedServer, events, whole

KEY = "sk-scripted-0123456789"


@dataclass(frozen=True)
class Turn:
    """One reply. Each call is a tool's name with its arguments, as an object or as raw JSON text."""

    text: str = ""
    calls: tuple = ()
    thinking: str = "Let me think."
    ending: str = "stop"
    """This is `stop`, `length` or `refusal`."""

    @property
    def encoded_calls(self):
        return [(name, given if isinstance(given, str) else json.dumps(given)) for name, given in self.calls]


def bash(*commands, text=""):
    return Turn(text, tuple(("bash", {"command": command}) for command in commands))


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


class StrictServer(ScriptedServer):
    """Checks each request before it answers. Signatures hold no state, so they also hold at a later server.

    They do not hold under another `account`. Without `sees_images`, a request with an image is refused.
    """

    path = provider = ""

    def __init__(self, script, *, account="first", sees_images=True):
        super().__init__([])
        self.refusals = []
        self.accepted = []
        self.sees_images = sees_images
        self._account = account
        self._turns = iter(script)

    @property
    def gateway(self):
        """The `--base-url` that chooses this server's format."""
        return self.url + self.path

    @property
    def environment(self):
        """The variables that make this server the hosted provider."""
        return {f"{self.provider.upper()}_API_KEY": KEY, f"{self.provider.upper()}_BASE_URL": self.url}

    def serve_forever(self, _):
        super().serve_forever(0.002)

    def serves(self, path):
        return path.endswith(self.path)

    def answer(self, request):
        self.requests.append(request)
        if not self.serves(request.path.partition("?")[0]):
            return whole({"error": {"message": "Not found."}}, 404)
        body = request.json
        try:
            self.check(body)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return whole({"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}, 400)
        line = next(self._turns, whole({"error": {"message": "The script has no more replies."}}, 400))
        while callable(line):
            line = line(request)
        if isinstance(line, Response):
            return line
        self.accepted.append(request)
        number = self.sign(len(self.requests), body)[:12]  # Ids stay unique when a session goes on at a later server.
        return Response(list(self.stream(Turn(line) if isinstance(line, str) else line, body, number)))

    def sign(self, *parts):
        return hashlib.sha256(json.dumps([self._account, *parts], sort_keys=True).encode()).hexdigest()


def named_events(chunks):
    return (f"event: {chunk['type']}\n{events(chunk)[0]}" for chunk in chunks)


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]
