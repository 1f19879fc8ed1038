"""`astra mcp`. `astra --help` loads this file, so the rest of astra is imported only when a command runs."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from astra.cli.common import AsJson, say, show
from astra.errors import UsageError

if TYPE_CHECKING:
    from astra.mcp.config import Server

app = typer.Typer(help="Add, list and remove your MCP servers.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The server's name.", show_default=False)]


def _repeatable(names: str, value: str, text: str) -> Any:
    return typer.Option(*names.split(), metavar=value, help=f"{text} Repeatable.", show_default=False)


@app.command()
def add(
    name: Name,
    words: Annotated[
        list[str],
        typer.Argument(metavar="URL | -- COMMAND...", help="An address, or a command to run in the sandbox."),
    ],
    env: Annotated[list[str] | None, _repeatable("-e --env", "NAME[=VALUE]", "A variable for a command.")] = None,
    header: Annotated[
        list[str] | None, _repeatable("-H --header", "'NAME: VALUE'", "A header for an address. ${NAME} is a variable.")
    ] = None,
    read_only: Annotated[
        list[str] | None, _repeatable("--read-only", "TOOL", "A remote tool that changes nothing. * is a wildcard.")
    ] = None,
    transport: Annotated[
        str, typer.Option(metavar="stdio|http|sse", help="Only sse has to be given.", show_default=False)
    ] = "",
) -> None:
    """Add a server for all your sessions, or replace the one of that name."""
    from astra.base.config import config_path, update_config
    from astra.mcp import config, variables

    if name != config.safe_name(name):
        raise UsageError(f"A name has up to 30 letters, digits, dashes and underscores. Try {config.safe_name(name)}.")
    entry: dict[str, object]
    if re.match(r"\w+://", words[0]) or transport.lower() not in ("", "stdio"):
        if env or words[1:]:
            raise UsageError("An address takes no --env and no further words. Give credentials with --header.")
        entry = {"url": words[0], "headers": dict(map(_header, header or ())), "readOnlyTools": read_only}
    elif header or read_only:
        raise UsageError("--header and --read-only go with an address, such as https://HOST/mcp, and not a command.")
    else:
        entry = {"command": words[0], "args": words[1:], "env": dict(map(_variable, env or ()))}
    try:
        server = config.parse_entry(name, entry | {"type": transport})
        if isinstance(server, config.RemoteServer) and "${" not in server.url:
            variables.check_address(server)
    except ValueError as error:
        raise UsageError(f"Nothing was added: {error}.") from None
    assert server
    table = _users_table()
    if name not in table and len(table) >= config.MAX_SERVERS:
        raise UsageError(f"There can be only {config.MAX_SERVERS} servers. Remove one with `astra mcp remove`.")
    update_config(mcpServers=table | {name: config.entry_of(server)})
    show(f"{'Replaced' if name in table else 'Added'} {name} in {config_path()}.")
    for advice in _advice(server):
        say(advice)


@app.command("list")
def list_servers(as_json: AsJson = False) -> None:
    """List your servers, and those of this folder's .mcp.json. None is started, and no credential is shown."""
    from astra.base.config import config_path
    from astra.base.untrusted import paths
    from astra.mcp import config
    from astra.project.containers import values

    rows = [_row(server, "user") for server in config.parse(_users_table(), str(config_path()), say)]
    if (data := paths.read(Path.cwd(), ".mcp.json", values.MAX_FILE + 1)) is not None:
        try:
            table = config.entries_of_file(".mcp.json", values.decode(".mcp.json", data))
            rows += [_row(server, "repository") for server in config.parse(table, ".mcp.json", say)]
        except UsageError as error:
            say(str(error))
    if as_json:
        show(json.dumps(rows, indent=2))
        return
    for row in rows:
        remarks = ["in the sandbox"] if row["transport"] == "stdio" else ["remote"]
        if row["source"] == "repository":
            remarks.append("of .mcp.json, " + ("needs consent" if row["transport"] == "stdio" else "ignored"))
        show(f"{row['name']}: {row['target']} ({'; '.join(remarks)})")
    if not rows:
        show("No servers yet. Add one with `astra mcp add NAME -- COMMAND` or `astra mcp add NAME URL`.")


@app.command()
def remove(name: Name) -> None:
    """Remove one of your servers."""
    from astra.base.config import update_config
    from astra.mcp.config import safe_name

    table = _users_table()
    kept = {key: entry for key, entry in table.items() if name not in (key, safe_name(key))}
    if len(kept) == len(table):
        raise UsageError(f"You have no server named {name}. `astra mcp list` shows yours.")
    update_config(mcpServers=kept or None)
    show(f"Removed {name}.")


def _users_table() -> dict[str, object]:
    from astra.base.config import config_path, read_config

    table = read_config().get("mcpServers") or {}
    if not isinstance(table, dict):
        raise UsageError(f'"mcpServers" in {config_path()} should map names to entries. Correct or remove it.')
    return table


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (colon and value.strip()):
        raise UsageError("--header takes 'NAME: VALUE', such as 'Authorization: Bearer ${TOKEN}'.")
    return name.strip(), value.strip()


def _variable(text: str) -> tuple[str, str]:
    """A bare name stands for the host's variable, which is read at each start and never stored."""
    name, equals, value = text.partition("=")
    return name, value if equals else f"${{{name}}}"


def _advice(server: "Server") -> list[str]:
    from astra.mcp.config import RemoteServer

    if isinstance(server, RemoteServer):
        is_exposed = server.headers and re.match(r"http://(?!localhost\b|127\.|\[::1\])", server.url, re.IGNORECASE)
        return ["Its headers will cross the network unencrypted. Use https if it has that."] if is_exposed else []
    advice = ["It runs in the sandbox, so it needs its program there, and --allow-host for each host that it uses."]
    return advice + (["The agent can read its variables there."] if server.env else [])


def _row(server: "Server", source: str) -> dict[str, str]:
    from astra.base.redaction import Redactor
    from astra.mcp.config import RemoteServer
    from astra.mcp.variables import origin, secrets_of

    if isinstance(server, RemoteServer):
        transport, target = str(server.transport), origin(server)
    else:
        transport, target = "stdio", " ".join(shlex.join(server.command).split())
        for secret in sorted(secrets_of(server), key=len, reverse=True):
            target = Redactor({"credential": secret})(target)
    return {"name": server.name, "source": source, "transport": transport, "target": target}
