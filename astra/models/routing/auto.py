"""The model behind `--auto`. It picks a model for each request, and switches to another when a quota is spent."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.errors import ContextWindowError, ModelError, QuotaError, UsageError
from astra.events import Emit, ModelRetry, Notice
from astra.messages import Message, Reply
from astra.models.base import Model
from astra.models.endpoint import Endpoint, resolve
from astra.models.providers import find_provider
from astra.models.routing.jev import Jev
from astra.models.routing.tiers import Tiers


class Auto:
    """A `Model` that delegates to others. Its default is `chosen`, the model that would run without `--auto`."""

    def __init__(self, chosen: Endpoint, connect: Callable[[Endpoint], Model], jev: Jev, tiers: Tiers) -> None:
        self._chosen = self._current = chosen
        self._connect = connect
        self._jev = jev
        self._tiers = tiers
        self._tier: str | None = None
        self._models: dict[Endpoint, Model] = {}
        self._failed: set[Endpoint] = set()

    @property
    def name(self) -> str:
        return self._current.name

    @property
    def protocol(self) -> Literal["text", "tools"]:
        return self._model().protocol

    def choose(self, request: str, emit: Emit, cancel: Cancel) -> None:
        """Pick the model for a new request. It is kept for the whole request, so that its prompt cache hits."""
        self._failed.clear()  # A quota may have been renewed, and checking costs only one refused call.
        self._tier = self._jev.tier(request, cancel)
        candidates = self._models_in(self._tier)
        candidates.sort(key=lambda candidate: (candidate != self._chosen, candidate.base_url != self._chosen.base_url))
        self._current = candidates[0] if candidates else self._chosen
        if candidates:
            emit(Notice(f"Auto chose {self.name} ({self._tier})."))

    def complete(self, messages: Sequence[Message], emit: Emit, cancel: Cancel) -> Reply:
        while True:
            try:
                return self._model().complete(messages, emit, cancel)
            except (ModelError, ContextWindowError) as error:
                cancel.check()
                if not (fallback := self._fallback(error)):
                    raise
                self._failed.add(self._current)
                self._current = fallback
                emit(ModelRetry(f"{error} Auto goes on with {self.name}.", len(self._failed), 0))

    def context_window(self) -> int | None:
        return self._model().context_window()

    def close(self) -> None:
        for model in self._models.values():
            model.close()

    def _model(self) -> Model:
        if self._current not in self._models:
            self._models[self._current] = self._connect(self._current)
        return self._models[self._current]

    def _fallback(self, error: Exception) -> Endpoint | None:
        """Return the model to try after the current one has failed, or None if the error should be raised."""
        if not isinstance(error, QuotaError):
            if self._current == self._chosen:
                return None  # The run would have failed like this without Auto.
            if self._chosen not in self._failed:
                return self._chosen
            if isinstance(error, ContextWindowError):
                return None  # The loop can shorten the conversation.
        rest = [candidate for tier in ("balanced", "strong", "fast") for candidate in self._models_in(tier)]
        tried = self._failed | {self._current}
        untried = [model for model in (*self._models_in(self._tier), self._chosen, *rest) if model not in tried]
        # A spent account is most likely spent for all its models, so other providers come first.
        tried_urls = {model.base_url for model in tried}
        return min(untried, key=lambda model: model.base_url in tried_urls, default=None)

    def _models_in(self, tier: str | None) -> list[Endpoint]:
        """List the tier's models that have a key. A name with no provider means a model at the chosen service."""
        candidates = []
        for name in self._tiers.get(tier or "", ()):
            prefix, _, model = name.partition("/")
            provider = find_provider(prefix) if model else None
            if provider in (None, self._chosen.provider):  # This also keeps a key that came from --api-key.
                candidates.append(replace(self._chosen, model=model if provider else name))
            else:
                with suppress(UsageError):
                    candidates.append(resolve(name, None, None, discard))
        return candidates
