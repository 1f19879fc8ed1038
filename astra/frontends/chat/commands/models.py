"""/models, /auto, /jev and /logout."""

import os
from dataclasses import asdict, replace

from astra.agent.approval.questions import Card, Menu
from astra.base.config import update_config
from astra.base.threads import background, wait_for
from astra.errors import AstraError, UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report
from astra.models import accounts, keys
from astra.models.endpoint import Endpoint, endpoint_named, has_key
from astra.models.providers import JEV
from astra.models.routing.jev import Switches

_SWITCHES = {
    "routing": "tells talk, questions, plans and work apart",
    "safety": "puts a risk label on approval cards",
    "recovery": "says what to do after a failed check",
    "autonomy": "lets a discovered check of low risk run unasked",
}


def choose(chat: ChatContext, name: str = "") -> None:
    active = chat.active
    if endpoint := endpoint_named(active.endpoint, name) if name else _pick_from_menu(chat):
        remark = " Auto is off." if active.settings.auto else ""
        active.change(auto=False)
        active.reconnect(endpoint)
        chat.emit(Notice(f"The model is now {endpoint.name}, at {endpoint.title}.{remark}"))


def auto(chat: ChatContext) -> None:
    active = chat.active
    if not (active.settings.auto or has_key(JEV)):
        raise UsageError("Auto asks Jev, which has no key yet. Give it one with /jev.")
    active.change(auto=not active.settings.auto)
    active.reconnect()
    on = "Auto is on. It can send your code to any provider that has a key."
    chat.emit(Notice(on if active.settings.auto else f"Auto is off. The model is {active.endpoint.name}."))


def jev(chat: ChatContext) -> None:
    position: int | None = 0
    while position is not None:
        switches, source = asdict(Switches.from_config()), accounts.key_source(accounts.find(JEV.name))
        rows = [("key", f"from {source}" if source else "none yet")]
        rows += [(name, f"{'on ' if on else 'off'}  {_SWITCHES[name]}") for name, on in switches.items()]
        position = chat.user.choose(Menu("Jev: choose what to change", rows, position), chat.cancel)
        if position == 0:
            chat.ask_for_key(accounts.find(JEV.name))
        elif position:
            name = rows[position][0]
            update_config(jev=switches | {name: not switches[name]})
        chat.active.reconnect()
    on = [name for name, is_on in switches.items() if is_on]
    chat.emit(Notice(f"Jev is on for {', '.join(on)}{'' if source else ', but has no key'}." if on else "Jev is off."))


def logout(chat: ChatContext) -> None:
    endpoint = chat.active.endpoint
    if not (place := keys.location(endpoint.base_url)):
        variable = endpoint.provider.key_variable
        hint = f" Its key comes from {variable}." if os.environ.get(variable) else ""
        raise UsageError(f"No key is stored for {endpoint.title}.{hint}")
    if chat.user.ask(Card(f"Remove the key for {endpoint.title}?", notes=[f"It is in {place}."]), chat.cancel).yes:
        keys.forget(endpoint.base_url)
        chat.active.reconnect(accounts.with_key(endpoint))
        still = f" {variable} is still set." if (variable := accounts.key_source(endpoint) or "") else ""
        chat.emit(Report(f"Removed the key for {endpoint.title}.{still}", tone="good"))


def _pick_from_menu(chat: ChatContext) -> Endpoint | None:
    from astra.models import catalog
    from astra.models.prices import read_prices

    current, prices = chat.active.endpoint, read_prices()
    others = (found for found in accounts.in_use() if found.provider is not JEV and found.base_url != current.base_url)
    # Other gateways get only their stored key. The one in the environment may belong to the gateway in use.
    unlocked = (replace(o, key=keys.load(o.base_url)) if o.gateway else accounts.with_key(o) for o in others)
    services = [found for found in (current, *unlocked) if not found.lacks_key]
    chat.emit(Notice("Listing the models", "progress"))
    endpoints, rows = [], []
    for place, answer in [(place, background(catalog.list_models, place, prices)) for place in services]:
        try:
            listings = wait_for(answer, chat.cancel)
        except AstraError as error:  # One service that is down must not hide the others.
            chat.cancel.check()
            chat.emit(Notice(str(error), "warning"))
            continue
        for listing in listings:
            endpoints.append(replace(place, model=listing.name.removeprefix(replace(place, model="").name)))
            known = listing.input_price is not None and listing.output_price is not None
            price = f"${listing.input_price:g} in, ${listing.output_price:g} out" if known else ""
            window = f"{listing.context_window:,} tokens" if listing.context_window else ""
            rows.append((listing.name, " · ".join(filter(None, [price, window, listing.base_url]))))
    if not rows:
        raise UsageError("No model is listed. Name one: /models NAME")
    menu = Menu("Choose a model", rows, endpoints.index(current) if current in endpoints else 0)
    position = chat.user.choose(menu, chat.cancel)
    return None if position is None else endpoints[position]
