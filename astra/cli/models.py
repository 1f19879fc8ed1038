"""`astra models`. `astra --help` loads this file, so the rest of astra is imported only when it runs."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from astra.base.text import visible
from astra.cli.common import say, show
from astra.errors import AstraError, UsageError

if TYPE_CHECKING:
    from astra.models.catalog import ListedModel


def models(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[PROVIDER]", help="Only this provider, or this gateway's address.", show_default=False),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the models that your keys can reach. Each has its price and context window."""
    from astra.base.threads import background
    from astra.models import accounts, catalog
    from astra.models.endpoint import Endpoint, NoKeyError
    from astra.models.prices import read_prices
    from astra.models.providers import JEV

    prices = read_prices()
    services = [accounts.find(name)] if name else [found for found in accounts.in_use() if found.provider is not JEV]
    if not services:
        raise UsageError("No keys yet. Run `astra auth login`, or name a local server: `astra models ollama`.")
    services = [service for service in services if service.provider.lists_models] or services

    def ask(service: Endpoint) -> "list[ListedModel]":
        if (service := accounts.with_key(service)).lacks_key:
            raise NoKeyError(service)
        return catalog.list_models(service, prices)

    listings: list[ListedModel] = []
    exit_code = 0
    for answer in [background(ask, service) for service in services]:
        try:
            listings += answer.result()
        except AstraError as error:  # One service that is down must not hide the others.
            say(str(error))
            exit_code = error.exit_code
    if as_json:
        show(json.dumps([asdict(listing) for listing in listings], indent=2))
    elif listings:
        show(_table(listings))
    raise typer.Exit(exit_code)


def _table(listings: "list[ListedModel]") -> str:
    rows = [("Model", "$/M in", "$/M out", "Window", "")]
    for listing in listings:
        rates = ["?" if rate is None else f"{rate:.2f}" for rate in (listing.input_price, listing.output_price)]
        window = f"{listing.context_window:,}" if listing.context_window else "?"
        rows.append((" ".join(visible(listing.name).split()), rates[0], rates[1], window, listing.base_url or ""))
    width = min(60, max(len(row[0]) for row in rows))
    return "\n".join("{:{width}}  {:>7}  {:>7}  {:>10}  {}".format(*row, width=width).rstrip() for row in rows)
