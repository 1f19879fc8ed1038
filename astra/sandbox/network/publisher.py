"""Puts ports of the sandbox on the host's loopback.

They have a relay of their own, so a busy page cannot use up the proxy's connections. This side never connects to
anything: all that the relay can do is to answer a connection that a program on the host has made.
"""

import itertools
import socket
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from astra.base.threads import WarningScope
from astra.errors import AstraError, UsageError
from astra.events import Emit, Notice, PortPublished
from astra.sandbox.engine.container import Container
from astra.sandbox.network.host_port import HostPort, open_host_port
from astra.sandbox.network.launch import RelayProcess, close_relay
from astra.sandbox.network.link import ClientGoneError, Link, Stream
from astra.sandbox.network.relay import CONNECT, frame


@dataclass
class _Publication:
    port: int
    host_port: HostPort
    closed: Future[None] = field(default_factory=Future)
    streams: set[Stream] = field(default_factory=set)

    @property
    def url(self) -> str:
        return f"http://localhost:{self.host_port.number}"

    def close(self) -> None:
        self.closed.set_result(None)
        self.host_port.close()
        for stream in self.streams.copy():
            stream.abort()


class Publisher:
    """Any thread may call it. The host's ports stay open while the container restarts."""

    def __init__(self, sidecar_image: Callable[[], str | None], own_ports: Callable[[], set[int]], emit: Emit) -> None:
        """`own_ports` gives the sandbox's ports that lead back to the host, and so cannot be published."""
        self._sidecar_image, self._own_ports, self._emit = sidecar_image, own_ports, emit
        self._scope = WarningScope("A published port", lambda text: emit(Notice(text, "warning")), (AstraError,))
        self._lock = threading.RLock()
        self._publications: dict[int, _Publication] = {}
        self._waiting: dict[str, tuple[socket.socket, _Publication, Future[None]]] = {}
        """The connections that the relay has yet to answer, by label. The future is done once it has."""
        self._labels = map(str, itertools.count())
        self._container: Container | None = None
        self._relay: Future[RelayProcess] | None = None
        self._last_warning = ""
        self._is_closed = False

    @property
    def addresses(self) -> dict[int, str]:
        return {port: publication.url for port, publication in sorted(self._publications.copy().items())}

    def attach(self, container: Container | None) -> None:
        """Lead the ports to a container that has just been started or restarted. Returns at once."""
        with self._lock:
            self._container = container
            if self._relay or self._publications:
                self._restart_relay()

    def publish(self, port: int, named: int | None = None) -> str:
        """Publish a port, on the host's port `named` if that is given, and return its address. It has only one."""
        if port in self._own_ports():
            raise UsageError(f"Port {port} of the sandbox leads back to the host, so it cannot be published.")
        with self._lock:
            if self._is_closed:
                raise UsageError("The sandbox has been stopped, so no port can be published.")
            if (known := self._publications.get(port)) and named in (None, known.host_port.number):
                return known.url
            publication = _Publication(port, open_host_port(port, named))
            self.withdraw(port)
            self._publications[port] = publication
            self._scope.start(self._accept, publication)
            self._usable_relay()
        text, number = f"Port {port} of the sandbox is at {publication.url}", publication.host_port.number
        self._emit(PortPublished(port, number, publication.url))
        is_as_asked = number == (named or port)
        self._emit(Notice(text) if is_as_asked else Notice(f"{text} (the host's {port} is not free)", "warning"))
        return publication.url

    def withdraw(self, port: int) -> None:
        """Close a port if it is published, and cut its connections."""
        with self._lock:
            if publication := self._publications.pop(port, None):
                publication.close()

    def close(self, patience: float) -> None:
        """Close every port. A relay that is still starting is waited for, for `patience` seconds."""
        with self._lock:
            self._is_closed, self._container = True, None
            for port in self.addresses:
                self.withdraw(port)
        if self._relay:
            wait([self._relay], patience)
            self._relay.add_done_callback(close_relay)
        self._scope.close()

    def _accept(self, publication: _Publication) -> None:
        """Hand over one connection at a time. At the relay's limit, the others then wait in the listener's queue."""
        while connection := publication.host_port.accept():
            label, answered = next(self._labels), Future[None]()
            self._waiting[label] = connection, publication, answered
            if link := self._link(publication):
                link.tell(frame(CONNECT, publication.port, label.encode()))
                wait([answered, link.ended, publication.closed], return_when=FIRST_COMPLETED)
            if self._waiting.pop(label, None):
                connection.close()

    def _serve(self, stream: Stream, label: str) -> None:
        if not (waiting := self._waiting.pop(label, None)):
            return
        connection, publication, answered = waiting
        answered.set_result(None)
        publication.streams.add(stream)
        with suppress(ClientGoneError, OSError):
            stream.set_server_socket(connection)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not publication.closed.done():
                stream.splice(connection)
        publication.streams.remove(stream)

    def _link(self, publication: _Publication) -> Link | None:
        """Wait for the relay. Returns None if there is none to be had, or if the port is closed meanwhile."""
        if not (starting := self._usable_relay()):
            return None
        either: list[Future[Any]] = [starting, publication.closed]
        wait(either, return_when=FIRST_COMPLETED)
        if publication.closed.done():
            return None
        if not (error := starting.exception()):
            return starting.result().link
        if isinstance(error, AstraError) and str(error) != self._last_warning:
            self._last_warning = str(error)
            self._emit(Notice(f"{publication.url} leads nowhere for now. {error}", "warning"))
        return None

    def _usable_relay(self) -> Future[RelayProcess] | None:
        """Return the relay's start, after making a new one if there was none or the relay has ended."""
        with self._lock:
            relay = self._relay
            if not relay or (relay.done() and not _is_alive(relay)):
                self._restart_relay()
            return self._relay

    def _restart_relay(self) -> None:
        if self._container:
            self._relay = self._scope.start(self._start, self._container, self._relay)

    def _start(self, container: Container, previous: Future[RelayProcess] | None) -> RelayProcess:
        if previous:
            close_relay(previous)
        return RelayProcess(container, self._serve, self._scope, self._sidecar_image, "published")


def _is_alive(started: Future[RelayProcess]) -> bool:
    link = None if started.exception() else started.result().link
    return bool(link and link.alive)
