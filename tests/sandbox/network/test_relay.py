"""The container's end, run here one round of events at a time."""

import select
import socket

from astra.sandbox.network import relay
from astra.sandbox.network.relay import CLOSE, OPEN, Relay


def test_a_closed_clients_error_does_not_cut_the_one_that_gets_its_number(monkeypatch):
    def host_closes_the_first():
        if first := server.clients.get(number):
            first.handle_frame(CLOSE, bytearray())
            server._transfer(first, 0)

    told, server = [], Relay()
    monkeypatch.setattr(relay, "send_frame", lambda kind, number, payload=b"": told.append((kind, number)))
    monkeypatch.setattr(server, "_read_from_host", host_closes_the_first)
    server._listen("127.0.0.1", 0, b"")
    [(listener, _)] = server.listeners.values()
    with listener, socket.create_connection(listener.getsockname()), socket.create_connection(listener.getsockname()):
        server.handle({listener.fileno(): select.POLLIN})
        [number] = server.clients
        server.handle({0: select.POLLIN, listener.fileno(): select.POLLIN, number: select.POLLERR})
        [second] = server.clients.values()
        second.socket.close()
    assert (told[-1], second.reading, second.writing) == ((OPEN, second.number), True, True)
