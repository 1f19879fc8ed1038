"""The optional fields of a request, which are adjusted when a service rejects one."""

from typing import Any

from astra.events import Emit, Notice
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse

_DEFAULT_MAX_TOKENS = 32_000
_SMALLEST_MAX_TOKENS = 4_000
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


class Options:
    """The request's fields other than the conversation.

    No token limit is sent unless the user or the service asks for one, because servers count the limit against the
    context window and the quota.
    """

    def __init__(self, endpoint: Endpoint, max_tokens: int | None, tools: bool) -> None:
        provider = endpoint.provider
        self.fields: dict[str, Any] = {"model": endpoint.model, "stream": True}
        self._max_tokens_field = provider.max_tokens_field
        self._may_rename = provider.api == "chat"
        self._tools = tools
        if max_tokens or provider.api == "messages":
            self.fields[self._max_tokens_field] = max_tokens or _DEFAULT_MAX_TOKENS
        if provider.api == "chat" and provider.ask_for_usage:
            self.fields["stream_options"] = {"include_usage": True}
        if endpoint.model.startswith(provider.cache_on_request):
            # As a top-level field, this caches up to the latest message, so no earlier message has to change.
            self.fields["cache_control"] = {"type": "ephemeral"}

    def adapt(self, rejection: ErrorResponse, emit: Emit) -> bool:
        """Change the field that the service rejected, and return whether to retry.

        No change is ever undone, so the retries cannot go on for ever.
        """
        if rejection.status not in (400, 422):
            return False
        if rejection.mentions("max_tokens|max_completion_tokens") and self._adapt_max_tokens(rejection):
            return True
        for name in ("stream_options", "cache_control"):
            if rejection.mentions(name) and self.fields.pop(name, None):
                return True
        if rejection.mentions(r"\bstream(ing)?\b") and self.fields.pop("stream", None):
            self.fields.pop("stream_options", None)
            return True
        if self._tools and rejection.mentions("reasoning_effort") and "reasoning_effort" not in self.fields:
            self.fields["reasoning_effort"] = "none"
            emit(Notice("This model takes tools only with reasoning off. --protocol text keeps it on.", "warning"))
            return True
        return False

    def _adapt_max_tokens(self, rejection: ErrorResponse) -> bool:
        """Add, halve or rename the token limit, as the error suggests. Returns False if nothing is left to try."""
        limit = self.fields.get(self._max_tokens_field)
        if limit is None:
            self._max_tokens_field = (
                "max_completion_tokens" if rejection.mentions("max_completion_tokens") else "max_tokens"
            )
            self.fields[self._max_tokens_field] = _DEFAULT_MAX_TOKENS
        elif limit >= 2 * _SMALLEST_MAX_TOKENS and rejection.mentions("too large|maximum|at most|less than|exceed"):
            self.fields[self._max_tokens_field] = limit // 2
        elif self._may_rename:
            self._may_rename = False
            del self.fields[self._max_tokens_field]
            self._max_tokens_field = _OTHER_NAME[self._max_tokens_field]
            self.fields[self._max_tokens_field] = limit
        else:
            return False
        return True
