"""Checks and normalises base URLs. Keys are stored by URL, so each address must have one spelling."""

import ipaddress
import os
from urllib.parse import urlsplit

from astra.base.config import config_path, read_config
from astra.errors import UsageError
from astra.models.providers import Provider


def normalise(url: str) -> str:
    """Return the URL's one spelling. An error never quotes the URL, since it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.strip().isprintable() or " " in url.strip():
        raise UsageError("The base URL must look like https://HOST/v1 or http://localhost:PORT/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError("The base URL cannot hold a user, password, query or fragment. Give the key with --api-key.")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/').removesuffix('/chat/completions')}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def address_of(provider: Provider) -> str:
    """Return the provider's base URL: from the config file, else its SDK's variable, else the default."""
    if url := config_table("provider_urls").get(provider.name):
        return normalise(url)
    if url := os.environ.get(provider.url_variable):
        # Only OpenAI's SDK expects the version to be part of the variable.
        return normalise(url) if provider.name == "openai" else normalise(url).removesuffix("/v1") + "/v1"
    return provider.url


def config_table(name: str) -> dict[str, str]:
    """Read a table of strings from the config file. A missing table is empty."""
    table = read_config().get(name) or {}
    if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
        raise UsageError(f'"{name}" in {config_path()} must be an object whose values are strings.')
    return table
