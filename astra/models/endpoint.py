"""Resolves the user's options to an endpoint: one model, its address and the key for that address."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from astra.base.config import read_config
from astra.errors import UsageError
from astra.events import Emit, Notice
from astra.models import keys
from astra.models.addresses import address_of, api_named_by, is_loopback, normalise
from astra.models.clouds import google
from astra.models.extras import Extras, read_extras
from astra.models.providers import GATEWAY, PROVIDERS, VERTEX, Api, Login, Provider, find_provider


@dataclass(frozen=True)
class Endpoint:
    model: str
    """The model's name at the service. It is empty where only the service matters, as when listing models."""
    base_url: str
    key: str | None = field(default=None, repr=False)
    provider: Provider = GATEWAY

    @property
    def name(self) -> str:
        """The value to pass as `-m` to get this model again."""
        return self.model if self.provider is GATEWAY else f"{self.provider.name}/{self.model}"

    @property
    def gateway(self) -> str | None:
        """The value to pass as `--base-url`, or None for a provider that astra knows by name."""
        return self.base_url if self.provider is GATEWAY else None

    @property
    def title(self) -> str:
        """The service's name in messages to the user."""
        return self.gateway or self.provider.title

    @cached_property
    def extras(self) -> Extras:
        return read_extras(self.provider, self.base_url)

    @property
    def chosen_api(self) -> Api | None:
        """The wire format that the user has asked for, in the address or in the config file."""
        return api_named_by(self.base_url) or self.extras.api

    @property
    def api(self) -> Api:
        return self.chosen_api or self.provider.api

    @property
    def default_protocol(self) -> Literal["text", "tools"]:
        """Hosted providers get native tools. A gateway or a local server may have none, or poor ones."""
        return "text" if self.gateway or self.provider.local else "tools"

    @property
    def is_claude(self) -> bool:
        """Whether the model's name is Claude's, whoever serves it."""
        return any(word in self.model.lower() for word in ("claude", "anthropic", "sonnet", "opus", "haiku"))

    @cached_property
    def login(self) -> Login | None:
        return self.provider.cloud.find_login() if self.provider.cloud and not self.key else None

    @property
    def secrets(self) -> dict[str, str]:
        """The key and any other credentials, each under a name that a message can show."""
        return {"API key": self.key or ""} | self.extras.credentials | (self.login.secrets if self.login else {})

    @property
    def lacks_key(self) -> bool:
        """Whether a key is needed but missing. Local servers need none, and a header may stand in for one."""
        is_local = self.provider.local or (self.gateway and is_loopback(self.base_url))
        return not (self.extras.credentials or self.key or is_local or self.login)

    @property
    def key_advice(self) -> str:
        if self.provider.cloud and self.provider.cloud.login_advice:
            return f"Set {self.provider.key_variable}, or {self.provider.cloud.login_advice}."
        return f"Set {self.provider.key_variable}, or run `astra auth login {self.gateway or self.provider.name}`."


class NoModelError(UsageError):
    """No option or setting names a model. `service` is set if the service is known all the same."""

    def __init__(self, message: str, service: Endpoint | None = None) -> None:
        super().__init__(message)
        self.service = service


class NoKeyError(UsageError):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(f"There is no API key for {endpoint.title}. {endpoint.key_advice}")
        self.endpoint = endpoint


def resolve(
    model: str | None, base_url: str | None, api_key: str | None, emit: Emit, *, explicit_url: bool = False
) -> Endpoint:
    """Choose the endpoint.

    `-m PROVIDER/MODEL` wins over a gateway that is merely saved in the config file. Pass `explicit_url` when
    `base_url` came from `--base-url` or from a resumed session, since it may equal the saved one.
    """
    model = (model or "").strip()
    url = normalise(base_url) if base_url else None
    prefix, slash, rest = model.partition("/")
    provider = find_provider(prefix) if slash or not url else None
    if url and provider and provider.cloud and not (has_key(provider) or (api_key and address_of(provider))):
        provider = None  # Gateways often have names such as `bedrock/MODEL`.
    if provider and (not url or url == address_of(provider) or not (explicit_url or _is_gateway_model(url, model))):
        endpoint = replace(provider_endpoint(provider, api_key=api_key), model=rest)
    elif url:
        endpoint = replace(provider_endpoint(GATEWAY, url, api_key), model=model)
    else:
        endpoint = replace(provider_endpoint(_sole_provider(model, api_key)), model=model)

    if not endpoint.model:
        endpoint = _with_default_model(endpoint, emit)
    if endpoint.lacks_key:
        raise NoKeyError(endpoint)
    has_credentials = endpoint.key or endpoint.login or endpoint.extras.credentials
    if has_credentials and endpoint.base_url.startswith("http:") and not is_loopback(endpoint.base_url):
        emit(Notice(f"{endpoint.base_url} is not HTTPS, so the key and your code travel unencrypted.", "warning"))
    return endpoint


