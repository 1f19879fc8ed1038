"""Things that go wrong in the middle of a run. Each is aimed only at what its own trial started."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer

from docker.errors import APIError
from testcontainers.core.container import DockerContainer

from astra.base.threads import background
from astra.sandbox.engine.address import address


@contextmanager
def kill_astra(trial):
    yield lambda: trial.astra.process.kill()


def _on_container(verb):
    @contextmanager
    def fault(trial):
        def strike():
            for container in trial.astra.containers():
                with suppress(APIError):
                    verb(trial.astra.engine.api, container)

        yield strike

    return fault


@contextmanager
def break_stream(trial):
    yield lambda: setattr(trial, "broken_replies", trial.chance.randint(1, 2))


@contextmanager
def cut_engine(trial):
    """astra reaches the engine through a relay, which drops every connection and for a while takes no new one."""
    sockets, down = [], threading.Event()

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(BaseRequestHandler):
        def handle(self):
            if not down.is_set():
                with socket.socket(socket.AF_UNIX) as engine:
                    engine.connect(address().removeprefix("unix://"))
                    sockets.extend([engine, self.request])
                    forward = background(pump, self.request, engine)
                    pump(engine, self.request)
                    forward.result()

    def strike():
        if trial.chance.random() < 0.5:
            down.set()
        for connection in sockets.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    with ThreadingUnixStreamServer(str(trial.folder / "relay"), Relay) as server:
        server.daemon_threads = True
        background(server.serve_forever, 0.01)
        trial.astra.env["DOCKER_HOST"] = f"unix://{trial.folder}/relay"
        yield strike
        del trial.astra.env["DOCKER_HOST"]
        server.shutdown()


@contextmanager
def fill_state(trial):
    """The home is a small volume, which a limited container of the trial's own fills up."""
    api = trial.astra.engine.api
    volume = api.create_volume(driver_opts={"type": "tmpfs", "device": "tmpfs", "o": "size=16m"})
    trial.later.callback(api.remove_volume, volume["Name"])
    filler = DockerContainer(
        trial.astra.image, command="sleep 600", network_mode="none", mem_limit="64m", pids_limit=16
    )
    trial.later.enter_context(filler.with_volume_mapping(volume["Name"], "/state", "rw"))
    trial.move_home(Path(volume["Mountpoint"]) / "home")
    with ExitStack() as stack:
        stack.callback(filler.exec, "rm -f /state/filler")
        yield lambda: filler.exec("sh -c 'cat /dev/zero >/state/filler'")


FAULTS = {
    "kill astra": kill_astra,
    "kill the container": _on_container(lambda api, container: api.kill(container)),
    "remove the container": _on_container(lambda api, container: api.remove_container(container, force=True)),
    "cut the engine": cut_engine,
    "break the stream": break_stream,
    "fill the disk": fill_state,
}
