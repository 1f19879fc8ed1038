"""Works out a call's cost. The service's own figure comes first, then the user's price table, then genai-prices."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from astra.base.config import config_path, read_config
from astra.base.threads import background
from astra.errors import UsageError
from astra.messages import Usage
from astra.models.endpoint import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_LIBRARY_LOCK = threading.Lock()


class Price(BaseModel):
    """An entry of `prices` in the config file, in USD per million tokens. Cache rates default to `input`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    context_window: Annotated[int, Field(gt=0)] | None = None

    def cost_of(self, usage: Usage) -> float:
        uncached = usage.prompt_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        return (
            uncached * self.input
            + usage.cache_read_tokens * (self.input if self.cache_read is None else self.cache_read)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.completion_tokens * self.output
        ) / 1e6


def read_prices() -> dict[str, Price]:
    """Read the user's price table from the config file."""
    try:
        return TypeAdapter(dict[str, Price]).validate_python(read_config().get("prices") or {})
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("prices", *fault["loc"])))
        raise UsageError(f"{place} in {config_path()}: {fault['msg']}.") from None


class Pricing:
    """Looks up the price and the context window of one model."""

    def __init__(self, endpoint: Endpoint, prices: Mapping[str, Price] | None = None) -> None:
        table = {name.lower(): price for name, price in (prices or {}).items()}
        self._endpoint = endpoint
        self._configured = table.get(endpoint.name.lower()) or table.get(endpoint.model.lower())
        self._needs_list = not (self._configured or endpoint.provider.local or endpoint.provider.reports_cost)
        self._loading: Future[PriceCalculation | None] | None = None

    def warm_up(self) -> None:
        """Start loading the price list, if it may be needed. Call this just before waiting for the model."""
        if self._needs_list and not self._loading:
            self._loading = background(_look_up, self._endpoint, Usage())

    def with_cost(self, usage: Usage) -> Usage:
        """Add an estimated cost if the service reported none. Without token counts, the cost stays unknown."""
        if usage.cost is not None or not (usage.prompt_tokens or usage.completion_tokens):
            return usage
        cost = self.estimate(usage)
        return usage if cost is None else usage.model_copy(update={"cost": cost, "cost_source": "estimated"})

    def estimate(self, usage: Usage) -> float | None:
        if self._configured:
            return self._configured.cost_of(usage)
        listed = self._listing and _look_up(self._endpoint, usage)
        return float(listed.total_price) if listed else None

    def context_window(self) -> int | None:
        if self._configured and self._configured.context_window:
            return self._configured.context_window
        return self._listing.model.context_window if self._listing else None

    @cached_property
    def _listing(self) -> "PriceCalculation | None":
        """The model's entry in the price list. It is cached, since finding that there is none is slow."""
        return self._loading.result() if self._loading else _look_up(self._endpoint, Usage())


def _look_up(endpoint: Endpoint, usage: Usage) -> "PriceCalculation | None":
    if endpoint.provider.local:
        return None
    with _LIBRARY_LOCK:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        for model, pricing_id in _candidates(endpoint):
            with suppress(LookupError, ValueError):
                return genai_prices.calc_price(counts, model, provider_id=pricing_id)
    return None


def _candidates(endpoint: Endpoint) -> list[tuple[str, str | None]]:
    """List the model names and provider ids to try in genai-prices.

    A gateway's `maker/model` is tried as an OpenRouter name first, and then by its last part alone.
    """
    if not endpoint.gateway:
        return [(endpoint.model, endpoint.provider.pricing_id)]
    maker, _, model = endpoint.model.rpartition("/")
    return [(endpoint.model, "openrouter"), (model, None)] if maker else [(model, None)]
