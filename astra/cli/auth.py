"""`astra auth`. `astra --help` loads this file, so the rest of astra is imported only when a command runs."""

import json
import sys
from dataclasses import replace
from typing import Annotated

import typer

from astra.cli.common import Yes, say, show
from astra.errors import AstraError, UsageError

app = typer.Typer(help="Store, check and remove API keys.", no_args_is_help=True)

Name = Annotated[
    str | None,
    typer.Argument(metavar="[PROVIDER]", help="A provider's name, a gateway's address, or jev.", show_default=False),
]


@app.command()
def login(
    name: Name = None,
    key_stdin: Annotated[bool, typer.Option("--key-stdin", help="Read the key from standard input.")] = False,
) -> None:
    """Check a key and store it: in the keychain, or else in the config file."""
    from astra.base.config import read_config, update_config
    from astra.cli import first_run
    from astra.models import accounts, keys
    from astra.models.providers import JEV

    if sys.stdin is None or (key_stdin and not name) or not (key_stdin or sys.stdin.isatty()):
        raise UsageError("Without a terminal, pipe the key into `astra auth login PROVIDER --key-stdin`.")
    service = accounts.find(name) if name else first_run.ask_for_service()
    if key_stdin:
        service = replace(service, key=keys.clean(sys.stdin.buffer.read(10_000).decode(errors="replace")))
        if not service.key:
            raise UsageError("There is no key on standard input.")
        first_run.check_key(service)
    else:
        service = first_run.ask_for_key(service)
    if service.key:
        first_run.store_key(service)
    if service.provider is JEV or read_config().get("model"):
        return
    if not key_stdin:
        first_run.make_default(first_run.ask_for_model(service, None))
    elif service.gateway:
        update_config(base_url=service.gateway)


@app.command()
def logout(name: Name = None, yes: Yes = False) -> None:
    """Remove a stored key, or all of them."""
    from astra.models import accounts, keys

    services = [accounts.find(name)] if name else accounts.in_use()
    stored = [service for service in services if keys.location(service.base_url)]
    titles = ", ".join(dict.fromkeys(service.title for service in stored))
    if stored and not yes:
        if not (sys.stdin and sys.stdin.isatty()):
            raise UsageError(f"Pass --yes to remove the stored key for {titles}.")
        typer.confirm(f"Remove the stored key for {titles}?", abort=True, err=True)
    for service in stored:
        keys.forget(service.base_url)
    show(f"Removed the key for {titles}." if stored else "There is no stored key to remove.")
    for variable in dict.fromkeys(filter(None, map(accounts.key_source, services))):
        say(f"{variable} is still set.")


@app.command()
def status(
    name: Name = None,
    check: Annotated[bool, typer.Option("--check", help="Ask each service whether it takes its key.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """Show which services have a key, and where it comes from."""
    from astra.models import accounts, catalog

    rows, exit_code = [], 0
    for service in [accounts.find(name)] if name else accounts.in_use():
        source = accounts.key_source(service)
        row = {"provider": service.provider.name, "base_url": service.base_url, "key_source": source}
        if check:
            try:
                row["check"] = "accepted" if catalog.check_key(accounts.with_key(service)) else "cannot tell"
            except AstraError as error:
                row["check"], exit_code = str(error), error.exit_code
        rows.append(row)
        if not as_json:
            where = f"key from {source}" if source else "no key"
            show(f"{service.title}: {where}" + (f"; {row['check']}" if check else ""))
    if as_json:
        show(json.dumps(rows, indent=2))
    elif not rows:
        show("No keys yet. Run `astra auth login`.")
    raise typer.Exit(exit_code)
