"""The first run's questions about provider, key and model. `astra auth login` asks the same ones."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import replace

import typer

from astra.base.config import update_config
from astra.cli.common import say
from astra.errors import BadKeyError, ModelError, UsageError
from astra.models import accounts, catalog, keys
from astra.models.endpoint import Endpoint, NoKeyError, NoModelError
from astra.models.providers import PROVIDERS

_MODELS_SHOWN = 20


def ask_for_missing(error: NoModelError | NoKeyError, model: str | None = None, api_key: str | None = None) -> Endpoint:
    """Ask on the terminal for what `resolve` found missing. `model` and `api_key` are what it was given."""
    with redirect_stdout(sys.stderr):  # Typer would otherwise print each prompt's last character on standard output.
        return _complete(error, model, api_key)


def _complete(error: NoModelError | NoKeyError, model: str | None, api_key: str | None) -> Endpoint:
    if isinstance(error, NoKeyError):
        service = error.endpoint
    elif error.service:
        service = error.service
    else:
        say("astra needs a model.")
        service = ask_for_service()
        service = replace(service, key=keys.clean(api_key)) if api_key else accounts.with_key(service)
    if service.lacks_key:
        service = ask_for_key(service)
        if typer.confirm("Save this key?", default=True, err=True):
            store_key(service)
    if not service.model:
        service = ask_for_model(service, model if model and "/" not in model else None)
        if typer.confirm("Use it by default?", default=True, err=True):
            make_default(service)
    return service


def ask_for_service() -> Endpoint:
    menu = {str(number): provider for number, provider in enumerate(PROVIDERS.values(), 1)}
    for number, provider in menu.items():
        say(f"  {number}  {provider.title}{' (local)' if provider.local else ''}")
    while True:
        answer = typer.prompt("Provider, or the address of an OpenAI-compatible gateway", err=True).strip()
        try:
            service = accounts.find(menu[answer].name if answer in menu else answer)
        except UsageError as error:
            say(str(error))
            continue
        if service.gateway or service.provider.name in PROVIDERS:
            return service
        say("Jev writes no code. Add its key later, with `astra auth login jev`.")


def ask_for_key(service: Endpoint) -> Endpoint:
    optional = not replace(service, key=None).lacks_key
    question = f"API key for {service.title}{' (Enter for none)' if optional else ''}"
    while True:
        typed = typer.prompt(question, default="" if optional else None, show_default=False, hide_input=True, err=True)
        try:
            service = replace(service, key=keys.clean(typed) or None)
            if not service.lacks_key:
                check_key(service)
                return service
        except BadKeyError:
            say(f"{service.title} refused that key. Try again, or press Ctrl-C.")
        except UsageError as error:
            say(str(error))


def ask_for_model(service: Endpoint, wanted: str | None) -> Endpoint:
    try:
        served = sorted(catalog.served_models(service))
    except ModelError as error:
        served = []
        say(f"Its models cannot be listed. {error}")
    default = wanted or service.provider.default_model
    if served and default not in served:
        default = served[0] if len(served) == 1 else ""
    if len(served) > 1:
        more = f", and {len(served) - _MODELS_SHOWN} more (see `astra models`)" if served[_MODELS_SHOWN:] else ""
        say(f"Models: {', '.join(served[:_MODELS_SHOWN])}{more}")
    while True:
        model = typer.prompt("Model", default=default if default.isprintable() and default else None, err=True).strip()
        model = model if model in served else model.removeprefix(f"{service.provider.name}/")
        if model in served or (model and (not served or typer.confirm("It is not listed. Use it anyway?", err=True))):
            return replace(service, model=model)


def check_key(service: Endpoint) -> None:
    if not catalog.check_key(service):
        say(f"{service.title} has no free way to check a key, so the first call will tell.")


def store_key(service: Endpoint) -> None:
    keys.store(service.base_url, service.key or "")
    say(f"Saved the key for {service.title} in {keys.location(service.base_url)}.")
    if os.environ.get(service.provider.key_variable):
        say(f"{service.provider.key_variable} is set, and comes first.")


def make_default(endpoint: Endpoint) -> None:
    update_config(model=endpoint.name, base_url=endpoint.gateway)
    say(f"The default model is now {endpoint.name}.")
