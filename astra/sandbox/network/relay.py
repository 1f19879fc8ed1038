"""The relay runs in the container. It carries connections between its loopback and the host, over stdio.

This file is sent to the image's own Python, so it keeps to version 3.6 and the standard library. It has one thread,
since threads count against the sandbox's process limit. It decides nothing, and the host trusts nothing that it says.
"""

import errno
import os
import select
import socket
import struct
import sys
import time

PORT = 61380
"""The proxy's port in the sandbox. It is above the range from which Linux picks ephemeral ports."""
MAX_CONNECTIONS = 128
CHUNK = 128 << 10
WINDOW = 4 * CHUNK
"""The bytes that each side may send on one connection before it must wait for a CREDIT frame."""

# The kinds of frame. A connection keeps its number, and counts against the limit, until the host sends CLOSE.
LISTEN = 1  # From the host: also listen on this HOST:PORT. From the relay: done, or why not.
OPEN = 2  # A client has connected: to the proxy's port, or to this HOST:PORT. Or it answers the CONNECT of this label.
DATA = 3
CREDIT = 4  # One more CHUNK may be sent.
END = 5  # No more data in this direction.
CLOSE = 6  # From the host: deliver what is left, then hang up. From the relay: the client is gone.
CONNECT = 7  # From the host: connect to the port that is the frame's number, and answer with the payload as a label.
WATCH = 8  # From the host: report the ports on which programs listen. From the relay: those ports, when they change.

_LOOPBACK = ("127.0.0.1", "::1")
_WATCH_SECONDS = 0.7
_HEADER = struct.Struct(">BLL")


