"""The HTTP and CONNECT proxy. It runs on the host, and nothing that it reads is trusted."""

import re
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus

import h11

from astra.sandbox.network import route
from astra.sandbox.network.access import AccessControl, BlockedError
from astra.sandbox.network.link import ClientGoneError, Stream
from astra.sandbox.network.policy import Target
from astra.sandbox.network.relay import CHUNK
from astra.sandbox.network.request_log import RequestLog

_MAX_HEAD = 64 << 10
_URL = re.compile(r"(?i:http)://(?:[^/?#]*@)?(?P<authority>[^/?#]*)/?(?P<rest>[^#]*)")
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect", b"host"}


class _Peer:
    """The proxy's HTTP connection to a client or to a server."""

    def __init__(
        self, role: type[h11.CLIENT | h11.SERVER], read: Callable[[], bytes], write: Callable[[bytes], None]
    ) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=_MAX_HEAD)
        self._read = read
        self._write = write

    def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self._read())
        return event

    def send(self, *events: h11.Event) -> None:
        self._write(b"".join(self.http.send(event) or b"" for event in events))

    def response(self) -> h11.Response:
        """Read the next final response, skipping informational ones."""
        while not isinstance(event := self.next(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise OSError("the server hung up")
        return event

    def forward_body(self, receiver: "_Peer") -> None:
        while isinstance(event := self.next(), h11.Data):
            receiver.send(event)
        receiver.send(h11.EndOfMessage())

    def start_next_cycle(self) -> bool:
        """Prepare for another request, and return whether the connection can take one."""
        if reusable := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return reusable


class ProxyConnection:
    """Serves one client's connection. Each request on it is checked and logged separately."""

    def __init__(self, stream: Stream, access: AccessControl, requests: RequestLog, environ: Mapping[str, str]) -> None:
        self._stream = stream
        self._access = access
        self._requests = requests
        self._environ = environ
        self._client = _Peer(h11.SERVER, stream.recv, stream.sendall)
        self._keep_alive: tuple[Target, socket.socket] | None = None

    def serve(self, forwarded: str) -> None:
        """Serve until the client is done. `forwarded` is the HOST:PORT of a forwarded port, or "" for the proxy's."""
        with suppress(ClientGoneError, OSError, h11.ProtocolError):
            try:
                if forwarded:
                    self._stream.splice(self._connect(Target.parse(forwarded), "FORWARD")[0])
                else:
                    self._serve_requests()
            except BlockedError as error:
                self._send_error(HTTPStatus.FORBIDDEN, f"blocked {error}")
            except OSError as error:
                self._send_error(HTTPStatus.BAD_GATEWAY, f"could not reach the server: {error}")
            except (ValueError, h11.ProtocolError) as error:
                # h11's messages quote the offending bytes, which may hold a secret.
                reason = str(error) if isinstance(error, ValueError) else "the HTTP is malformed, cut off or too long"
                self._requests.log("invalid", None, reason=reason)
                by_server = self._client.http.their_state is h11.DONE and isinstance(error, h11.ProtocolError)
                self._send_error(HTTPStatus.BAD_GATEWAY if by_server else HTTPStatus.BAD_REQUEST, f"gave up: {reason}")

    def _serve_requests(self) -> None:
        while isinstance(request := self._client.next(), h11.Request):
            if request.method == b"CONNECT":
                return self._tunnel(Target.parse(request.target.decode()))
            self._forward(request)
            if not self._client.start_next_cycle():
                break
        return None

    def _tunnel(self, target: Target) -> None:
        if not isinstance(self._client.next(), h11.EndOfMessage):
            raise ValueError("CONNECT takes no body")
        connection, upstream = self._connect(target, "CONNECT")
        early_data = b""
        if upstream:
            proxy = _server(connection)
            headers = [(b"Host", str(target).encode()), *upstream.headers]
            proxy.send(h11.Request(method="CONNECT", target=str(target), headers=headers), h11.EndOfMessage())
            if (status := proxy.response().status_code) >= 300:
                raise OSError(f"the host's own proxy answered {status}")
            early_data = proxy.http.trailing_data[0]
        self._client.send(h11.Response(status_code=200, reason=b"Connected", headers=[]))
        self._stream.sendall(early_data)
        self._stream.splice(connection, self._client.http.trailing_data[0])

    def _forward(self, request: h11.Request) -> None:
        if not (url := _URL.match(request.target.decode())):
            raise ValueError("it takes http:// URLs, and CONNECT for everything else")
        if request.method.upper() == b"TRACE":
            raise ValueError("TRACE is refused, since it would echo the login for the host's own proxy")
        target, path = Target.parse(url["authority"], 80), f"/{url['rest']}"
        connection, upstream = self._connect(target, request.method.decode(), path)
        host = str(target).removesuffix(":80")
        headers = [(b"Host", host.encode()), *_end_to_end_headers(request), *(upstream.headers if upstream else [])]
        server = _server(connection)
        server.send(
            h11.Request(method=request.method, target=f"http://{host}{path}" if upstream else path, headers=headers)
        )
        if self._client.http.they_are_waiting_for_100_continue:
            self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        with suppress(OSError):  # A server may answer and hang up without reading the body.
            self._client.forward_body(server)
        response = server.response()
        if upstream and response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise OSError("the host's own proxy answered 407")
        self._client.send(
            h11.Response(
                status_code=response.status_code, reason=response.reason, headers=_end_to_end_headers(response)
            )
        )
        server.forward_body(self._client)
        if server.start_next_cycle() and not server.http.trailing_data[0]:
            self._keep_alive = target, connection

    def _connect(self, target: Target, method: str, path: str = "") -> tuple[socket.socket, route.Upstream | None]:
        """Check the policy and connect. Every request passes through here, and is logged before any of it is sent."""
        keep_alive, self._keep_alive = self._keep_alive, None
        try:
            self._access.admit(target, self._stream)
            upstream = route.upstream_for(target, "http" if path else "https", self._environ)
            if path and keep_alive and keep_alive[0] == target and _is_idle(keep_alive[1]):
                connection = keep_alive[1]
            else:
                connection = route.connect(target, self._access.policy, upstream)
                self._stream.set_server_socket(connection)
            address = "upstream proxy" if upstream else connection.getpeername()[0]
        except BlockedError as error:
            blocked = self._requests.block(target, str(error))
            self._requests.log("blocked", target, method=method, path=path, reason=str(error))
            raise BlockedError(f"{blocked}. The user can allow it with {blocked.flag}") from None
        except (OSError, ClientGoneError) as error:
            self._requests.log("failed", target, method=method, path=path, reason=str(error))
            raise
        self._requests.log("allowed", target, method=method, path=path, address=address)
        return connection, upstream

    def _send_error(self, status: HTTPStatus, why: str) -> None:
        """Send an error response. If a response is under way, h11 raises, and the client sees a truncated body."""
        body = f"astra's proxy {why}\n".encode()
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
        self._client.send(h11.Response(status_code=status, reason=status.phrase, headers=headers))
        self._client.send(h11.Data(body), h11.EndOfMessage())


def _server(connection: socket.socket) -> _Peer:
    return _Peer(h11.CLIENT, lambda: connection.recv(CHUNK), connection.sendall)


def _end_to_end_headers(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """Return the headers that a proxy may pass on, without those that concern only one hop."""
    dropped = set(_HOP_BY_HOP)
    for name, value in message.headers:
        if name == b"connection":
            dropped.update(word.strip() for word in value.lower().split(b","))
        elif name == b"transfer-encoding":
            # Given both lengths, the next server might find a second, unchecked request in the body.
            dropped.add(b"content-length")
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


def _is_idle(connection: socket.socket) -> bool:
    """Return whether the server has neither hung up nor sent anything since its last response."""
    try:
        connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
