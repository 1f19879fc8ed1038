"""One connection to one server. The library is async, so each connection has a thread with an event loop."""

import asyncio
import logging
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, cast

import httpx2
from mcp import Client
from mcp.client import Transport
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import Implementation
from pydantic import ValidationError

from astra import __version__
from astra.mcp import transports
from astra.mcp.config import RemoteServer
from astra.mcp.failures import CallRefusedError, ServerError, SessionExpiredError
from astra.mcp.link import Link, Listing
from astra.mcp.tools import MAX_TOOLS
from astra.mcp.variables import origin
from astra.sandbox.exec.piped_program import Pipe

_START_SECONDS, _MAX_PAGES = 180, 100

_log = logging.getLogger(__name__)
# With no handler, the library's warnings would put a server's raw text on the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


def serve(link: Link, peer: Pipe | RemoteServer) -> None:
    """Connect, list the tools, and make the link's calls until it is closed or the server fails."""
    asyncio.run(_Connection(link, peer).run())


class _Connection:
    def __init__(self, link: Link, peer: Pipe | RemoteServer) -> None:
        self._link, self._peer = link, peer

    async def run(self) -> None:
        self._loop, link = asyncio.get_running_loop(), self._link
        self._loop.set_exception_handler(lambda _, about: _log.debug("A task failed: %s", about.get("exception")))
        serving = asyncio.create_task(self._serve())

        def stop(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(serving.cancel)

        link.ended.add_done_callback(stop)
        try:
            await serving
        except asyncio.CancelledError:
            pass
        except Exception as error:
            _log.debug("The connection failed.", exc_info=True)
            link.end(self._explain(error))

    async def _serve(self) -> None:
        link, peer = self._link, self._peer
        if isinstance(peer, RemoteServer):
            transport = transports.over_http(peer, link.end)
        else:
            transport = transports.over_pipe(peer, link.end, lambda: link.end("Its program has ended."))
        # To check a result would run the server's own patterns and references on the host.
        info = Implementation(name="astra", version=__version__)
        client = Client(cast(Transport, transport), client_info=info, cache=None, validate_tool_results=False)
        too_slow = self._loop.call_later(_START_SECONDS, link.end, f"It did not start within {_START_SECONDS} seconds.")
        async with client:
            listing = Listing(await _list_tools(client), client.protocol_version)
            too_slow.cancel()
            link.open(listing, lambda name, arguments: self._submit(client, name, arguments))
            await asyncio.Event().wait()

    def _submit(self, client: Client, name: str, arguments: dict[str, Any]) -> Future[dict[str, Any]]:
        call = self._call(client, name, arguments)
        try:
            return asyncio.run_coroutine_threadsafe(call, self._loop)
        except RuntimeError:
            call.close()
            raise ServerError("The connection has ended.") from None

    async def _call(self, client: Client, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return (await client.call_tool(name, arguments)).model_dump(mode="json", by_alias=True, exclude_none=True)
        except SessionNotFoundError:
            raise SessionExpiredError("It has forgotten the session.") from None
        except Exception as error:
            raise (ServerError if isinstance(error, ConnectionClosedError) else CallRefusedError)(
                self._explain(error)
            ) from None

    def _explain(self, error: BaseException) -> str:
        """Word a failure. An error of the HTTP library may quote the address or a header, so only its type is told."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ServerError):
            return str(error)
        if isinstance(error, ConnectionClosedError):
            return "It closed the connection."
        if isinstance(error, MCPError):
            return f"It gave the error {error.code}: {error.message}"
        if isinstance(error, ValidationError):
            return "Its answer does not follow the protocol."
        if isinstance(error, httpx2.HTTPError) and isinstance(self._peer, RemoteServer):
            cause = type(error).__name__
            return f"{origin(self._peer)} did not answer ({cause}). Check the address, and that the server is running."
        return f"The exchange failed with {type(error).__name__}. --debug logs where."


async def _list_tools(client: Client) -> list[dict[str, Any]]:
    tools: list[dict[str, Any]] = []
    cursors: list[str | None] = [None]
    while client.server_capabilities.tools is not None and len(tools) < MAX_TOOLS and len(cursors) <= _MAX_PAGES:
        page = await client.list_tools(cursor=cursors[-1])
        wanted = {"name", "description", "input_schema"}
        tools += [tool.model_dump(mode="json", by_alias=True, include=wanted) for tool in page.tools[:MAX_TOOLS]]
        if sum(len(str(tool)) for tool in tools) > transports.MAX_BYTES:
            raise ServerError("Its list of tools is too large.")
        if not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    return tools[:MAX_TOOLS]
