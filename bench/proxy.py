"""How fast the proxy is, measured with curl inside a sandbox against a server on the host's loopback.

Run it with `python -m bench.proxy`. It exits 1 if a transfer is slower than the goal.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from astra.base.threads import Scope
from astra.cancel import Cancel
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.container import Container
from astra.sandbox.network.network import Network
from astra.sandbox.network.policy import parse_rule
from astra.sandbox.spec import SessionIdentity, Spec

GOAL = 100
MEGABYTES = 400
REQUESTS = 500
ROUNDS = 3
_BLOCK = bytes(1_000_000)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        blocks = int(self.path[1:].partition("?")[0])
        self._answer(blocks * len(_BLOCK))
        for _ in range(blocks):
            self.wfile.write(_BLOCK)

    def do_PUT(self) -> None:
        for _ in range(int(self.headers["Content-Length"]) // len(_BLOCK)):
            self.rfile.read(len(_BLOCK))
        self._answer(0)

    def _answer(self, length: int) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(container: Container, network: Network, url: str) -> bool:
    def run(script: str) -> None:
        api = container.engine.api
        process = api.exec_create(container.id, ["sh", "-c", script], environment=network.env)["Id"]
        output = api.exec_start(process)
        if api.exec_inspect(process)["ExitCode"]:
            raise SystemExit(f"{script} failed: {output.decode()}")

    def curl(arguments: str) -> float:
        """Return curl's median time, which includes one `docker exec`."""
        script = f"curl -fsS --noproxy '' -H Expect: {arguments} >/dev/null"
        return statistics.median(seconds(lambda: run(script)) for _ in range(ROUNDS))

    def start() -> None:
        network.attach(container)
        if problem := network.ensure_ready(Cancel()):
            raise SystemExit(problem)

    print(f"{'Relay start':28}{statistics.median(seconds(start) for _ in range(ROUNDS)) * 1e3:8.0f} ms")
    thousand_checks = seconds(lambda: [network.ensure_ready(Cancel()) for _ in range(1000)])
    print(f"{'Check before an action':28}{thousand_checks:8.3f} ms")
    for name, option in {"one connection": "", "a connection each": "-H 'Connection: close'"}.items():
        taken = curl(f"{option} '{url}/0?[1-{REQUESTS}]'")
        print(f"{'Request, ' + name:28}{taken / REQUESTS * 1e3:8.2f} ms")
    run(f"truncate -s {MEGABYTES}MB /tmp/upload")
    transfers = {
        "HTTP download": f"{url}/{MEGABYTES}",
        "HTTP upload": f"-T /tmp/upload {url}/",
        "CONNECT download": f"--proxytunnel {url}/{MEGABYTES}",
        "CONNECT upload": f"--proxytunnel -T /tmp/upload {url}/",
        "CONNECT, 40 downloads at once": f"--proxytunnel -Z --parallel-immediate '{url}/{MEGABYTES // 40}?[1-40]'",
    }
    speeds = {name: MEGABYTES / curl(arguments) for name, arguments in transfers.items()}
    for name, speed in speeds.items():
        print(f"{name:30}{speed:6.0f} MB/s")
    return min(speeds.values()) >= GOAL


def main() -> int:
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        ThreadingHTTPServer.request_queue_size = 128
        server = held.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        held.enter_context(Scope()).start(server.serve_forever)
        held.callback(server.shutdown)
        engine = held.enter_context(closing(Engine()))
        images.ensure(engine, None, print)
        container = Container.create(engine, Spec(SessionIdentity(folder, "bench", "proxy")), images.default_name(), [])
        held.callback(container.remove)
        container.start()
        address = f"127.0.0.1:{server.server_port}"
        network = held.enter_context(closing(Network([parse_rule(address)], False, folder / "network.jsonl")))
        return 0 if measure(container, network, f"http://{address}") else 1


if __name__ == "__main__":
    sys.exit(main())
