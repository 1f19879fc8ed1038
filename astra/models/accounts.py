"""The services that the user has set up, for commands that are about a service rather than a model."""

import os

from astra.base.config import read_config
from astra.errors import UsageError
from astra.models import keys
from astra.models.addresses import address_of, normalise
from astra.models.endpoint import Endpoint, has_key, saved_gateway
from astra.models.providers import GATEWAY, JEV, PROVIDERS, find_provider


def find(name: str) -> Endpoint:
    """A provider by name, Jev, or a gateway by address. The key is not looked up."""
    if "://" in name:
        return Endpoint("", normalise(name))
    if name.strip().lower() == GATEWAY.name:
        if not (url := _current_gateway()):
            raise UsageError("No gateway is saved. Give its address instead, such as https://HOST/v1.")
        return Endpoint("", url)
    provider = JEV if name.strip().lower() in (JEV.name, "typesafe") else find_provider(name)
    if not provider:
        # What was typed is not repeated, since it may be a key given in the wrong place.
        raise UsageError(f"Unknown provider. Choose from {', '.join(PROVIDERS)} and jev, or give a gateway's address.")
    return Endpoint("", address_of(provider), provider=provider)


def in_use() -> list[Endpoint]:
    """Each service that has a key or is the saved choice. The keys are not looked up."""
    chosen = find_provider(str(os.environ.get("ASTRA_MODEL") or read_config().get("model")).partition("/")[0])
    providers = [
        provider
        for provider in (*PROVIDERS.values(), JEV)
        if has_key(provider) or (provider.local and provider is chosen)
    ]
    found = [Endpoint("", address_of(provider), provider=provider) for provider in providers]
    taken = {endpoint.base_url for endpoint in found}
    gateways = dict.fromkeys([_current_gateway(), *(url for url in keys.addresses() if url not in taken)])
    return found + [Endpoint("", url) for url in gateways if url]


def key_source(service: Endpoint) -> str | None:
    """Where the service's key would come from, in words."""
    return _key_variable(service) or keys.location(service.base_url)


def with_key(service: Endpoint) -> Endpoint:
    """The service with its key."""
    variable = _key_variable(service)
    key = os.environ[variable] if variable else keys.load(service.base_url)
    return Endpoint(service.model, service.base_url, keys.clean(key or "") or None, service.provider)


def _key_variable(service: Endpoint) -> str | None:
    """The gateway variable belongs to the gateway in use, not to another one that has a stored key."""
    if service.gateway and service.gateway != _current_gateway() and keys.location(service.gateway):
        return None
    return service.provider.key_variable if os.environ.get(service.provider.key_variable, "").strip() else None


def _current_gateway() -> str | None:
    url = os.environ.get("ASTRA_BASE_URL")
    return normalise(url) if url else saved_gateway()