def endpoint_named(current: Endpoint, name: str) -> Endpoint:
    """Resolve the name of another model, which is at the current service unless it names a provider.

    A gateway can also have models called `anthropic/…`. While one is in use, such a prefix selects a provider only if
    that provider is local or has a key.
    """
    prefix, _, model = name.partition("/")
    provider = find_provider(prefix) if model else None
    if provider is current.provider:
        return replace(current, model=model)
    if provider and (not current.gateway or provider.local or has_key(provider)):
        return replace(provider_endpoint(provider), model=model)
    return replace(current, model=name)


def provider_endpoint(provider: Provider, url: str | None = None, api_key: str | None = None) -> Endpoint:
    """Return an endpoint with no model for a provider, or for the gateway at `url`, with its key if it has one."""
    url = url or required_address(provider)
    key = keys.clean(api_key or "") or keys.clean(os.environ.get(provider.key_variable, ""))
    return Endpoint("", url, key or keys.clean(keys.load(url) or "") or None, provider)


def required_address(provider: Provider) -> str:
    if not (url := address_of(provider)) and provider.cloud:
        raise UsageError(f"There is no address for {provider.title}. Set {provider.cloud.variables}.")
    return url


def has_key(provider: Provider) -> bool:
    """Return whether the provider has an address and a key, without opening the keychain."""
    try:
        url = address_of(provider)
    except UsageError:
        if provider.cloud:
            return False  # A cloud's variables may be meant for other programs.
        raise
    found = os.environ.get(provider.key_variable, "").strip() or keys.location(url)
    # Vertex's address shows that it is meant to be used. AWS access keys and a region are set for many other reasons.
    return bool(url and (found or (provider is VERTEX and google.find_login())))


def saved_gateway() -> str | None:
    url = read_config().get("base_url")
    return normalise(url) if url and isinstance(url, str) else None


def _is_gateway_model(url: str, model: str) -> bool:
    """Decide whether a name such as `anthropic/MODEL` means the gateway's model rather than the provider's.

    It does if the gateway was named for this run, or if the model and the gateway were saved together.
    """
    return bool(os.environ.get("ASTRA_BASE_URL")) or url != saved_gateway() or model == read_config().get("model")


def _sole_provider(model: str, api_key: str | None) -> Provider:
    """Return the only hosted provider that has a key, or raise an error that tells the user how to choose."""
    if api_key:
        raise NoModelError("Say whose key --api-key is: pass -m PROVIDER/MODEL, or --base-url URL for a gateway.")
    found = [provider for provider in PROVIDERS.values() if not provider.local and has_key(provider)]
    # A cloud's credentials are often there for other programs, so they count only if there are no others.
    found = [provider for provider in found if not provider.cloud] or found
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"-m {provider.name}/{model or provider.default_model or 'MODEL'}" for provider in found)
        raise NoModelError(f"Several providers have keys. Choose a model with {choices}.")
    problem = f"There is no API key or gateway for the model {model}" if model else "No model is set"
    raise NoModelError(
        f"{problem}. Run `astra auth login`, set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, "
        "or pass -m MODEL with --base-url URL."
    )


def _with_default_model(endpoint: Endpoint, emit: Emit) -> Endpoint:
    chosen = replace(endpoint, model=endpoint.provider.default_model)
    if not chosen.model:
        raise NoModelError(
            f"No model is set for {endpoint.title}. Pass -m {endpoint.name}MODEL; "
            f"`astra models {endpoint.gateway or endpoint.provider.name}` lists them.",
            endpoint,
        )
    if not chosen.lacks_key:
        emit(Notice(f"Using {chosen.name}, the default for {chosen.title}. Choose another with -m."))
    return chosen
