"""The host's end of the relay. It carries many connections over one channel, each with a bounded buffer."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from astra.base.callbacks import discard
from astra.base.threads import Scope
from astra.sandbox.engine.channel import Channel, ChannelClosedError
from astra.sandbox.network import relay
from astra.sandbox.network.relay import CHUNK, CLOSE, CREDIT, DATA, END, LISTEN, MAX_CONNECTIONS, OPEN, WATCH, WINDOW

_log = logging.getLogger(__name__)
_ANSWER_TIMEOUT = 20


class ClientGoneError(Exception):
    """The client hung up or was cut off, or the relay ended."""


class Stream:
    """A connection with a program in the sandbox: the client. One thread may send while another receives."""

    def __init__(self, send_frame: Callable[[int, bytes], None]) -> None:
        self._send_frame = send_frame
        self._changed = threading.Condition()
        self._unread = bytearray()
        self._uncredited = 0
        self._credit = WINDOW
        self._ended = False
        self._server_socket: socket.socket | None = None
        self.is_gone = False

    def recv(self) -> bytes:
        """Wait for data from the client. Returns empty bytes once the client has no more to send."""
        with self._changed:
            self._wait_until(lambda: self._unread or self._ended)
            data = bytes(self._unread[:CHUNK])
            del self._unread[:CHUNK]
        chunks, self._uncredited = divmod(self._uncredited + len(data), CHUNK)
        if chunks:
            self._send_frame(CREDIT, b"")
        return data

    def sendall(self, data: bytes) -> None:
        while data:
            with self._changed:
                self._wait_until(lambda: self._credit)
                count = min(len(data), self._credit, CHUNK)
                self._credit -= count
            self._send_frame(DATA, data[:count])
            data = data[count:]

    def end(self) -> None:
        """Half-close the connection: the client gets no more data, but may still send."""
        self._send_frame(END, b"")

    def splice(self, connection: socket.socket, early_data: bytes = b"") -> None:
        """Copy bytes both ways until both sides are done, starting with the data that the client already sent."""

        def upload() -> None:
            with suppress(OSError, ClientGoneError):  # A server that has stopped reading may still be answering.
                connection.sendall(early_data)
                while data := self.recv():
                    connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)

        with Scope(on_failure=lambda _: self.abort()) as scope, suppress(OSError, ClientGoneError):
            scope.start(upload)
            try:
                while data := connection.recv(CHUNK):
                    self.sendall(data)
                self.end()
            except BaseException:
                self.abort()
                raise

    def set_server_socket(self, server_socket: socket.socket | None) -> None:
        """Take ownership of the socket to a server, closing the previous one, so that `abort` can shut it down too."""
        with self._changed:
            if self._server_socket:
                self._server_socket.close()
            self._server_socket = server_socket
            if server_socket and self.is_gone:
                raise ClientGoneError

    def abort(self) -> None:
        """Fail the connection, and wake every thread that waits on it. This never blocks."""
        with self._changed:
            self.is_gone = True
            self._changed.notify_all()
            if self._server_socket:
                with suppress(OSError):
                    self._server_socket.shutdown(socket.SHUT_RDWR)

    def handle_frame(self, kind: int, payload: bytearray) -> None:
        """Apply a frame from the relay. Raises ValueError if the frame breaks the protocol."""
        with self._changed:
            if kind == DATA and len(self._unread) + len(payload) <= WINDOW:
                self._unread += payload
            elif kind == CREDIT:
                self._credit += CHUNK
            elif kind == END:
                self._ended = True
            elif kind == CLOSE:
                self.abort()
            else:
                raise ValueError("a frame is of an unknown kind, or beyond the window")
            self._changed.notify_all()

    def _wait_until(self, condition: Callable[[], object]) -> None:
        self._changed.wait_for(lambda: self.is_gone or condition())
        if self.is_gone:
            raise ClientGoneError


Serve = Callable[[Stream, str], None]
"""Serves a connection. It is also given the label of its OPEN frame."""


class Link:
    """Serves each connection on a thread of its own. A relay that breaks the protocol or a limit is dropped."""

    def __init__(self, channel: Channel, serve: Serve, scope: Scope) -> None:
        """Start reading the channel. All threads run in `scope`, which reports their failures."""
        self._channel = channel
        self._serve = serve
        self._scope = scope
        self._streams: dict[int, Stream] = {}
        self._send_lock = threading.Lock()
        self._close_lock = threading.Lock()
        self._answered = threading.Event()
        self._answer = ""
        self._on_ports: Callable[[list[int]], object] = discard
        self.alive = True
        self.ended = scope.start(self._read)

    def ask(self, request: bytes) -> str:
        """Send the relay's source or a LISTEN frame, and wait. Returns why the relay cannot listen, or "" if it can."""
        self.tell(request)
        if not (self.alive and self._answered.wait(_ANSWER_TIMEOUT) and self.alive):
            self.close()
            raise ChannelClosedError(self._channel.stderr_tail.decode(errors="replace").strip())
        self._answered.clear()
        return self._answer

    def tell(self, request: bytes) -> None:
        """Send a frame without waiting, as a stalled relay could block the caller."""
        self._scope.start(self._request, request)

    def watch(self, on_ports: Callable[[list[int]], object]) -> None:
        """Have `on_ports` called whenever there is a change in the ports on which the sandbox's programs listen."""
        self._on_ports = on_ports
        self.tell(relay.frame(WATCH, 0))

    def close(self) -> None:
        self._hang_up()
        self.ended.exception()

    def _hang_up(self) -> None:
        with self._close_lock:
            self._channel.close()

    def _request(self, request: bytes) -> None:
        try:
            self._send(request)
        except ClientGoneError:
            pass  # The reading thread notices this too, after it has read the relay's error output.
        except BaseException:
            self._hang_up()
            raise

    def _read(self) -> None:
        """Dispatch the relay's frames. This thread never sends, so the two ends cannot deadlock on full pipes."""
        unread = bytearray()
        try:
            while True:
                unread += self._channel.receive()
                for kind, number, payload in relay.take_frames(unread):
                    self._handle_frame(kind, number, payload)
        except ChannelClosedError:
            _log.debug("The relay has ended.")
        except ValueError:
            _log.debug("The relay broke the protocol, and is dropped.", exc_info=True)
        finally:
            self.alive = False
            self._answered.set()
            for stream in self._streams.copy().values():
                stream.abort()
            self._hang_up()

    def _handle_frame(self, kind: int, number: int, payload: bytearray) -> None:
        if kind == LISTEN:
            self._answer = payload[:200].decode(errors="replace")
            self._answered.set()
        elif kind == WATCH:
            self._on_ports([port for port in map(int, payload[:600].split()) if 0 < port < 1 << 16])
        elif kind == OPEN:
            if number in self._streams or len(self._streams) >= MAX_CONNECTIONS:
                raise ValueError("too many connections")
            stream = self._streams[number] = Stream(lambda kind, data: self._send(relay.frame(kind, number, data)))
            self._scope.start(self._serve_stream, number, stream, payload[:300].decode(errors="replace"))
        elif known := self._streams.get(number):
            known.handle_frame(kind, payload)

    def _serve_stream(self, number: int, stream: Stream, label: str) -> None:
        try:
            self._serve(stream, label)
        finally:
            stream.abort()
            stream.set_server_socket(None)
            # The stream counts against the limit until it gets the lock, or a stalled relay could pile up threads.
            with self._send_lock, suppress(ChannelClosedError):
                del self._streams[number]
                self._channel.send(relay.frame(CLOSE, number))

    def _send(self, data: bytes) -> None:
        try:
            with self._send_lock:
                self._channel.send(data)
        except ChannelClosedError as error:
            raise ClientGoneError from error
