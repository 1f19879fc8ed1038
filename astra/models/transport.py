"""Sends HTTP requests to one endpoint. A `Cancel` or a deadline interrupts a request at once.

httpx cannot be woken while it waits, so each request runs on a thread of its own. The caller waits on a queue, which
receives the response's pieces and finally the thread's outcome.
"""

import io
import logging
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import httpx

from astra import __version__
from astra.base.redaction import remember
from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import ModelError, ServerError
from astra.models.addresses import is_loopback
from astra.models.endpoint import Endpoint
from astra.models.failures import ErrorResponse, Unreachable, quote
from astra.models.providers import VERTEX

_log = logging.getLogger(__name__)

MAX_BYTES = 64 << 20
"""The size limit of a response. At about 300 bytes for each streamed token, no model's reply comes near it."""


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        remember(*endpoint.secrets.values(), *endpoint.extras.headers.values())
        self.endpoint = endpoint
        self._idle = [_Connection(endpoint)]

    @contextmanager
    def request(
        self, url: str, body: bytes | None, cancel: Cancel, timeout: float, on_sent: Callable[[], None] = lambda: None
    ) -> Iterator["Response"]:
        """POST `body`, or GET if it is None. `on_sent` is called once the request has been written.

        Raises `ErrorResponse` for any status but 200. Leaving the block before the body ends closes the connection.
        """
        cancel.check()
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(self.endpoint)
        began, outcome = time.monotonic(), "no answer"
        response = Response(self.endpoint, cancel, began + timeout)
        running = background(connection.run, url, body, response.inbox.put, on_sent)
        running.add_done_callback(lambda ended: response.inbox.put(ended.exception() or b""))
        try:
            with cancel.waking(lambda: response.inbox.put(b"")):
                response.status, response.headers = response.next_item()
                outcome = f"{response.status} after {time.monotonic() - began:.3f} s"
                if response.status != 200:
                    raise ErrorResponse(response.status, response.text().read(100_000), response.headers)
                yield response
        finally:
            host, ending = urlsplit(url).netloc.rpartition("@")[2], "ended" if response.ended else "hung up"
            _log.debug("%s: %s, %s after %.3f s", host, outcome, ending, time.monotonic() - began)
            if response.ended:
                self._idle.append(connection)
            else:
                connection.hang_up()

    def fetch(self, url: str, body: bytes | None, cancel: Cancel, timeout: float) -> str:
        with self.request(url, body, cancel, timeout) as response:
            return response.text().read()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().client.close()


class Response(io.RawIOBase):
    """A response whose body is read as it arrives. The reader may change `deadline` at any time."""

    status: int
    headers: httpx.Headers

    def __init__(self, endpoint: Endpoint, cancel: Cancel, deadline: float) -> None:
        self.inbox: SimpleQueue[Any] = SimpleQueue()
        self.deadline = deadline
        self.ended = False
        self._endpoint = endpoint
        self._cancel = cancel
        self._unread = memoryview(b"")

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BufferedReader(self), "utf-8-sig", "replace")

    def next_item(self) -> Any:
        """Wait for the next item from the request's thread. Raises its exception, a cancellation or a timeout."""
        try:
            if (wait := self.deadline - time.monotonic()) <= 0:
                raise Empty
            item = self.inbox.get(timeout=wait)
        except Empty:
            raise ServerError(f"{self._endpoint.title} took too long to answer.") from None
        self._cancel.check()
        if isinstance(item, BaseException):
            raise item
        return item

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread and not self.ended:
            self._unread = memoryview(self.next_item())
            self.ended = not self._unread
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


class _Connection:
    """An httpx client with one connection. It keeps the socket, so that another thread can shut it down."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._socket: socket.socket | None = None
        self._abandoned = False
        self._running = False
        try:
            # Loading certificates is slow, so plain HTTP gets a context that trusts nobody.
            secure = endpoint.base_url.startswith("https:")
            self.client = httpx.Client(
                headers=_headers(endpoint),
                verify=httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=not is_loopback(endpoint.base_url),  # A proxy cannot reach this machine's loopback.
                follow_redirects=False,
                timeout=httpx.Timeout(None, connect=15),
                limits=httpx.Limits(keepalive_expiry=55),
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise ModelError(
                f"Cannot set up HTTP ({type(error).__name__}). Check SSL_CERT_FILE and the *_PROXY variables."
            ) from error

    def run(self, url: str, body: bytes | None, put: Callable[[object], None], on_sent: Callable[[], None]) -> None:
        """Send the request, and pass `put` the status and headers, followed by each piece of the body."""

        def trace(event: str, info: dict[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                self._socket = info["return_value"].get_extra_info("socket")
                if self._abandoned:
                    self._shut_down_socket()
            elif event.endswith("receive_response_headers.started"):
                on_sent()

        self._running = True
        try:
            method = "GET" if body is None else "POST"
            headers = login.headers(method, url, body or b"") if (login := self._endpoint.login) else {}
            with self.client.stream(
                method, url, content=body, headers=headers, extensions={"trace": trace}
            ) as response:
                put((response.status_code, response.headers))
                size = 0
                for piece in filter(None, response.iter_bytes()):
                    if (size := size + len(piece)) > MAX_BYTES:
                        raise ModelError(f"{self._endpoint.title} sent over {MAX_BYTES >> 20} MB. Check the base URL.")
                    put(piece)
        except ModelError:
            raise
        except Exception as error:
            raise self._translate(error) from error
        finally:
            self._running = False
            if self._abandoned:
                self.client.close()

    def hang_up(self) -> None:
        """Close the connection from any thread. This is what makes a server stop generating and billing."""
        self._abandoned = True
        self._shut_down_socket()
        if not self._running:  # Otherwise `run` closes it, as soon as it has woken.
            self.client.close()

    def _shut_down_socket(self) -> None:
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # This bypasses TLS, which is not thread-safe.

    def _translate(self, error: Exception) -> ModelError:
        cause = quote(str(error) or type(error).__name__, self._endpoint)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | httpx.InvalidURL):
            return Unreachable(f"Cannot reach {self._endpoint.base_url}: {cause} Check the address and the server.")
        return ServerError(f"The connection to {self._endpoint.title} broke: {cause}")


def _headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {"user-agent": f"astra/{__version__}", "content-type": "application/json", "accept-encoding": "identity"}
    key_headers = list(endpoint.provider.key_headers)
    if endpoint.api == "messages" and endpoint.provider is not VERTEX:
        headers["anthropic-version"] = "2023-06-01"
    # Gateways differ in where they look for a key, so they also get it where the service that they imitate does.
    if endpoint.gateway and endpoint.api == "messages":
        key_headers.append("x-api-key")
    elif endpoint.gateway and "api-version=" in endpoint.base_url:
        key_headers.append("api-key")
    if endpoint.key:
        headers |= {name: f"Bearer {endpoint.key}" if name == "authorization" else endpoint.key for name in key_headers}
    return headers | endpoint.extras.headers
