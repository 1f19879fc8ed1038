"""Servers on loopback, which are all that these tests ever connect to."""

import socketserver
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler
from types import SimpleNamespace

from astra.base.threads import Scope


class Server(socketserver.ThreadingTCPServer):
    """Counts connections, so a test can show that there was none."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler, tls=None, folder=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls, self.folder = tls, folder
        self.port = self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.connections = 0
        self.requests = []

    def finish_request(self, request, client_address):
        self.connections += 1
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, client_address)

    def handle_error(self, request, client_address):
        """Many tests hang up on purpose."""


class Web(SimpleHTTPRequestHandler):
    """Serves a folder if the server has one, and else echoes each request's body."""

    protocol_version = "HTTP/1.1"

    def __init__(self, request, client_address, server):
        super().__init__(request, client_address, server, directory=server.folder)

    def do_GET(self):
        if self.headers["Transfer-Encoding"]:
            body = b"".join(iter(self._chunk, b""))
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        if self.server.folder:
            return super().do_GET()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\necho:%s" % (len(body) + 5, body))
        return None

    do_POST = do_CONNECT = do_GET

    def _chunk(self):
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def log_message(self, *_):
        pass


def raw(talk):
    """Make a request handler that gives the socket to `talk`."""
    return lambda connection, *_: talk(connection)


@contextmanager
def serving(handler=Web, **options):
    with Server(handler, **options) as server, Scope() as scope:
        scope.start(server.serve_forever, 0.01)
        try:
            yield server
        finally:
            server.shutdown()
