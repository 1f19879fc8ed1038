"""Classifies a service's errors. Their codes and wording come first, since services use HTTP statuses loosely."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from itertools import islice
from typing import Any

from astra.base.text import visible
from astra.errors import BadKeyError, ContextWindowError, ModelError, QuotaError, RateLimitError, ServerError, Stop
from astra.models.endpoint import Endpoint
from astra.models.lenient_json import at, count, get, number, parse

_CONTEXT_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|context_window_exceeded|maximum (context|model|prompt) length"
    r"|exceeds? (the )?(available )?context (window|size|limit)|(prompt|input) is too long"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|too large for model with"
    r"|longer than the context length|request[ _]too[ _]large"
)
# "Billing" or "quota" alone proves nothing: per-minute rate limits use those words too.
_QUOTA_CODES = r"insufficient_quota|credit_balance|(spend|usage)_limit|billing_error|perday|budget_exceeded"
_QUOTA_WORDS = r"credit balance|usage limits|per[ -]?day"
_BAD_KEY_CODES = r"invalid_api_key|api_key_invalid|authentication_error"
_BAD_KEY_WORDS = r"valid api key|api key not valid"
_RATE_LIMIT_CODES = r"rate_limit|slow_down|resource_exhausted|too_many_requests"
_BAD_REQUEST_CODES = r"invalid_(request|prompt|image|base64|encrypted)|_policy|image_"
_NO_TOOLS = r"support (tool|function)|(tools?|calling)\W* (is|are) not (supported|enabled)|tool.choice\W* requires"
_MALFORMED_CALL_CODES = r"tool_use_failed|output_parse_failed|malformed_function_call"
_MALFORMED_CALL_WORDS = r"(failed to parse|error parsing) (tool call|input at pos)|tool call validation failed"

_WAIT_IN_TEXT = re.compile(r"(?:try again in|retry after|retry in) ((?:[\d.]+ ?(?:ms|[hms]))+)", re.IGNORECASE)
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}

_CODE_FIELDS = ("code", "type", "status", "reason", "error_code", "quotaId")
_ECHO_FIELDS = ("failed_generation", "input", "input_value", "flagged_input", "choices")
"""These repeat what the model or the user wrote, which may look like any error."""
_ECHO_IN_TEXT = re.compile(rf"""\b({"|".join(_ECHO_FIELDS)})(\\*["']: |\\*":|=)|\braw='""")
_CODE_IN_TEXT = re.compile(rf"""^(\w+)(?::|$)|\b(?:{"|".join(_CODE_FIELDS)})\\*["']: ?\\*["'](\w+)""")


class Unreachable(ServerError):
    """No connection to the service could be made."""


@dataclass(eq=False, repr=False)
class ErrorResponse(Exception):
    """An error as the service sent it. An error that came inside a stream has the status 200."""

    status: int
    body: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.wording, re.IGNORECASE))

    def has_code(self, pattern: str) -> bool:
        """Match the error's codes, including those of an upstream error that a gateway quotes in its message."""
        codes = [text for name, text in self._texts if name in _CODE_FIELDS]
        codes += [found[1] or found[2] for _, text in self._texts for found in _CODE_IN_TEXT.finditer(text)]
        return bool(re.search(pattern, " ".join(codes), re.IGNORECASE))

    @cached_property
    def wording(self) -> str:
        """What the service itself says, without the text that it repeats from the request or from the model."""
        return " ".join(text for _, text in self._texts)[:20_000]

    @cached_property
    def _texts(self) -> list[tuple[str, str]]:
        return list(islice(_texts_in(self.detail), 200))

    @property
    def is_malformed_call(self) -> bool:
        """Whether the request was sound, but the service could not parse the tool call that the model wrote."""
        return self.has_code(_MALFORMED_CALL_CODES) or self.mentions(_MALFORMED_CALL_WORDS)

    @cached_property
    def detail(self) -> Any:
        """The error object from the body, wherever the service put it, or else the body itself."""
        body = parse(self.body)
        body = at(body, 0) or body
        return at(body, "error") or at(body, "x_groq", "error") or at(body, "response", "error") or body or self.body

    @property
    def retry_after(self) -> float | None:
        """The seconds that the service asks the client to wait, if it says."""
        if (milliseconds := number(self.headers.get("retry-after-ms"))) is not None:
            return milliseconds / 1000
        after = self.headers.get("retry-after", "")
        if (seconds := number(after)) is not None:
            return seconds
        if (date := parsedate_tz(after)) and date[0] <= 9999:
            return max(0.0, mktime_tz(date) - time.time())
        delays = (get(str, detail, "retryDelay") for detail in get(list, self.detail, "details"))
        if (seconds := number(next(filter(None, delays), "").removesuffix("s"))) is not None:
            return seconds
        # An error inside a stream has no headers, so only its message can give the wait.
        if self.status == 200 and (found := _WAIT_IN_TEXT.search(self.wording)):
            parts = re.findall(r"([\d.]+) ?([a-z]+)", found[1].lower())
            return sum((number(amount) or 0) * _SECONDS_IN[unit] for amount, unit in parts)
        return None

    def to_error(self, endpoint: Endpoint) -> Stop:
        """Convert the response to astra's own error, whose message names the cause and the remedy."""
        status = self.status
        if status == 200:
            status = count(self.detail, "code") or (400 if self.has_code(_BAD_REQUEST_CODES) else 200)
        message = at(self.detail, "message") or at(self.detail, "detail") or self.detail or "no reason given"
        reason = quote(message if isinstance(message, str) else json.dumps(message), endpoint)
        service = endpoint.title
        if status == 401 or self.has_code(_BAD_KEY_CODES) or self.mentions(_BAD_KEY_WORDS):
            problem = "refused the API key" if endpoint.key or endpoint.login else "wants an API key"
            return BadKeyError(f"{service} {problem}: {reason} {endpoint.key_advice}")
        if self.mentions(_CONTEXT_OVERFLOW) or status == 413:
            return ContextWindowError(f"The conversation is too long for {endpoint.name}: {reason}")
        if self.has_code(_QUOTA_CODES) or self.mentions(_QUOTA_WORDS) or (status == 402 and self.retry_after is None):
            return QuotaError(
                f"The credit or quota at {service} is spent: {reason} Add some, or choose a model with -m."
            )
        if status in (402, 429) or self.has_code(_RATE_LIMIT_CODES):
            return RateLimitError(f"{service} is limiting requests: {reason}")
        if 300 <= status < 400:
            target = quote(self.headers.get("location", "another address"), endpoint)
            return ModelError(f"{service} redirects to {target} No key follows a redirect: correct the base URL.")
        is_transient = status in (200, 408, 409) or status >= 500
        if {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), is_transient):
            return ServerError(f"{service} failed{'' if status == 200 else f' (HTTP {status})'}: {reason}")
        advice = {403: "Check that the key may use this model.", 404: "Check the base URL and the model's name."}
        remedy = "Pass --protocol text." if self.mentions(_NO_TOOLS) else advice.get(status, "")
        return ModelError(f"{service} refused the request (HTTP {status}): {reason} {remedy}".rstrip())


def _texts_in(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield each string of an error with its field's name, up to where it begins to repeat a text of the model's."""
    if isinstance(value, str):
        yield name, _ECHO_IN_TEXT.split(value[:20_000], maxsplit=1)[0]
    elif isinstance(value, dict | list) and depth < 10:
        for key, inner in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            if key not in _ECHO_FIELDS:
                yield from _texts_in(inner, key, depth + 1)


def quote(text: str, endpoint: Endpoint) -> str:
    """Shorten a service's message to one line that is safe to show and store, masking the key and header values."""
    for secret in sorted([*endpoint.secrets.values(), *endpoint.extras.headers.values()], key=len, reverse=True):
        if len(secret) > 3:  # Shorter ones are placeholders, and would match ordinary words.
            text = text.replace(secret, "***")
    words = ["[key]" if "***" in word else word for word in text[:2000].split()]
    line = " ".join(words)
    return visible(line[:400] + "…" if len(line) > 400 else line.rstrip(".") + ".")
