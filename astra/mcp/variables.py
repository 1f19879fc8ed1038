"""Filling in the `${NAME}` of a server's entry, and finding the credentials in it."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from astra.base.mounts import WORKSPACE
from astra.base.redaction import SECRET_NAME
from astra.mcp.config import RemoteServer, Server

_PLACEHOLDER = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}")
_WORKSPACE_NAMES = dict.fromkeys(["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"], WORKSPACE)
_RANDOM_PART = re.compile(r"[A-Za-z0-9]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def filled_in(server: Server, variables: Mapping[str, str], on_unset: Callable[[str], object]) -> Server:
    """Fill in `${NAME}` and `${NAME:-default}` from `variables` alone."""

    def value_of(found: re.Match[str]) -> str:
        value = _WORKSPACE_NAMES.get(found[1], variables.get(found[1]))
        if value is None and found[2] is None:
            on_unset(found[1])
        return value or found[2] or ""

    return _with_texts(server, lambda text: _PLACEHOLDER.sub(value_of, text))


def as_sandbox_sees(server: Server, folder: Path) -> Server:
    """Turn the host's paths into the user's folder into the sandbox's."""
    path = re.compile(rf"(?:^|(?<=[=:])){re.escape(str(folder))}(?=/|$)")
    return server if isinstance(server, RemoteServer) else _with_texts(server, lambda text: path.sub(WORKSPACE, text))


def origin(server: RemoteServer) -> str:
    """Return the only part of an address that is shown. Services put keys in all the others."""
    found = re.match(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)", server.url)
    return found[1] + found[2] if found else "an address"


def check_address(server: RemoteServer) -> None:
    """Raise ValueError unless the address and the headers can be sent."""
    try:
        parts = urlsplit(server.url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", server.url):
        raise ValueError("its url should be an address such as https://HOST/mcp")
    if not all(value.isascii() and value.strip().isprintable() for value in server.headers.values()):
        raise ValueError("a header's value should be one line of ASCII text")


def secrets_of(server: Server) -> set[str]:
    """Return the values that are credentials by their name or their shape. To redact `production` would do harm."""
    found = set()
    for name, value in _named_values(server):
        found |= set(_URL_PASSWORD.findall(value))
        is_path = value.startswith("/") and not isinstance(server, RemoteServer)
        if (SECRET_NAME.search(name) or _looks_random(value)) and not is_path:
            # A server may quote a token without its `Bearer`, or one of several cookies.
            found |= {value.strip(), *value.split()[-1:], *filter(_looks_random, re.split(r'[\s;,="]', value))}
    return {secret for secret in found if not _PLACEHOLDER.fullmatch(secret)}


def _looks_random(text: str) -> bool:
    return not all(part.isalpha() for part in _RANDOM_PART.findall(text))


def _named_values(server: Server) -> Iterator[tuple[str, str]]:
    if isinstance(server, RemoteServer):
        parts = urlsplit(server.url)
        yield from server.headers.items()
        for name, value in (pair.partition("=")[::2] for pair in parts.query.split("&")):
            yield name, value
        yield from parse_qsl(parts.query)
        yield from (("", segment) for segment in parts.path.split("/"))
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            login = base64.b64encode(f"{user}:{password}".encode()).decode()
            yield from (("password", form) for form in (parts.password or "", password or user, login))
    else:
        yield from server.env.items()
        for before, word in zip(["", *server.command], server.command, strict=False):
            option, equals, value = word.partition("=")
            if equals or (before.startswith("-") and SECRET_NAME.search(before) and "=" not in before):
                yield (option, value) if equals else (before, word)
            yield from (("password", password) for password in _URL_PASSWORD.findall(word))


def _with_texts(server: Server, change: Callable[[str], str]) -> Server:
    if isinstance(server, RemoteServer):
        return replace(server, url=change(server.url), headers={k: change(v) for k, v in server.headers.items()})
    env = {name: change(value) for name, value in server.env.items()}
    return replace(server, command=[*map(change, server.command)], env=env, cwd=change(server.cwd))
