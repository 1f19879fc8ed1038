"""Makes the ports that a Compose file publishes lead to those on which its services listen, all on one loopback.

This file is run by the image's own Python, so it keeps to version 3.6 and the standard library.
"""

import socket
import sys
import threading
from contextlib import suppress

READY = "/dev/shm/ready"


def _carry(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        for data in iter(lambda: source.recv(1 << 16), b""):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _join(client: socket.socket, port: int) -> None:
    with suppress(OSError, RuntimeError), client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests = threading.Thread(target=_carry, args=(client, server))
        requests.start()
        _carry(server, client)
        requests.join()


def _serve(listener: socket.socket, port: int) -> None:
    while True:
        with suppress(OSError, RuntimeError):  # At the limit on threads, one client is dropped.
            threading.Thread(target=_join, args=(listener.accept()[0], port)).start()


def forward(published: int, port: int) -> None:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with suppress(OSError):  # A service that listens there itself keeps the port.
        listener.bind(("127.0.0.1", published))
        listener.listen(128)
        threading.Thread(target=_serve, args=(listener, port)).start()


if __name__ == "__main__":
    for pair in sys.argv[1:]:
        forward(*map(int, pair.split(":")))
    open(READY, "w").close()
