"""/publish, which lets the user open a server that runs in the sandbox."""

from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report
from astra.settings import parse_ports


def publish(chat: ChatContext, argument: str = "") -> None:
    match argument.lower().split():
        case []:
            _list(chat)
        case ["close"] | ["close", "all"]:
            _close(chat, {parse_ports(entry)[0] for entry in chat.active.settings.publish})
        case ["close", *entries]:
            _close(chat, {_parse(entry)[0] for entry in entries})
        case entries:
            for port, named in [*map(_parse, entries)]:
                _open(chat, port, named)


def _open(chat: ChatContext, port: int, named: int | None) -> None:
    """Without a run, as during an undo, the port is published when the sandbox next starts."""
    active = chat.active
    if (run := active.run) and not named and (url := run.workbench.network.published.get(port)):
        return chat.emit(Notice(f"Port {port} of the sandbox is already at {url}"))
    if run:
        run.workbench.network.publisher.publish(port, named)
    else:
        chat.emit(Notice(f"Port {port} will be published when the sandbox starts."))
    active.change(publish=[*_without(chat, {port}), f"{named}:{port}" if named else str(port)])
    return _tell_model(chat)


def _close(chat: ChatContext, ports: set[int]) -> None:
    active = chat.active
    if not ports or ports - {parse_ports(entry)[0] for entry in active.settings.publish}:
        raise UsageError("No such port of the sandbox is published. /publish lists those that are.")
    active.change(publish=_without(chat, ports))
    for port in sorted(ports):
        if run := active.run:
            run.workbench.network.publisher.withdraw(port)
        chat.emit(Notice(f"Port {port} is no longer published."))
    _tell_model(chat)


def _list(chat: ChatContext) -> None:
    run = chat.active.run
    published, listening = (run.workbench.network.published, run.ports.listening) if run else ({}, [])
    rows = [
        (str(port), published.get(port) or f"listening, not published: /publish {port}")
        for port in sorted({*published, *listening})
    ]
    if published:
        rows.append(("", "/publish close PORT closes one."))
    chat.emit(Report("The sandbox's ports", rows) if rows else Notice("No port is published. /publish PORT opens one."))


def _parse(entry: str) -> tuple[int, int | None]:
    try:
        return parse_ports(entry)
    except ValueError as error:
        raise UsageError(f"{entry[:40]} is not valid: {error}.") from None


def _without(chat: ChatContext, ports: set[int]) -> list[str]:
    return [entry for entry in chat.active.settings.publish if parse_ports(entry)[0] not in ports]


def _tell_model(chat: ChatContext) -> None:
    """A task that is under way hears of the change after its next action."""
    from astra.agent.briefing import addresses

    if run := chat.active.run:
        run.workbench.tell(addresses(run.workbench, is_chat=True))