def frame(kind: int, number: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(kind, number, len(payload)) + payload


def take_frames(buffer: bytearray) -> "list[tuple[int, int, bytearray]]":
    """Remove the complete frames from the start of `buffer`, and return each one's kind, number and payload."""
    frames = []
    while len(buffer) >= _HEADER.size:
        kind, number, length = _HEADER.unpack_from(buffer)
        if length > CHUNK:
            raise ValueError("a frame is too long")
        end = _HEADER.size + length
        if end > len(buffer):
            break
        frames.append((kind, number, buffer[_HEADER.size : end]))
        del buffer[:end]
    return frames


def send_frame(kind: int, number: int, payload: bytes = b"") -> None:
    """Write a frame to the host. This blocks only briefly, because the host always reads."""
    sys.stdout.buffer.write(frame(kind, number, payload))
    sys.stdout.buffer.flush()


def listening_ports(table: str) -> "set[int]":
    """Return the ports that take connections, given the text of /proc/net/tcp."""
    rows = (line.split() for line in table.splitlines())
    return {int(row[1][-4:], 16) for row in rows if row[3:4] == ["0A"]}


class PortWatch:
    """Reports the ports that are open at two looks in a row, which leaves out most of the servers that tests start."""

    def __init__(self) -> None:
        self.due = 0.0
        self.seen: set[int] = set()
        self.reported: set[int] = set()

    def look_if_due(self, own: "set[int]") -> float:
        """Return the milliseconds until the next look."""
        if time.monotonic() >= self.due:
            self.due, found = time.monotonic() + _WATCH_SECONDS, set()
            for path in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
                with open(path) as table:
                    found |= listening_ports(table.read()) - own
            lasting, self.seen = found & self.seen, found
            if lasting != self.reported:
                self.reported = lasting
                send_frame(WATCH, 0, " ".join(map(str, sorted(lasting)[:100])).encode())
        return max(self.due - time.monotonic(), 0) * 1000


class RelayClient:
    """One connection with a program in the sandbox. Its file descriptor is its number in frames."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Only a keep-alive probe tells a client that has exited from one that has half-closed and still waits.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        self.socket = connection
        self.number = connection.fileno()
        self.pending = bytearray()
        self.credit = WINDOW
        self.delivered = 0
        self.reading = self.writing = True
        self.ended = self.closed = False

    def handle_frame(self, kind: int, payload: bytearray) -> None:
        if kind == DATA and self.writing:
            self.pending += payload
        elif kind == CREDIT:
            self.credit += CHUNK
        elif kind == END:
            self.ended = True
        elif kind == CLOSE:
            self.closed, self.reading = True, False

    def transfer(self, events: int) -> None:
        """Read and write without blocking. On an error, tell the host that the client is gone."""
        try:
            if events & select.POLLERR:
                raise ConnectionResetError
            if events & select.POLLIN and self.reading and self.credit:
                self._read()
            self._write()
        except BlockingIOError:
            pass
        except OSError:
            self.reading = self.writing = False
            self.pending.clear()
            send_frame(CLOSE, self.number)

    def update_poll(self, poll: "select.poll") -> None:
        events = (select.POLLIN if self.reading and self.credit else 0) | (select.POLLOUT if self.pending else 0)
        poll.register(self.number, events)
        # With no events, poll still reports errors. A socket shut both ways would report them for ever.
        if not events and not self.writing:
            poll.unregister(self.number)

    def _read(self) -> None:
        data = self.socket.recv(min(self.credit, CHUNK))
        self.credit -= len(data)
        self.reading = bool(data)
        send_frame(DATA if data else END, self.number, data)

    def _write(self) -> None:
        if self.pending:
            sent = self.socket.send(self.pending)
            del self.pending[:sent]
            chunks, self.delivered = divmod(self.delivered + sent, CHUNK)
            for _ in range(0 if self.closed else chunks):
                send_frame(CREDIT, self.number)
        if self.ended and self.writing and not self.pending:
            self.writing = False
            self.socket.shutdown(socket.SHUT_WR)


class Relay:
    def __init__(self, from_host: int) -> None:
        """`from_host` is the file descriptor on which the host's frames arrive."""
        self.from_host = from_host
        self.poll = select.poll()
        self.listeners: dict[int, tuple[socket.socket, bytes]] = {}
        self.clients: dict[int, RelayClient] = {}
        self.requests: list[tuple[int, bytes]] = []
        """The port and label of each CONNECT that waits for room."""
        self.connecting: dict[int, tuple[socket.socket, int, bytes, tuple[str, ...]]] = {}
        """Each connection that is being made, with its port, its label and the addresses that are left to try."""
        self.watch: PortWatch | None = None
        self.unread = bytearray()

    @property
    def has_room(self) -> bool:
        return len(self.clients) + len(self.connecting) < MAX_CONNECTIONS

    def run(self, is_proxy: bool) -> None:
        self.poll.register(self.from_host, select.POLLIN)
        if is_proxy:
            self._listen("127.0.0.1", PORT, b"")
        else:
            send_frame(LISTEN, 0)
        while True:
            while self.requests and self.has_room:
                self._connect(*self.requests.pop(0), _LOOPBACK)
            # At the limit, new clients wait in the listener's queue.
            for number in self.listeners:
                self.poll.register(number, select.POLLIN if self.has_room else 0)
            own = {listener.getsockname()[1] for listener, _ in self.listeners.values()}
            self.handle(dict(self.poll.poll(self.watch.look_if_due(own) if self.watch else None)))

    def handle(self, ready: "dict[int, int]") -> None:
        """Handle one round of poll events.

        Clients come first. Once a client is closed, a new socket can reuse its number and would get its stale events.
        """
        for number in sorted(ready, key=lambda number: number not in self.clients):
            if number == self.from_host:
                self._read_from_host()
            elif number in self.listeners:
                self._accept(*self.listeners[number])
            elif number in self.connecting:
                self._finish_connecting(*self.connecting.pop(number))
            else:
                self._transfer(self.clients[number], ready[number])

    def _listen(self, host: str, port: int, label: bytes) -> None:
        try:
            listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
            listener.listen(1024)
        except OSError as error:
            send_frame(LISTEN, 0, str(error).encode())
        else:
            self.listeners[listener.fileno()] = listener, label
            send_frame(LISTEN, 0)

    def _accept(self, listener: socket.socket, label: bytes) -> None:
        if self.has_room:
            self._open(listener.accept()[0], label)

    def _connect(self, port: int, label: bytes, addresses: "tuple[str, ...]") -> None:
        """Begin to connect to the first address that the sandbox has. With none left, open a connection that fails."""
        if not addresses:
            return self._transfer(self._open(socket.socket(), label), select.POLLERR)
        try:
            connection = socket.socket(socket.AF_INET6 if ":" in addresses[0] else socket.AF_INET)
        except OSError:
            return self._connect(port, label, addresses[1:])
        connection.setblocking(False)
        if connection.connect_ex((addresses[0], port)) not in (0, errno.EINPROGRESS):
            connection.close()
            return self._connect(port, label, addresses[1:])
        self.connecting[connection.fileno()] = connection, port, label, addresses[1:]
        return self.poll.register(connection, select.POLLOUT)

    def _finish_connecting(self, connection: socket.socket, port: int, label: bytes, others: "tuple[str, ...]") -> None:
        if connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.poll.unregister(connection)
            connection.close()
            self._connect(port, label, others)
        else:
            self._open(connection, label)

    def _open(self, connection: socket.socket, label: bytes) -> RelayClient:
        client = self.clients[connection.fileno()] = RelayClient(connection)
        client.update_poll(self.poll)
        send_frame(OPEN, client.number, label)
        return client

    def _read_from_host(self) -> None:
        data = os.read(self.from_host, WINDOW)
        if not data:
            sys.exit()
        self.unread += data
        addressed = set()
        for kind, number, payload in take_frames(self.unread):
            if kind == LISTEN:
                host, _, port = payload.decode().rpartition(":")
                self._listen(host.strip("[]").replace("localhost", "127.0.0.1"), int(port), bytes(payload))
            elif kind == CONNECT:
                self.requests.append((number, bytes(payload)))
            elif kind == WATCH:
                self.watch = PortWatch()
            else:
                self.clients[number].handle_frame(kind, payload)
                addressed.add(number)
        for number in addressed:
            self._transfer(self.clients[number], 0)

    def _transfer(self, client: RelayClient, events: int) -> None:
        client.transfer(events)
        if client.closed and not client.pending:
            client.writing = False
            client.update_poll(self.poll)
            self.clients.pop(client.number).socket.close()
        else:
            client.update_poll(self.poll)


if __name__ == "__main__":
    Relay(sys.stdin.fileno()).run(is_proxy="proxy" in sys.argv)
