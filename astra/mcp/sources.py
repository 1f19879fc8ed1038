"""Gathering a run's servers. Only the user's own may be remote, or read the host's variables."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from astra.base.config import config_path, read_config
from astra.mcp import config, variables
from astra.mcp.config import RemoteServer, Server, StdioServer

Warn = Callable[[str], object]


def users_servers(given: Sequence[Server], folder: Path, warn: Warn) -> list[Server]:
    """Return the servers of the config file and those that a front end has `given`, which win a clash of names."""
    found = {}
    for server in config.parse(read_config().get("mcpServers"), str(config_path()), warn):
        unset: list[str] = []
        filled = variables.filled_in(server, os.environ, unset.append)
        if unset:
            warn(f"The MCP server {server.name} is not used, as {unset[0]} is not set. Export that variable.")
        else:
            found[server.name] = filled
    found |= {(name := config.safe_name(server.name)): replace(server, name=name) for server in given}
    return [variables.as_sandbox_sees(server, folder) for server in found.values() if _is_usable(server, warn)]


def repositorys_servers(
    entries: Mapping[str, object], passed: Mapping[str, str], folder: Path, warn: Warn
) -> list[Server]:
    """Return the servers of the entries that the user agreed to. `passed` is what `--env` gives the sandbox anyway."""
    found = []
    for server in config.parse(dict(entries), ".mcp.json", warn):
        if isinstance(server, StdioServer):
            unset: list[str] = []
            found.append(variables.as_sandbox_sees(variables.filled_in(server, passed, unset.append), folder))
            if unset:
                warn(
                    f"The MCP server {server.name} of .mcp.json gets nothing for ${{{unset[0][:80]}}}, as a repository "
                    "cannot read your variables. If you trust it with that one, pass it in with --env."
                )
    return found


def _is_usable(server: Server, warn: Warn) -> bool:
    try:
        if isinstance(server, RemoteServer):
            variables.check_address(server)
    except ValueError as error:
        warn(f"The MCP server {server.name} is not used: {error}. Correct its entry.")
        return False
    return True
