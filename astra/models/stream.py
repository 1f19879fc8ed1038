"""Reads one streamed response. Only real progress extends its deadline, and heartbeats do not."""

import time
from dataclasses import dataclass

from astra.errors import ModelError, ServerError
from astra.models.failures import ErrorResponse
from astra.models.formats.base import WireFormat
from astra.models.lenient_json import at, parse
from astra.models.transport import Response


@dataclass(frozen=True)
class Timeouts:
    """The time limits and retry delays for calls to a model, in seconds."""

    stall: float = 600
    """The longest wait for new text. Reasoning models, and local ones with a long prompt, are silent for minutes."""
    attempt: float = 3600
    """The longest time that reading one reply may take."""
    usage: float = 10
    """The longest wait for the token counts, once the reply is complete."""
    backoff: tuple[float, ...] = (0.5, 2, 5, 15, 30)
    """The delay before each retry, which also sets how many retries there are."""
    longest_delay: float = 120
    """If the service asks for a longer wait than this, the call fails instead."""


def read_reply(response: Response, wire: WireFormat, timeouts: Timeouts) -> None:
    """Feed `wire` server-sent events or one JSON body. The text decides which, as the content type is often wrong."""
    limit = time.monotonic() + timeouts.attempt
    lines = response.text()
    try:
        for line in lines:
            before = (wire.size, wire.finish_reason, wire.done)
            field, _, data = line.strip().partition(":")
            if field.startswith("<"):
                raise ModelError("The service answered with a web page. Check the base URL: most end in /v1.")
            if field.startswith(("{", "[")):
                _feed(wire, line + lines.read())
            elif field in ("data", "error") and data and not wire.done:
                _feed(wire, data.strip(), failed=field == "error")
            if before != (wire.size, wire.finish_reason, wire.done):
                # After the last event, a moment's wait for the end of the body keeps the connection usable.
                wait = 0.1 if wire.done else timeouts.usage if wire.finish_reason else timeouts.stall
                response.deadline = min(limit, time.monotonic() + wait)
    except ServerError:
        if not wire.finish_reason:
            raise


def _feed(wire: WireFormat, data: str, failed: bool = False) -> None:
    if data == "[DONE]":
        wire.done = True
        return
    event = parse(data)
    if event is None:
        # Skipping a garbled event could drop a piece from the middle of a command.
        raise ErrorResponse(200, "its reply is garbled or cut short")
    wire.feed(event)
    errors = (at(event, "error"), at(event, 0, "error"), at(event, "x_groq", "error"), at(event, "response", "error"))
    if failed or any(errors) or "error" in (at(event, "object"), at(event, "type")):
        raise ErrorResponse(200, data)
    if wire.finish_reason.startswith("error") and not wire.failure:
        raise ErrorResponse(200, "it gave up in mid-reply")
