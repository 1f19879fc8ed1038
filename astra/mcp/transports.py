"""Carrying messages to a program in the sandbox, or to an address. Neither may send without end."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from queue import SimpleQueue
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from astra.base.text import size
from astra.base.threads import Scope
from astra.mcp.config import RemoteServer
from astra.mcp.failures import ServerError
from astra.sandbox.exec.piped_program import Pipe

MAX_BYTES, MAX_LINES = 32 << 20, 20_000
"""A server may send this much in answer to one message."""
_FLOOD = f"It sent more than {size(MAX_BYTES)} or {MAX_LINES:,} lines at once, and was stopped."

Fail = Callable[[str], object]
"""Notes why the connection fails, which the library's own errors do not pass on."""
Streams = tuple[object, object]


class _Lines:
    """A program's output, line by line. It ends early if the program floods."""

    def __init__(self, pipe: Pipe, fail: Fail) -> None:
        self._pipe, self._fail = pipe, fail
        self.renew_allowance()

    def renew_allowance(self) -> None:
        self._bytes = self._lines = 0

    def __iter__(self) -> Iterator[bytes]:
        unfinished = bytearray()
        while data := self._pipe.receive():
            self._bytes += len(data)
            self._lines += data.count(b"\n")
            if max(self._bytes, len(unfinished)) > MAX_BYTES or self._lines > MAX_LINES:
                self._fail(_FLOOD)
                return
            *ends, rest = data.split(b"\n")
            for end in ends:
                yield bytes(unfinished + end)
                unfinished.clear()
            unfinished += rest


@asynccontextmanager
async def over_pipe(pipe: Pipe, fail: Fail, on_end: Callable[[], object]) -> AsyncIterator[Streams]:
    """The pipe blocks, so a thread serves each direction. Lines that are no messages, such as a banner, are skipped."""
    received, to_client = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    from_client, to_send = anyio.create_memory_object_stream[SessionMessage](0)
    loop, lines, threads = asyncio.get_running_loop(), _Lines(pipe, fail), Scope()
    outbox: SimpleQueue[bytes] = SimpleQueue()

    def deliver(message: SessionMessage) -> None:
        sending = received.send(message)
        try:
            asyncio.run_coroutine_threadsafe(sending, loop).result()
        except RuntimeError:  # The loop has closed.
            sending.close()

    def read() -> None:
        with suppress(CancelledError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            for line in lines:
                with suppress(ValueError):
                    text = line[max(line.find(b"{"), 0) :].decode(errors="replace")
                    deliver(SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False)))
        on_end()

    def write() -> None:
        while (data := outbox.get()) and pipe.send(data):
            pass

    async def collect() -> None:
        async for sent in to_send:
            if hasattr(sent.message, "method"):  # An answer earns nothing, or a flood of pings would never end.
                lines.renew_allowance()
            outbox.put(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    threads.start(read)
    threads.start(write)
    try:
        async with received, to_client, from_client, to_send, anyio.create_task_group() as tasks:
            tasks.start_soon(collect)
            yield to_client, from_client
            tasks.cancel_scope.cancel()
    finally:
        outbox.put(b"")
        pipe.close()
        threads.join(timeout=0)


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, fail: Fail) -> None:
        self._body, self._fail = body, fail

    async def __aiter__(self) -> AsyncIterator[bytes]:
        total = 0
        async for data in self._body:
            if (total := total + len(data)) > MAX_BYTES:
                self._fail(_FLOOD)
                raise ServerError(_FLOOD)
            yield data

    async def aclose(self) -> None:
        await self._body.aclose()


@asynccontextmanager
async def over_http(server: RemoteServer, fail: Fail) -> AsyncIterator[Streams]:
    """The library follows a redirect only within the address's origin, so the headers go nowhere else."""

    async def inspect(response: httpx2.Response) -> None:
        is_needed = response.request.method == "POST" or server.transport == "sse"
        if is_needed and response.status_code in (401, 403):
            fail(
                f"It refused the credentials (HTTP {response.status_code}). Give a token, with `astra mcp add "
                f"{server.name} URL --header 'Authorization: Bearer ${{TOKEN}}'`. astra has no OAuth login."
            )
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise ServerError("It compressed its answer unasked, so that the size cannot be bounded.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _BoundedBody(response.stream, fail)

    def new_client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={name: value.strip() for name, value in server.headers.items()} | {"Accept-Encoding": "identity"},
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [inspect]},
            trust_env=urlsplit(server.url).hostname not in ("localhost", "127.0.0.1", "::1"),  # No proxy reaches those.
        )

    transport: Transport
    async with new_client() as client:
        if server.transport == "sse":
            transport = sse_client(server.url, httpx_client_factory=new_client, max_sse_event_size=MAX_BYTES)
        else:
            transport = streamable_http_client(server.url, http_client=client, max_sse_event_size=MAX_BYTES)
        async with transport as streams:
            yield streams
