"""A second Docker engine of the test's own: it has no images and no network, and need not see the test's folders.

Import `second_engine` into a test module to use the fixture.
"""

import ctypes
import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest
from docker.errors import APIError, DockerException

_PATIENCE = 60


@dataclass
class SecondEngine:
    host: str
    """The value for DOCKER_HOST."""
    api: docker.APIClient
    pid: int

    @property
    def enter(self):
        """The words that run a command in the engine's network, which is a loopback and no more."""
        return ("nsenter", f"--net=/proc/{self.pid}/ns/net")

    def listen(self):
        """A socket on the engine's loopback, for a server that is itself outside."""

        def inside():
            with open(f"/proc/{self.pid}/ns/net") as network:
                assert not ctypes.CDLL(None).setns(network.fileno(), 0)
            return socket.create_server(("127.0.0.1", 0))

        with ThreadPoolExecutor(1) as thread:  # Only that thread moves, and it ends here.
            return thread.submit(inside).result()

    @contextmanager
    def registry(self):
        """Run an empty image registry on the engine's loopback, and give its address."""
        _require("A registry", "docker-registry", "nsenter")
        with tempfile.TemporaryDirectory(prefix="astra-registry-") as name, self.listen() as probe:
            folder, address = Path(name), f"127.0.0.1:{probe.getsockname()[1]}"
            probe.close()
            settings = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address}}
            (folder / "settings.yml").write_text(json.dumps(settings))
            with open(folder / "log", "wb") as log:
                command = [*self.enter, "docker-registry", "serve", folder / "settings.yml"]
                server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            with server:
                try:
                    _await("The registry", server, folder / "log", "listening on")
                    yield address
                finally:
                    server.kill()

    def copy_image(self, name):
        """Bring an image over from the main engine."""
        with closing(docker.from_env(timeout=600)) as main:
            for update in self.api.load_image(main.api.get_image(name)):
                assert "error" not in update, update
        return name


@contextmanager
def started(hide=(), show=None):
    """Run an engine to which the folders in `hide` look empty, and each key of `show` holds what its value does."""
    _require("A second engine", "dockerd", "unshare", "ip")
    # Not under tmp_path: that may be hidden, and is too long for the name of a socket.
    with tempfile.TemporaryDirectory(prefix="astra-engine-", dir="/tmp") as name:
        folder = Path(name)
        host = f"unix://{folder}/docker.sock"
        (folder / "daemon.json").write_text("{}")
        with open(folder / "log", "wb") as log:
            command = ["unshare", "--net", "--mount", "sh", "-ec", _script(folder, host, hide, show or {})]
            daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/")
        try:
            _await("The second engine", daemon, folder / "log", "API listen on")
            with closing(docker.APIClient(host, timeout=600)) as api:
                try:
                    yield SecondEngine(host, api, daemon.pid)
                finally:
                    for container in api.containers(quiet=True):  # The daemon would wait ten seconds for them.
                        with suppress(APIError):
                            api.kill(container["Id"])
        finally:
            daemon.terminate()
            try:
                daemon.wait(_PATIENCE)
            finally:
                daemon.kill()


@pytest.fixture
def second_engine():
    """A function that takes the arguments of `started`. The engines that it starts stop with the test."""
    with ExitStack() as stack:
        yield lambda hide=(), show=None: stack.enter_context(started(hide, show))


def _script(folder, host, hide, show):
    """Each program replaces the last, so the process that was started is the daemon. It picks overlay2 if it can."""
    places = {"config-file": "daemon.json", "data-root": "data", "exec-root": "run", "pidfile": "pid"}
    commands = [
        ["ip", "link", "set", "lo", "up"],
        ["mount", "-t", "tmpfs", "tmpfs", "/run"],  # So that it starts a containerd of its own.
        *(["mount", "--bind", other, seen] for seen, other in show.items()),
        *(["mount", "-t", "tmpfs", "tmpfs", hidden] for hidden in hide),
        [
            *["exec", "dockerd", f"--host={host}", "--bridge=none", "--iptables=false", "--ip-forward=false"],
            *(f"--{option}={folder / place}" for option, place in places.items()),
        ],
    ]
    return "\n".join(shlex.join(map(str, command)) for command in commands)


def _require(what, *programs):
    if os.geteuid() or not all(map(shutil.which, programs)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} needs root, and {', '.join(programs)}.")


def _await(what, process, log, sign):
    deadline = time.monotonic() + _PATIENCE
    while sign not in log.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            raise DockerException(f"{what} did not start:\n{log.read_text()[-2000:]}")
        time.sleep(0.05)
