"""Which servers there are: the entries of `mcpServers`, in the user's config file or a repository's `.mcp.json`."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from astra.base.mounts import WORKSPACE
from astra.errors import UsageError
from astra.project.containers import values
from astra.project.containers.devcontainer import parse_jsonc

MAX_SERVERS = 20
_REMOTE_TYPES = {"http", "streamablehttp", "sse"}


@dataclass(frozen=True)
class StdioServer:
    """A program that is run in the sandbox. `command` is its name and its arguments."""

    name: str
    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = WORKSPACE


@dataclass(frozen=True)
class RemoteServer:
    """A server that the host reaches over HTTP. Its address and its headers may hold credentials."""

    name: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    transport: Literal["http", "sse"] = "http"
    read_only: Sequence[str] = ()
    """Patterns for the tools that the user knows to change nothing. The server's own word on that is not taken."""


Server = StdioServer | RemoteServer


def safe_name(name: str) -> str:
    """Return a server's name as a part of a tool's. It never has two underscores in a row, as those end it."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:30].strip("_-") or "server"


def entries_of_file(path: str, text: str) -> object:
    """Return the table of servers in a file. Some editors call it `servers`, and some leave out the outer object."""
    try:
        top = parse_jsonc(text.rstrip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Correct it.") from None
    if not isinstance(top, dict):
        return top
    named = {key.strip().lower(): value for key, value in top.items()}
    return named.get("mcpservers", named.get("servers", {key: top[key] for key in top if key != "$schema"}))


def parse(table: object, path: str, warn: Callable[[str], object]) -> list[Server]:
    """Return the servers of a table that are in order and not disabled. Each faulty one gets a warning."""
    if not isinstance(table or {}, dict):
        warn(f'{path} should hold {{"mcpServers": {{"NAME": {{"command": "PROGRAM"}}}}}}. Correct it.')
    servers: list[Server] = []
    for name, entry in table.items() if isinstance(table, dict) else ():
        try:
            if len(servers) == MAX_SERVERS:
                warn(f"Only the first {MAX_SERVERS} MCP servers of {path} are used.")
                break
            if server := parse_entry(name, entry):
                servers.append(server)
        except ValueError as error:
            warn(f"The MCP server {safe_name(name)} of {path} is not used: {error}. Correct its entry.")
    return servers


def parse_entry(name: str, entry: object) -> Server | None:
    """Return None for a server that is disabled. Raise ValueError, with no value in its message, for a faulty one."""
    fields = {key.strip().lower(): value for key, value in values.table(entry, "it").items()}
    if fields.get("disabled") is True or fields.get("enabled") is False:
        return None
    kind = re.sub(r"[-_ ]", "", values.text(fields.get("type") or "", "its type").lower())
    if kind not in ("", "stdio", *_REMOTE_TYPES):
        raise ValueError("its type should be stdio, http or sse")
    if kind in _REMOTE_TYPES or (not kind and "command" not in fields and "url" in fields):
        return RemoteServer(
            safe_name(name),
            values.text(fields.get("url"), "its url").strip(),
            _texts_by_name(fields.get("headers"), "headers", r"[\w!#$%&'*+.^`|~-]+"),
            "sse" if kind == "sse" else "http",
            values.texts(fields.get("readonlytools") or [], "readOnlyTools"),
        )
    command, arguments = fields.get("command"), fields.get("args") or []
    if isinstance(command, str):  # With no `args`, people put the whole command line here.
        command = [command.strip()] if arguments else shlex.split(command)
    if not (command and isinstance(command, list) and command[0]):
        raise ValueError('it needs a "command" or a "url"')
    words = [*map(_as_text, arguments)] if isinstance(arguments, list) else arguments
    return StdioServer(
        safe_name(name),
        [*values.texts(command, "its command"), *values.texts(words, "args")],
        _texts_by_name(fields.get("env"), "env", r"[A-Za-z_]\w*"),
        values.text(fields.get("cwd") or WORKSPACE, "cwd"),
    )


def entry_of(server: Server) -> dict[str, object]:
    """Return the entry from which `parse_entry` makes this server."""
    entry: dict[str, object]
    if isinstance(server, RemoteServer):
        entry = {"type": server.transport, "url": server.url, "headers": dict(server.headers)}
        entry["readOnlyTools"] = list(server.read_only)
    else:
        program, *arguments = server.command
        entry = {"command": program if arguments else shlex.quote(program), "args": arguments, "env": dict(server.env)}
        entry["cwd"] = "" if server.cwd == WORKSPACE else server.cwd
    return {key: value for key, value in entry.items() if value}


def _texts_by_name(table: object, what: str, name_pattern: str) -> dict[str, str]:
    found = values.table(table, what)
    if not all(re.fullmatch(name_pattern, name, re.ASCII) for name in found):
        raise ValueError(f"a name in {what} has a character that is not allowed there")
    return {name: values.text(_as_text(value), f"each value in {what}") for name, value in found.items()}


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value
