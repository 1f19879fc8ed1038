"""Builds each request for one model, and learns from the service's refusals what it takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from astra.base.effort import Effort
from astra.errors import ContextWindowError, ModelError, ServerError, Stop
from astra.events import Emit
from astra.messages import Message, Reply
from astra.models.addresses import join
from astra.models.base import ToolSpec
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse
from astra.models.formats.anthropic import Messages
from astra.models.formats.base import WireFormat
from astra.models.formats.chat import ChatCompletions
from astra.models.formats.history import WireMessage, wire_messages
from astra.models.formats.responses import Responses
from astra.models.lenient_json import encode
from astra.models.options import Options
from astra.models.providers import VERTEX, Api
from astra.models.withholding import ImageFilter, ReasoningFilter

_FORMATS: dict[Api, type[WireFormat]] = {"chat": ChatCompletions, "responses": Responses, "messages": Messages}
_VERTEX_API_VERSION = "2026-10-21"
"""This is the version that Anthropic's SDK sends to Vertex AI, which takes it in the body."""


@dataclass(frozen=True)
class Request:
    format: type[WireFormat]
    url: str
    body: bytes
    history: Sequence[WireMessage]
    binding: dict[str, str]
    """The fields that tie the reply's reasoning to this request."""

    @property
    def text_size(self) -> int:
        """The body's size in bytes without its images, which take far fewer tokens for their size."""
        return len(self.body) - sum(len(image.data) for message in self.history for image in message.images)


class Requests:
    def __init__(
        self, endpoint: Endpoint, tools: Sequence[ToolSpec], max_tokens: int | None, effort: Effort | None
    ) -> None:
        self._endpoint = endpoint
        self._tools = tools
        self._api = endpoint.api
        self._options_for = partial(Options, endpoint, max_tokens=max_tokens, effort=effort, tools=bool(tools))
        self._options = self._options_for(self._api)
        self._reasoning = ReasoningFilter(tools, is_bound_to_prefix=endpoint.is_claude or self._api == "messages")
        self._images = ImageFilter(endpoint.name)
        self._has_succeeded = False

    def build(self, messages: Sequence[Message]) -> Request:
        endpoint, wire = self._endpoint, _FORMATS[self._api]
        converted = wire_messages(messages, endpoint.name, bool(self._tools))
        history, binding = self._reasoning.apply([self._images.apply(message) for message in converted])
        path, body = wire.path, self._options.request(wire.body(history, endpoint.provider, self._tools))
        if endpoint.provider is VERTEX:
            method = "streamRawPredict" if body.get("stream") else "rawPredict"
            path = f"/models/{quote(body.pop('model'), safe='@')}:{method}"
            body = {"anthropic_version": _VERTEX_API_VERSION} | body
        return Request(wire, join(endpoint.base_url, path), encode(body), history, binding)

    def accepted(self, request: Request, reply: Reply) -> Reply:
        """Note that the service took the request, and return its reply as it is to be stored."""
        self._has_succeeded = True
        self._reasoning.accepted(request.history)
        return replace(reply, provider_state=reply.provider_state and reply.provider_state | request.binding)

    def adapt(self, request: Request, rejection: ErrorResponse, error: Stop, emit: Emit) -> bool:
        """Change what the service objects to, and return whether to send the request again at once."""
        sent = request.history
        if self._lacks_responses(rejection):
            self._api, self._options = "chat", self._options_for("chat")
            return True
        if isinstance(error, ContextWindowError) and self._options.fit_allowance(rejection):
            return True
        # Local servers report an image that they cannot take as a fault of their own.
        if type(error) in (ModelError, ServerError, ContextWindowError) and self._images.adapt(rejection, sent, emit):
            return True
        if type(error) is not ModelError or rejection.status not in (200, 400, 415, 422):
            return False
        if self._reasoning.adapt(rejection, sent) or self._options.adapt(rejection, emit):
            return True
        # The error names nothing that is known, so what a plain text server would not expect is left out in turn.
        is_gateway = bool(self._endpoint.gateway) and self._api == "chat"
        return (
            self._images.withhold(sent, emit)
            or (is_gateway and not self._has_succeeded and self._options.stop_caching())
            or (self._api == "chat" and self._reasoning.withhold(sent))
        )

    def _lacks_responses(self, rejection: ErrorResponse) -> bool:
        """OpenAI's address variable often names another server, which may speak only chat completions."""
        is_guess = not self._endpoint.chosen_api and self._endpoint.base_url != self._endpoint.provider.url
        is_unknown_path = rejection.status in (404, 405, 501) and not rejection.has_code("model_not_found|deployment")
        return self._api == "responses" and is_guess and is_unknown_path and not self._has_succeeded
