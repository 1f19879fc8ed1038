"""The optional fields of a request, which are adjusted when a service rejects one."""

import re
from collections.abc import Mapping
from typing import Any

from astra.base.effort import Effort
from astra.events import Emit, Notice
from astra.models.effort import Choice, effort_choices
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse

_DEFAULT_MAX_TOKENS = 32_000
_SMALLEST_MAX_TOKENS = 2_048
_SMALLEST_THINKING_BUDGET = 1_024
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_CACHE = {"cache_control": {"type": "ephemeral"}}


class Options:
    """The request's fields other than the conversation.

    No token limit is sent unless the user or the service asks for one, because servers count the limit against the
    context window and the quota.
    """

    def __init__(
        self, endpoint: Endpoint, api: str, max_tokens: int | None, effort: Effort | None, tools: bool
    ) -> None:
        provider = endpoint.provider
        self._endpoint = endpoint
        self._fixed: dict[str, Any] = {"model": endpoint.model} | ({"store": False} if api == "responses" else {})
        self._limit = max_tokens or provider.max_tokens or (_DEFAULT_MAX_TOKENS if api == "messages" else None)
        self._limit_field = {"messages": "max_tokens", "responses": "max_output_tokens"}.get(
            api, provider.max_tokens_field
        )
        self._may_rename = api == "chat"
        usage = [{"stream_options": {"include_usage": True}}] if api == "chat" and provider.ask_for_usage else []
        self._usage = Choice(r"stream_options|\bstream(ing)?\b", [*usage, {}])
        self._streaming = Choice(r"\bstream(ing)?\b", [{"stream": True}, {}])
        self._effort = effort_choices(endpoint, api, effort, tools)
        # A top-level field caches up to the latest message, so no earlier message has to change. Where that is
        # refused, the latest message carries the mark.
        asks_for_cache = api == "messages" or (api == "chat" and endpoint.is_claude and not provider.local)
        self._cache_places = ["request", "message"] if asks_for_cache else []

    def request(self, conversation: dict[str, Any]) -> dict[str, Any]:
        """Build a whole request. The conversation comes last, so that each request begins with the previous one."""
        fields: dict[str, Any] = self._fixed | ({self._limit_field: self._limit} if self._limit else {})
        for choice in (self._streaming, self._usage, *reversed(self._effort)):
            fields = _merged(fields, choice.alternatives[0])
        if budget := fields.get("thinking", {}).get("budget_tokens"):
            budget = min(budget, (self._limit or 0) // 2)
            fields = _merged(
                fields, {"thinking": {"budget_tokens": budget} if budget >= _SMALLEST_THINKING_BUDGET else None}
            )
        if self._cache_places[:1] == ["request"]:
            fields |= _CACHE
        elif self._cache_places:
            conversation = conversation | {"messages": _with_cache_mark(conversation["messages"])}
        fields = _merged(fields, self._endpoint.extras.body)
        if tools := fields.pop("tools", None):  # These are the service's own tools, such as a web search.
            conversation = {"tools": []} | conversation | {"tools": [*conversation.get("tools", ()), *tools]}
        return fields | conversation

    def adapt(self, rejection: ErrorResponse, emit: Emit) -> bool:
        """Change the field that the service rejected, and return whether to retry.

        No change is ever undone, so the retries cannot go on for ever.
        """
        if rejection.mentions("max_(completion_|output_)?tokens") and self._adapt_limit(rejection):
            return True
        if rejection.mentions("cache_control") and self._cache_places:
            del self._cache_places[0]
            return True
        for choice in (*self._effort, self._usage, self._streaming):
            if len(choice.alternatives) > 1 and rejection.mentions(choice.complaint):
                del choice.alternatives[0]
                if choice.warning:
                    emit(Notice(choice.warning, "warning"))
                    choice.warning = ""
                return True
        return False

    def stop_caching(self) -> bool:
        """Stop asking for a cache, which a gateway may refuse without saying so. Returns whether that is a change."""
        places, self._cache_places = self._cache_places, []
        return bool(places)

    def fit_allowance(self, rejection: ErrorResponse) -> bool:
        """Lower the token limit if a service has counted it against a quota, and the prompt alone would fit."""
        found = re.search(r"limit:? (\d{1,12}), requested:? (\d{1,12})", rejection.wording, re.IGNORECASE)
        room = self._limit - (int(found[2]) - int(found[1])) if found and self._limit else 0
        if not _SMALLEST_MAX_TOKENS <= room < (self._limit or 0):
            return False
        self._limit = 1 << (room.bit_length() - 1)  # Rounding down leaves the conversation some room to grow.
        return True

    def _adapt_limit(self, rejection: ErrorResponse) -> bool:
        """Add, halve or rename the token limit, as the error suggests. Returns False if nothing is left to try."""
        if self._limit is None:
            self._limit = _DEFAULT_MAX_TOKENS
            if self._may_rename:
                self._limit_field = (
                    "max_completion_tokens" if rejection.mentions("max_completion_tokens") else "max_tokens"
                )
        elif self._limit >= 2 * _SMALLEST_MAX_TOKENS and rejection.mentions(
            "too large|maximum|at most|less than|exceed"
        ):
            self._limit //= 2
        elif self._may_rename:
            self._may_rename, self._limit_field = False, _OTHER_NAME[self._limit_field]
        else:
            return False
        return True


def _merged(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply the changes as a JSON merge patch does: objects are merged, and null removes a field."""
    merged = dict(fields)
    for name, value in changes.items():
        if value is None:
            merged.pop(name, None)
        else:
            both_objects = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = _merged(merged[name], value) if both_objects else value
    return merged


def _with_cache_mark(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    *earlier, latest = messages
    content = latest["content"]
    *blocks, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*earlier, latest | {"content": [*blocks, last | _CACHE]}]
