"""Asks a service which models it has, how large their context windows are, and whether it accepts a key."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from astra.cancel import Cancel
from astra.errors import BadKeyError, ModelError
from astra.messages import Usage
from astra.models.addresses import join
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse
from astra.models.lenient_json import count, fix_surrogates, get, number, parse
from astra.models.prices import Price, Pricing
from astra.models.transport import Transport

_WINDOW_FIELDS = ("context_length", "context_window", "max_context_length", "max_input_tokens", "max_model_len")


@dataclass(frozen=True)
class ListedModel:
    name: str
    """The value to pass as `-m`."""
    base_url: str | None
    """The gateway's address, or None for a provider that astra knows by name."""
    input_price: float | None
    output_price: float | None
    """Both prices are in USD per million tokens, at the rate for a short prompt."""
    context_window: int | None


def list_models(service: Endpoint, prices: Mapping[str, Price] | None = None) -> list[ListedModel]:
    listings = []
    for model, entry in sorted(served_models(service).items()):
        endpoint = replace(service, model=model)
        pricing = Pricing(endpoint, prices)
        listings.append(
            ListedModel(
                endpoint.name,
                endpoint.gateway,
                _price_per_million(number(entry, "pricing", "prompt"), pricing, Usage(prompt_tokens=1000)),
                _price_per_million(number(entry, "pricing", "completion"), pricing, Usage(completion_tokens=1000)),
                _window(entry) or pricing.context_window(),
            )
        )
    return listings


def check_key(endpoint: Endpoint) -> bool:
    """Return True if the service accepts the key, and False if it has no free way to tell. Spends no tokens.

    Raises `BadKeyError` if the key is refused, and another `ModelError` if the service cannot be reached.
    """
    if not endpoint.provider.lists_models:
        return False
    url = join(endpoint.base_url, endpoint.provider.key_check_path)
    try:
        answered = _fetch(endpoint, url, Cancel()) is not None
    except ErrorResponse as rejection:
        if rejection.status in (404, 405, 501) or (rejection.status == 403 and endpoint.gateway):
            return False  # Not every gateway lists its models.
        if rejection.status == 403:
            raise BadKeyError(f"{rejection.to_error(endpoint)} {endpoint.key_advice}") from None
        raise rejection.to_error(endpoint) from None
    if endpoint.gateway and endpoint.key:
        with suppress(ErrorResponse):
            _fetch(replace(endpoint, key=None), url, Cancel())
            return False  # The gateway also answers without a key, so the key is untested.
    return answered


def served_window(endpoint: Endpoint, cancel: Cancel) -> int | None:
    """Ask a local server for the context window that it was started with, often far below the model's own."""
    root = endpoint.base_url.removesuffix("/v1")
    with suppress(ModelError, ErrorResponse):
        if endpoint.provider.name == "llamacpp":
            return count(_fetch(endpoint, f"{root}/props", cancel), "default_generation_settings", "n_ctx") or None
        url = f"{root}/api/ps" if endpoint.provider.name == "ollama" else join(endpoint.base_url, "/models")
        entries = _by_name(_fetch(endpoint, url, cancel))
        return _window(entries.get(endpoint.model) or entries.get(f"{endpoint.model}:latest"))
    return None


def served_models(service: Endpoint) -> dict[str, Any]:
    """Fetch the service's description of each of its models, keyed by the model's name."""
    if not service.provider.lists_models:
        raise ModelError(f"{service.title} lists no models. Take the name from its console.")
    query = "?limit=1000" if service.api == "messages" else ""
    try:
        body = _fetch(service, join(service.base_url, f"/models{query}"), Cancel())
    except ErrorResponse as rejection:
        raise rejection.to_error(service) from None
    if not isinstance(body, dict | list):
        raise ModelError(f"{service.title} did not answer with a list of models. Check the base URL.")
    return _by_name(body)


def _fetch(endpoint: Endpoint, url: str, cancel: Cancel) -> Any:
    with closing(Transport(endpoint)) as transport:
        return parse(transport.fetch(url, None, cancel, timeout=15))


def _by_name(body: Any) -> dict[str, Any]:
    entries = get(list, body, "data") or get(list, body, "models") or get(list, body)
    named = ((get(str, entry, "id") or get(str, entry, "name"), entry) for entry in entries)
    return {fix_surrogates(name).removeprefix("models/"): entry for name, entry in named if name}


def _window(entry: Any) -> int | None:
    return next(filter(None, (count(entry, field) for field in _WINDOW_FIELDS)), None)


def _price_per_million(per_token: float | None, pricing: Pricing, thousand_tokens: Usage) -> float | None:
    """Use the price that the service states, or else estimate it from the cost of a thousand tokens."""
    if per_token is not None:
        return round(per_token * 1e6, 6)
    cost = pricing.estimate(thousand_tokens)
    return None if cost is None else round(cost * 1000, 6)
