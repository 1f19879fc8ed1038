"""The client for every service. It sends a request, reads the streamed reply and retries temporary failures."""

import logging
import random
from collections.abc import Mapping, Sequence
from typing import Literal

from astra.base.effort import Effort
from astra.cancel import Cancel
from astra.errors import ContextWindowError, RateLimitError, ServerError, Stop
from astra.events import Emit, ModelRetry
from astra.messages import Message, Reply, Usage
from astra.models import catalog
from astra.models.base import Model, SideUsage, ToolSpec
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse, Unreachable
from astra.models.lenient_json import fix_surrogates, get
from astra.models.prices import Price, Pricing
from astra.models.requests import Request, Requests
from astra.models.stream import Timeouts, read_reply
from astra.models.transport import Transport

_log = logging.getLogger(__name__)
_BYTES_PER_TOKEN = 3.5


def connect(
    endpoint: Endpoint,
    *,
    protocol: Literal["text", "tools"] = "text",
    tools: Sequence[ToolSpec] = (),
    max_tokens: int | None = None,
    effort: Effort | None = None,
    prices: Mapping[str, Price] | None = None,
    timeouts: Timeouts | None = None,
) -> Model:
    """Create a client for the model, without sending anything. The text protocol offers no `tools`."""
    requests = Requests(endpoint, tools if protocol == "tools" else (), max_tokens, effort)
    return Client(endpoint, protocol, requests, Pricing(endpoint, prices), timeouts or Timeouts())


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        protocol: Literal["text", "tools"],
        requests: Requests,
        pricing: Pricing,
        timeouts: Timeouts,
    ) -> None:
        self.name = endpoint.name
        self.protocol = protocol
        self._endpoint = endpoint
        self._requests = requests
        self._pricing = pricing
        self._timeouts = timeouts
        self._transport = Transport(endpoint)
        self._has_answered = False
        self._window: int | None = None

    def complete(self, messages: Sequence[Message], emit: Emit, cancel: Cancel) -> Reply:
        request, failures = self._requests.build(messages), 0
        if self._endpoint.provider.truncates_silently:
            self._check_fits_window(request.text_size, cancel)
        while True:
            try:
                return self._requests.accepted(request, self._attempt(request, emit, cancel))
            except ErrorResponse as rejection:
                if rejection.is_malformed_call:
                    return self._malformed_call(rejection)
                error, retry_after = rejection.to_error(self._endpoint), rejection.retry_after
                if self._requests.adapt(request, rejection, error, emit):
                    _log.debug("Retry at once, with an adjusted request")
                    request = self._requests.build(messages)
                    continue
            except ServerError as broken:
                error, retry_after = broken, None
            delay = self._retry_delay(error, retry_after, failures)
            failures += 1
            _log.debug("Retry %d in %.1f s, after a %s", failures, delay, type(error).__name__)
            emit(ModelRetry(str(error), failures, delay, isinstance(error, RateLimitError)))
            cancel.sleep(delay)

    def context_window(self, cancel: Cancel | None = None) -> int | None:
        self._window = self._window or self._pricing.context_window()
        if not self._window and self._endpoint.provider.local:
            self._window = catalog.served_window(self._endpoint, cancel or Cancel())
        return self._window

    def close(self) -> None:
        self._transport.close()

    def _malformed_call(self, rejection: ErrorResponse) -> Reply:
        """Turn the error into a reply. It has no token counts, which must not make a known price look unknown."""
        written = fix_surrogates(get(str, rejection.detail, "failed_generation"))
        usage = Usage() if self._pricing.estimate(Usage()) is None else Usage(cost=0, cost_source="estimated")
        return Reply(written, self.name, usage, failure="malformed_call")

    def _check_fits_window(self, size: int, cancel: Cancel) -> None:
        """Raise if `size` bytes would overflow the window. The server would silently drop the task and still answer."""
        if (window := self.context_window(cancel)) and size > window * _BYTES_PER_TOKEN:
            raise ContextWindowError(
                f"The conversation is too long for the {window:,} tokens that {self.name} is served with. "
                "Restart the server with a larger OLLAMA_CONTEXT_LENGTH."
            )

    def _retry_delay(self, error: Stop, retry_after: float | None, failures: int) -> float:
        """Return the seconds to wait before the next attempt, or raise the error if it should not be retried."""
        if not isinstance(error, ServerError | RateLimitError):
            raise error
        if isinstance(error, Unreachable) and not self._has_answered and failures:
            raise error  # An address that has never answered is more likely wrong than busy.
        if failures == len(self._timeouts.backoff):
            raise type(error)(f"{error} Gave up after {failures + 1} attempts; try again later.")
        if retry_after is None:
            return self._timeouts.backoff[failures] * random.uniform(1, 1.25)
        if retry_after > self._timeouts.longest_delay:
            raise type(error)(f"{error} It asks for a wait of {retry_after / 60:,.0f} minutes; try again then.")
        return retry_after

    def _attempt(self, request: Request, emit: Emit, cancel: Cancel) -> Reply:
        """Send one request. If it fails, emit the tokens that it was billed for before raising."""
        wire, url, body = request.format(emit), request.url, request.body
        try:
            with self._transport.request(url, body, cancel, self._timeouts.stall, self._pricing.warm_up) as response:
                self._has_answered = True
                read_reply(response, wire, self._timeouts)
            if not wire.finish_reason:
                raise ServerError(f"{self._endpoint.title} broke off its reply.")
            if wire.finish_reason == "model_context_window_exceeded":
                raise ContextWindowError(f"The conversation filled the window of {self.name} in mid-reply.")
        except (Stop, ErrorResponse):
            if (usage := wire.usage()).prompt_tokens or usage.completion_tokens or usage.cost:
                emit(SideUsage(self.name, self._pricing.with_cost(usage)))
            raise
        return wire.reply(self.name, self._pricing.with_cost(wire.usage()))
