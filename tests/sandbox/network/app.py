"""A server for the sandbox, and its clients. It speaks WebSocket, and echoes any other stream at its end."""

import base64
import hashlib
import socket
import socketserver
import sys

_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_KEY, _ACCEPT = b"dGhlIHNhbXBsZSBub25jZQ==", b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo="  # The example of RFC 6455.


def _masked(mask, data):
    return bytes(byte ^ mask[at % 4] for at, byte in enumerate(data))


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if not (first := self.rfile.readline()).startswith(b"GET /ws"):
            self.wfile.write(first + self.rfile.read())
            return
        headers = dict(line.strip().split(b": ") for line in iter(self.rfile.readline, b"\r\n"))
        accept = base64.b64encode(hashlib.sha1(headers[b"Sec-WebSocket-Key"] + _GUID).digest())
        upgrade = b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " + accept
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n" + upgrade + b"\r\n\r\n")
        while head := self.rfile.read(6):
            text = _masked(head[2:], self.rfile.read(head[1] & 127)).upper()
            self.wfile.write(bytes([0x81, len(text)]) + text)


class WebSocket:
    def __init__(self, port):
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            self.file = connection.makefile("rwb")
        upgrade = b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
        self._send(b"GET /ws HTTP/1.1\r\nHost: localhost\r\n" + upgrade + _KEY + b"\r\n\r\n")
        assert b" 101 " in self.file.readline()
        assert _ACCEPT in b"".join(iter(self.file.readline, b"\r\n"))

    def say(self, text):
        self._send(bytes([0x81, 128 + len(text)]) + b"mask" + _masked(b"mask", text.encode()))
        return self.file.read(self.file.read(2)[1]).decode()

    def _send(self, data):
        self.file.write(data)
        self.file.flush()


def echoed(port, data):
    """Send the data, half-close, and return all that comes back."""
    with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rb") as answer:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return answer.read()


def serving(port, address="127.0.0.1"):
    """The action that starts this file, as `app.py`, and ends once it listens."""
    return f"mkfifo /tmp/up; python3 app.py {address} {port} >/tmp/up 2>&1 & head -n 1 /tmp/up; rm /tmp/up"


if __name__ == "__main__":

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
        allow_reuse_address, request_queue_size = True, 256

    with Server((sys.argv[1], int(sys.argv[2])), Handler) as server:
        sys.stdout.write("up\n")
        server.serve_forever()
