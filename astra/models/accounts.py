"""Finds the services that the user has set up, for commands such as `astra auth` that need no model."""

import os

from astra.base.config import read_config
from astra.errors import UsageError
from astra.models import keys
from astra.models.addresses import address_of, normalise
from astra.models.endpoint import Endpoint, has_key, required_address, saved_gateway
from astra.models.providers import GATEWAY, JEV, PROVIDERS, find_provider


def find(name: str) -> Endpoint:
    """Return the service for a provider's name, `jev` or a gateway's address, without loading its key."""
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
    return Endpoint("", required_address(provider), provider=provider)


def in_use() -> list[Endpoint]:
    """List each service that has a key or is the user's saved choice, without loading any key."""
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
    """Name the environment variable, file or keychain that the service's key would come from."""
    source = _key_variable(service) or keys.location(service.base_url)
    return source or (service.login.source if service.login else None)


def with_key(service: Endpoint) -> Endpoint:
    """Return a copy of the service with its key loaded. This may open the keychain."""
    variable = _key_variable(service)
    key = os.environ[variable] if variable else keys.load(service.base_url)
    return Endpoint(service.model, service.base_url, keys.clean(key or "") or None, service.provider)


def _key_variable(service: Endpoint) -> str | None:
    """Name the environment variable that holds this service's key, if it is set.

    The gateway variable belongs to the gateway in use, so it never overrides another gateway's stored key.
    """
    if service.gateway and service.gateway != _current_gateway() and keys.location(service.gateway):
        return None
    return service.provider.key_variable if os.environ.get(service.provider.key_variable, "").strip() else None


def _current_gateway() -> str | None:
    url = os.environ.get("ASTRA_BASE_URL")
    return normalise(url) if url else saved_gateway()
