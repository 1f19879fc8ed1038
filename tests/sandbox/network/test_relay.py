"""The container's end, run here one round of events at a time."""

import select
import socket

from astra.sandbox.network.relay import CLOSE, LISTEN, OPEN, Relay, frame, take_frames


def test_a_closed_clients_error_does_not_cut_the_one_that_gets_its_number(capsysbinary):
    host, from_host = socket.socketpair()
    with host, from_host:
        relay = Relay(from_host.fileno())
        host.sendall(frame(LISTEN, 0, b"127.0.0.1:0"))
        relay.handle({from_host.fileno(): select.POLLIN})
        [(listener, _)] = relay.listeners.values()
        address = listener.getsockname()
        with listener, socket.create_connection(address), socket.create_connection(address):
            relay.handle({listener.fileno(): select.POLLIN})
            [number] = relay.clients
            host.sendall(frame(CLOSE, number))
            relay.handle({from_host.fileno(): select.POLLIN, listener.fileno(): select.POLLIN, number: select.POLLERR})
            [second] = relay.clients.values()
            second.socket.close()
    kind, opened, _ = take_frames(bytearray(capsysbinary.readouterr().out))[-1]
    assert (kind, opened, second.reading, second.writing) == (OPEN, second.number, True, True)
