"""What a connection's thread and the other threads share. It lets them wait while the library is still loading."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from astra.base.threads import wait_until_done
from astra.cancel import Cancel
from astra.mcp.failures import ServerError

Submit = Callable[[str, dict[str, Any]], Future[dict[str, Any]]]
"""Begins a call of a tool. To cancel the future tells the server so."""


@dataclass(frozen=True)
class Listing:
    tools: list[dict[str, Any]]
    revision: str


class Link:
    """One life of a connection: it starts, may open, and ends."""

    def __init__(self) -> None:
        self.started: Future[Listing | None] = Future()
        """It resolves to None if the connection ends before it opens."""
        self.ended: Future[str] = Future()
        """It resolves to the reason."""
        self._submit: Submit | None = None
        self._call: Future[dict[str, Any]] = Future()

    def open(self, listing: Listing, submit: Submit) -> None:
        self._submit = submit
        with suppress(InvalidStateError):
            self.started.set_result(listing)

    def end(self, reason: str) -> None:
        """End the connection. The first reason stands."""
        with suppress(InvalidStateError):
            self.ended.set_result(reason)
        with suppress(InvalidStateError):
            self.started.set_result(None)
        self._call.cancel()

    def call(self, name: str, arguments: dict[str, Any], cancel: Cancel, timeout: float | None) -> dict[str, Any]:
        """Raise TimeoutError if the time is up or `cancel` is requested, and ServerError if the server fails."""
        if self.ended.done() or not self._submit:
            raise ServerError(self.ended.result())
        self._call = call = self._submit(name, arguments)
        if not self.ended.done():
            wait_until_done(call, cancel, timeout)
        if not call.cancel() and not (call.exception() and self.ended.done()):
            return call.result()
        raise ServerError(self.ended.result()) if self.ended.done() else TimeoutError
