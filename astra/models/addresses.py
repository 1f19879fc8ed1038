"""Checks and normalises base URLs. Keys are stored by URL, so each address must have one spelling."""

import ipaddress
import os
import re
from urllib.parse import parse_qs, urlsplit

from astra.base.config import config_path, read_config
from astra.errors import UsageError
from astra.models.providers import Api, Provider

CREDENTIAL_NAME = re.compile(
    r"auth(?!or\b)|(?<!port)key(?!word)|token|secret|pass(?!through)|credential|cookie|jwt|^(sig|signature|code)$",
    re.IGNORECASE,
)
"""This matches the name of a header or a query parameter that holds a credential.

It leaves out common names that only look like one, such as `X-Portkey-Provider`. A credential is struck from every
output, and their values are ordinary words.
"""


def normalise(url: str) -> str:
    """Return the URL's one spelling. An error never quotes the URL, since it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.strip().isprintable() or " " in url.strip():
        raise UsageError("The base URL must look like https://HOST/v1 or http://localhost:PORT/v1.")
    if "@" in parts.netloc or parts.fragment or any(map(CREDENTIAL_NAME.search, parse_qs(parts.query))):
        raise UsageError(
            "The base URL is shown and stored, so it cannot hold a user, password, key or fragment. "
            'Give the key with --api-key, or as a header under "services" in the config file.'
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}{'?' * bool(parts.query)}{parts.query}"


def api_named_by(base_url: str) -> Api | None:
    """Return the wire format that an address asks for by ending in that format's path."""
    path = urlsplit(base_url).path
    return "responses" if path.endswith("/responses") else "messages" if path.endswith("/messages") else None


def join(base_url: str, path: str) -> str:
    """Add a path to a base URL, and keep the queries of both."""
    (root, _, query), (path, _, path_query) = base_url.partition("?"), path.partition("?")
    query = "&".join(filter(None, (query, path_query)))
    return f"{root.rpartition('/')[0] if api_named_by(root) else root}{path}{'?' * bool(query)}{query}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def address_of(provider: Provider) -> str:
    """Return the provider's base URL: from the config file, else its SDK's variables, else the default.

    It is empty for a cloud that has not been set up.
    """
    if url := config_table("provider_urls").get(provider.name):
        return normalise(url)
    if provider.cloud:
        return (url := provider.cloud.address()) and normalise(url)
    if url := os.environ.get(provider.url_variable):
        # Only OpenAI's SDK expects the version to be part of the variable.
        root, mark, query = normalise(url).partition("?")
        return (root if provider.name == "openai" else root.removesuffix("/v1") + "/v1") + mark + query
    return provider.url


def config_table(name: str) -> dict[str, str]:
    """Read a table of strings from the config file. A missing table is empty."""
    table = read_config().get(name) or {}
    if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
        raise UsageError(f'"{name}" in {config_path()} must be an object whose values are strings.')
    return table
