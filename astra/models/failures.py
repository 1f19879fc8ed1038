"""Classifies a service's errors. Their codes and wording come first, since services use HTTP statuses loosely."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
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
_QUOTA_SPENT = (
    r"insufficient_quota|credit.balance|spend_limit|usage_limit_exceeded|usage limits|billing_error"
    r"|per ?day|per-day|budget_exceeded"
)
_BAD_KEY = r"invalid_api_key|api_key_invalid|authentication_error|valid api key|api key not valid"
_RATE_LIMITED = r"rate_limit|slow_down|resource_exhausted"


class Unreachable(ServerError):
    """No connection to the service could be made."""


@dataclass(eq=False, repr=False)
class ErrorResponse(Exception):
    """An error as the service sent it. An error that came inside a stream has the status 200."""

    status: int
    body: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.body[:20_000], re.IGNORECASE))

    @cached_property
    def detail(self) -> Any:
        """The error object from the body, wherever the service put it, or else the body itself."""
        body = parse(self.body)
        body = at(body, 0) or body
        return at(body, "error") or at(body, "x_groq", "error") or body or self.body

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
        return number(next(filter(None, delays), "").removesuffix("s"))

    def to_error(self, endpoint: Endpoint) -> Stop:
        """Convert the response to astra's own error, whose message names the cause and the remedy."""
        status = (count(self.detail, "code") if self.status == 200 else 0) or self.status
        message = at(self.detail, "message") or at(self.detail, "detail") or self.detail or "no reason given"
        reason = quote(message if isinstance(message, str) else json.dumps(message), endpoint)
        service = endpoint.title
        if status == 401 or self.mentions(_BAD_KEY):
            problem = "refused the API key" if endpoint.key else "wants an API key"
            return BadKeyError(f"{service} {problem}: {reason} {endpoint.key_advice}")
        if self.mentions(_CONTEXT_OVERFLOW) or status == 413:
            return ContextWindowError(f"The conversation is too long for {endpoint.name}: {reason}")
        if self.mentions(_QUOTA_SPENT) or (status == 402 and self.retry_after is None):
            return QuotaError(
                f"The credit or quota at {service} is spent: {reason} Add some, or choose a model with -m."
            )
        if status in (402, 429) or self.mentions(_RATE_LIMITED):
            return RateLimitError(f"{service} is limiting requests: {reason}")
        if 300 <= status < 400:
            target = quote(self.headers.get("location", "another address"), endpoint)
            return ModelError(f"{service} redirects to {target} No key follows a redirect: correct the base URL.")
        is_transient = status in (200, 408, 409) or status >= 500
        if {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), is_transient):
            return ServerError(f"{service} failed{'' if status == 200 else f' (HTTP {status})'}: {reason}")
        advice = {403: "Check that the key may use this model.", 404: "Check the base URL and the model's name."}
        return ModelError(f"{service} refused the request (HTTP {status}): {reason} {advice.get(status, '')}".rstrip())


def quote(text: str, endpoint: Endpoint) -> str:
    """Shorten a service's message to one line that is safe to show and store, masking the key and any part of it."""
    if endpoint.key and len(endpoint.key) > 3:  # Shorter keys are placeholders, and would match ordinary words.
        text = text.replace(endpoint.key, "***")
    words = ["[key]" if "***" in word else word for word in text[:2000].split()]
    line = " ".join(words)
    return visible(line[:400] + "…" if len(line) > 400 else line.rstrip(".") + ".")
