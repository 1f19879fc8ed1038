"""The one client for every service: it asks, reads the stream, and retries what is worth retrying."""

import logging
import random
from collections.abc import Mapping, Sequence
from typing import Literal

from astra.cancel import Cancel
from astra.errors import ContextWindowError, ModelError, RateLimitError, ServerError, Stop
from astra.events import Emit, ModelRetry
from astra.messages import Message, Reply
from astra.models import catalog
from astra.models.anthropic import Messages
from astra.models.base import Model, SideUsage
from astra.models.chat import ChatCompletions
from astra.models.endpoint import Endpoint
from astra.models.failures import Refusal, Unreachable
from astra.models.history import turns
from astra.models.options import Options
from astra.models.prices import Price, Tariff
from astra.models.shapes import encode
from astra.models.stream import Patience, read_reply
from astra.models.transport import Transport
from astra.models.wire import Wire

_log = logging.getLogger(__name__)
_BYTES_PER_TOKEN = 3.5


def connect(
    endpoint: Endpoint,
    *,
    protocol: Literal["text", "tools"] = "text",
    max_tokens: int | None = None,
    prices: Mapping[str, Price] | None = None,
    patience: Patience | None = None,
) -> Model:
    """Get ready to call the model. Nothing is sent yet."""
    return Client(endpoint, protocol == "tools", max_tokens, Tariff(endpoint, prices), patience or Patience())


class Client:
    def __init__(
        self, endpoint: Endpoint, tools: bool, max_tokens: int | None, tariff: Tariff, patience: Patience
    ) -> None:
        self.name = endpoint.name
        self._endpoint = endpoint
        self._tools = tools
        self._tariff = tariff
        self._patience = patience
        self._wire: type[Wire] = Messages if endpoint.provider.api == "messages" else ChatCompletions
        self._options = Options(endpoint, max_tokens, tools)
        self._transport = Transport(endpoint)
        self._answered = False
        self._window: int | None = None

    def complete(self, messages: Sequence[Message], emit: Emit, cancel: Cancel) -> Reply:
        conversation = self._wire.body(turns(messages, self.name, self._tools), self._endpoint.provider, self._tools)
        if self._endpoint.provider.drops_overflow:
            self._refuse_overflow(len(encode(conversation)), cancel)
        failures = 0
        while True:
            try:
                return self._attempt(encode(self._options.fields | conversation), emit, cancel)
            except Refusal as refusal:
                error, asked = refusal.explain(self._endpoint), refusal.delay
                if type(error) is ModelError and self._options.adapt(refusal, emit):
                    _log.debug("Retry at once, with other options")
                    continue
            except ServerError as broken:
                error, asked = broken, None
            delay = self._delay(error, asked, failures)
            failures += 1
            _log.debug("Retry %d in %.1f s, after a %s", failures, delay, type(error).__name__)
            emit(ModelRetry(str(error), failures, delay, isinstance(error, RateLimitError)))
            cancel.sleep(delay)

    def context_window(self, cancel: Cancel | None = None) -> int | None:
        self._window = self._window or self._tariff.context_window()
        if not self._window and self._endpoint.provider.local:
            self._window = catalog.served_window(self._endpoint, cancel or Cancel())
        return self._window

    def close(self) -> None:
        self._transport.close()

    def _refuse_overflow(self, size: int, cancel: Cancel) -> None:
        """The server would drop the task and answer anyway, so the conversation's size has to be judged here."""
        if (window := self.context_window(cancel)) and size > window * _BYTES_PER_TOKEN:
            raise ContextWindowError(
                f"The conversation is too long for the {window:,} tokens that {self.name} is served with. "
                "Restart the server with a larger OLLAMA_CONTEXT_LENGTH."
            )

    def _delay(self, error: Stop, asked: float | None, failures: int) -> float:
        """How long to wait before the next attempt. Raises if there should be none."""
        if not isinstance(error, ServerError | RateLimitError):
            raise error
        if isinstance(error, Unreachable) and not self._answered and failures:
            raise error  # An address that has never answered is more likely wrong than busy.
        if failures == len(self._patience.backoff):
            raise type(error)(f"{error} Gave up after {failures + 1} attempts; try again later.")
        if asked is None:
            return self._patience.backoff[failures] * random.uniform(1, 1.25)
        if asked > self._patience.longest_delay:
            raise type(error)(f"{error} It asks for a wait of {asked / 60:,.0f} minutes; try again then.")
        return asked

    def _attempt(self, body: bytes, emit: Emit, cancel: Cancel) -> Reply:
        wire = self._wire(emit)
        url = self._endpoint.base_url + wire.path
        try:
            with self._transport.request(url, body, cancel, self._patience.stall, self._tariff.warm_up) as response:
                self._answered = True
                read_reply(response, wire, self._patience)
            if not wire.finish_reason:
                raise ServerError(f"{self._endpoint.title} broke off its reply.")
            if wire.finish_reason == "model_context_window_exceeded":
                raise ContextWindowError(f"The conversation filled the window of {self.name} in mid-reply.")
        except (Stop, Refusal):
            if (usage := wire.usage()).prompt_tokens or usage.completion_tokens or usage.cost:
                emit(SideUsage(self.name, self._tariff.priced(usage)))
            raise
        return wire.reply(self.name, self._tariff.priced(wire.usage()))
