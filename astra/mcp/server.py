"""One server over a whole run. It is started again whenever it is needed and not running."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol

from astra.base.threads import Scope, wait_until_done
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.mcp import failures, tools
from astra.mcp.config import RemoteServer, Server, StdioServer
from astra.mcp.failures import CallRefusedError, ServerError, SessionExpiredError
from astra.mcp.link import Link, Listing
from astra.mcp.schemas import plain_text
from astra.mcp.tools import Tool
from astra.sandbox.exec.piped_program import MissingProgramError, Pipe
from astra.sandbox.network.request_log import Blocked


class Container(Protocol):
    """What a server needs of the session's container. Only the owner's thread has one."""

    def spawn(self, command: Sequence[str], env: Mapping[str, str], folder: str) -> Pipe: ...

    def save_output(self, data: bytes) -> str | None: ...


class LiveServer:
    """`on_failed_start` is given the reason, on any thread. `blocked` lists the hosts that the sandbox was refused."""

    def __init__(
        self,
        config: Server,
        threads: Scope,
        redact: Callable[[str], str],
        blocked: Callable[[], list[Blocked]],
        on_failed_start: Callable[[str], object],
    ) -> None:
        self.config, self.name = config, config.name
        self.tools: list[Tool] = []
        """They are kept while the server is down, since a call starts it again."""
        self.revision = self.failure = ""
        self.started: Future[None] = Future()
        """It is done once the latest start has given the tools or the failure."""
        self._threads, self._redact, self._blocked, self._on_failed_start = threads, redact, blocked, on_failed_start
        self._link: Link | None = None
        self._pipe: Pipe | None = None

    @property
    def was_started(self) -> bool:
        return self._link is not None

    @property
    def is_up(self) -> bool:
        """Whether it is running or starting."""
        return bool(self._link and not self._link.ended.done() and not (self._pipe and self._pipe.is_closed))

    def start(self, container: Container | None) -> None:
        """Begin to connect, and return. A remote server needs no container."""
        self.stop()
        self.started = started = Future() if self._link else self.started
        self._link, self._pipe, self.failure = (link := Link()), None, ""
        link.started.add_done_callback(lambda done: self._on_started(link, done.result(), started))
        if isinstance(config := self.config, RemoteServer):
            self._threads.start(_connect, link, config)
            return
        assert container
        try:
            self._pipe = container.spawn(config.command, config.env, config.cwd)
        except MissingProgramError:
            link.end(failures.missing_program(config.command[0]))
        except SandboxError as error:
            link.end(str(error))
        else:
            self._threads.start(_connect, link, self._pipe)

    def ensure_up(self, container: Container, cancel: Cancel, deadline: float | None) -> None:
        """Start the server if need be, and wait for it. Raise ServerError if it fails or is not there in time."""
        if not self.is_up:
            self.start(container)
        if not wait_until_done(self.started, cancel, _left(deadline)):
            raise ServerError("It is still starting. Try again later.")
        if self.failure:
            raise ServerError(self.failure)

    def call(
        self, tool: Tool, arguments: dict[str, Any], container: Container, cancel: Cancel, deadline: float | None
    ) -> dict[str, Any]:
        """Raise ServerError, or TimeoutError if the call is cut off. A program is then killed, as an action is."""
        with suppress(SessionExpiredError):
            return self._call_once(tool, arguments, container, cancel, deadline)
        return self._call_once(tool, arguments, container, cancel, deadline)

    def stop(self) -> None:
        """Disconnect, and kill the program with all that it started. Call this on the owner's thread."""
        self.disconnect()
        if self._pipe:
            self._pipe.kill()

    def disconnect(self) -> None:
        if self._link:
            self._link.end("")

    def _call_once(
        self, tool: Tool, arguments: dict[str, Any], container: Container, cancel: Cancel, deadline: float | None
    ) -> dict[str, Any]:
        self.ensure_up(container, cancel, deadline)
        assert self._link
        try:
            return self._link.call(tool.own_name, arguments, cancel, _left(deadline))
        except CallRefusedError:
            raise
        except TimeoutError:
            if self._pipe:
                self.stop()
            raise
        except ServerError as error:
            self.stop()
            raise type(error)(self._explained(str(error))) from None

    def _on_started(self, link: Link, listing: Listing | None, started: Future[None]) -> None:
        try:
            if listing:
                self.tools, self.revision = tools.named(self.name, listing.tools, self._redact), listing.revision
            elif reason := link.ended.result():
                self.failure = self._explained(reason)
                self._on_failed_start(f"The MCP server {self.name} did not start. {self.failure}")
        finally:
            started.set_result(None)

    def _explained(self, reason: str) -> str:
        reason = plain_text(self._redact(reason), 1000)
        if self._pipe and isinstance(self.config, StdioServer):
            errors = self._redact(self._pipe.last_errors)
            reason += failures.last_words_and_cure(self.config.command[0], errors, self._blocked())
        return reason


def _connect(link: Link, peer: Pipe | RemoteServer) -> None:
    try:
        from astra.mcp import connection

        connection.serve(link, peer)
    finally:
        link.end("The connection has ended.")


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)
