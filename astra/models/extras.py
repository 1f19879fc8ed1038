"""What the user adds to one service's requests, from `services` in the config file."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, get_args

from astra.base.config import config_path, read_config
from astra.errors import UsageError
from astra.models.addresses import CREDENTIAL_NAME, normalise
from astra.models.providers import JEV, Api, Provider, find_provider

_OWN_FIELDS = ("model", "messages", "input", "system", "instructions", "stream")
_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection")


@dataclass(frozen=True)
class Extras:
    api: Api | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """The names are in lower case."""
    body: dict[str, Any] = field(default_factory=dict)

    @property
    def credentials(self) -> dict[str, str]:
        """The headers whose names show that they hold a credential, without any scheme such as `Bearer`."""
        return {name: value.rpartition(" ")[2] for name, value in self.headers.items() if CREDENTIAL_NAME.search(name)}


def read_extras(provider: Provider, address: str) -> Extras:
    """Combine the entry for a provider's name with the entry for its exact address, which wins."""
    entries = _entries()
    found = [name for name in entries if "://" not in name and _provider_called(name) is provider]
    found += [name for name in entries if "://" in name and normalise(name) == address]
    extras = Extras()
    for name in found:
        entry = entries[name]
        headers = {
            header.lower(): _header_value(name, header, value) for header, value in entry.get("headers", {}).items()
        }
        extras = Extras(entry.get("api", extras.api), extras.headers | headers, extras.body | entry.get("body", {}))
    return extras


def all_credentials() -> dict[str, str]:
    """Collect every service's credential headers, each under a name that a message can show."""
    return {
        f"header {header} of service {number}": _expanded(value).strip().rpartition(" ")[2]
        for number, entry in enumerate(_entries().values(), 1)
        for header, value in entry.get("headers", {}).items()
        if CREDENTIAL_NAME.search(header)
    }


def _entries() -> dict[str, dict[str, Any]]:
    entries = read_config().get("services") or {}
    if not isinstance(entries, dict):
        raise UsageError(f'"services" in {config_path()} must map a provider\'s name or an address to an object.')
    for name, entry in entries.items():
        if problem := _problem(name, entry):
            raise _error(name, problem)
    return entries


def _problem(name: str, entry: Any) -> str | None:
    if "://" not in name and not _provider_called(name):
        return "is neither a provider's name nor an address such as https://HOST/v1"
    if not isinstance(entry, dict) or entry.keys() - {"api", "headers", "body"}:
        return 'must be an object with only "api", "headers" and "body"'
    headers, body = entry.get("headers", {}), entry.get("body", {})
    if entry.get("api", "chat") not in get_args(Api):
        return 'must have "chat", "responses" or "messages" as its "api"'
    if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
        return 'must have an object of strings as its "headers"'
    if any(not re.fullmatch(r"[\w.-]+", header, re.ASCII) or header.lower() in _OWN_HEADERS for header in headers):
        return "has a header whose name is not valid, or that astra must set itself"
    if not isinstance(body, dict) or body.keys() & _OWN_FIELDS or not isinstance(body.get("tools", []), list):
        return f'must have an object as its "body", with any "tools" as a list, and none of {", ".join(_OWN_FIELDS)}'
    return None


def _provider_called(name: str) -> Provider | None:
    return JEV if name.strip().lower() == JEV.name else find_provider(name)


def _header_value(service: str, header: str, template: str) -> str:
    if unset := [name for name in re.findall(r"\$\{(\w+)\}", template) if not os.environ.get(name)]:
        raise _error(service, f"needs the variable {unset[0]} for the header {header}. Export it")
    value = _expanded(template).strip()
    if not (value.isascii() and value.isprintable()):
        raise _error(service, f"has a line break or a character outside ASCII in the header {header}")
    return value


def _expanded(template: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], ""), template)


def _error(service: str, problem: str) -> UsageError:
    shown = normalise(service) if "://" in service else service
    return UsageError(f'"{shown}" under "services" in {config_path()} {problem}.')
