"""A port on the host's loopback, which takes the connections for one published port of the sandbox."""

import errno
import select
import socket
import threading
from contextlib import ExitStack, suppress

from astra.errors import UsageError

_FAMILIES = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_FIRST_UNPRIVILEGED = 1024


class HostPort:
    """It listens on both loopback addresses, since a browser may take either for `localhost`."""

    def __init__(self, number: int) -> None:
        """Listen on this port, or with 0 on any. Raises OSError if that is not possible."""
        self._listeners: list[socket.socket] = []
        self._accepting = threading.Lock()
        self._is_closed = False
        with ExitStack() as sockets:
            for family, address in _FAMILIES:
                try:
                    _check_wildcard(family, number)
                    listener = sockets.enter_context(
                        socket.create_server((address, number), family=family, backlog=512)
                    )
                except OSError as error:
                    if family == socket.AF_INET or error.errno not in _NO_IPV6:
                        raise
                else:
                    listener.setblocking(False)
                    self._listeners.append(listener)
                    number = listener.getsockname()[1]
            self._woken, self._waker = map(sockets.enter_context, socket.socketpair())
            self._sockets = sockets.pop_all()
        self.number = number

    def accept(self) -> socket.socket | None:
        """Wait for a connection. Returns None once the port is closed."""
        with self._accepting:
            while not self._is_closed:
                for listener in self._listeners:
                    with suppress(BlockingIOError, ConnectionError):
                        connection = listener.accept()[0]
                        connection.setblocking(True)
                        return connection
                poll = select.poll()
                for waited_for in (*self._listeners, self._woken):
                    poll.register(waited_for, select.POLLIN)
                poll.poll()
        return None

    def close(self) -> None:
        """Wake the thread that waits in `accept`. The port is free when this returns."""
        self._is_closed = True
        self._waker.close()
        with self._accepting:
            self._sockets.close()


def open_host_port(port: int, named: int | None) -> HostPort:
    """Listen on the host port that the user named, or else on a free one, for this port of the sandbox.

    The same port comes first. The others are tried in a fixed order, so that an address outlasts a restart.
    """
    similar = range(port if port >= _FIRST_UNPRIVILEGED else port + 8000, 1 << 16, 10_000)
    for number in () if named else (port, *similar):
        with suppress(OSError):
            return HostPort(number)
    try:
        return HostPort(named or 0)
    except OSError as error:
        cause = {errno.EADDRINUSE: "it is in use", errno.EACCES: "only root may use it"}.get(error.errno or 0, error)
        remedy = f"Name another, or give only {port} to get a free one."
        raise UsageError(f"Cannot publish port {port} on the host's port {named or port}: {cause}. {remedy}") from None


def _check_wildcard(family: socket.AddressFamily, number: int) -> None:
    """Raise OSError if a server has this port on all addresses. macOS would let astra take its connections from it."""
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        probe.bind(("", number))  # It never listens.
