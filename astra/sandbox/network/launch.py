"""Starts the relay on the sandbox's own Python, or else in a sidecar container that shares its loopback."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal

from astra.base.threads import Scope
from astra.errors import SandboxError
from astra.sandbox.engine.channel import ChannelClosedError
from astra.sandbox.engine.client import asking
from astra.sandbox.engine.container import Container
from astra.sandbox.network import relay
from astra.sandbox.network.link import Link, Serve
from astra.sandbox.network.policy import Target

# No action runs as this user or holds CAP_KILL, so none can signal the relay.
_USER = "65532:65532"
_SAME_AS_SANDBOX = ("Runtime", "Memory", "MemorySwap", "NanoCpus", "PidsLimit", "Ulimits", "SecurityOpt", "LogConfig")


class _NoPythonError(SandboxError):
    pass


class RelayProcess:
    """A started relay. `link` is None if the sandbox has no Python and `sidecar_image` returns None.

    A relay for the proxy listens on its port. One for published ports only connects where the host tells it to.
    """

    def __init__(
        self,
        container: Container,
        serve: Serve,
        scope: Scope,
        sidecar_image: Callable[[], str | None],
        purpose: Literal["proxy", "published"] = "proxy",
    ) -> None:
        self.link: Link | None = None
        self._forwarded: set[Target] = set()
        with ExitStack() as cleanup:
            try:
                self.link = _start_relay(container, purpose, serve, scope, cleanup)
            except _NoPythonError:
                details = container.inspect()
                if not (details and details["State"]["Running"]):
                    raise SandboxError("The sandbox has stopped, so it has no network.") from None
                if image := sidecar_image():
                    sidecar = _start_sidecar(container, details, image, cleanup)
                    self.link = _start_relay(sidecar, purpose, serve, scope, cleanup)
            self._cleanup = cleanup.pop_all()

    def forward(self, targets: Iterable[Target]) -> None:
        """Forward these ports from the sandbox's loopback to the host's, since clients use no proxy for loopback."""
        for target in set(targets) - self._forwarded:
            self._forwarded.add(target)
            if self.link:
                # If the sandbox already listens on the port, the relay cannot, and its answer is ignored.
                with suppress(ChannelClosedError):
                    self.link.ask(relay.frame(relay.LISTEN, 0, str(target).encode()))

    def close(self) -> None:
        self._cleanup.close()


def close_relay(started: Future[RelayProcess]) -> None:
    if not started.exception():
        started.result().close()


def _start_relay(container: Container, purpose: str, serve: Serve, scope: Scope, cleanup: ExitStack) -> Link:
    """Send the relay's source to the container's Python, and wait until it listens."""
    source = Path(relay.__file__).read_bytes()
    # -I and -S keep the working folder, PYTHON* variables and every site folder off the import path. The shell waits
    # for a line first, so that an error about a missing Python is not lost.
    start = f"read -r _; exec python3 -I -S -c 'import sys; exec(sys.stdin.buffer.read({len(source)}))' {purpose}"
    link = Link(container.open(["/bin/sh", "-c", start], _USER), serve, scope)
    cleanup.callback(link.close)
    try:
        problem = link.ask(b"\n" + source)
    except ChannelClosedError as error:
        raise _NoPythonError(f"The network relay, which needs Python 3.6 or later, did not start. {error}") from error
    if problem:
        raise SandboxError(f"The proxy cannot use port {relay.PORT} in the sandbox ({problem}). Stop what holds it.")
    return link


def _start_sidecar(sandbox: Container, details: dict[str, Any], image: str, cleanup: ExitStack) -> Container:
    labels = {name: value for name, value in details["Config"]["Labels"].items() if name.startswith("astra.")}
    config = {
        "Image": image,
        # Like the sandbox, the sidecar exits when astra's connection to its standard input closes.
        **{name: details["Config"][name] for name in ("Entrypoint", "OpenStdin", "StdinOnce", "User", "Healthcheck")},
        "Labels": labels | {"astra.role": "relay"},
        "HostConfig": {
            **{name: details["HostConfig"].get(name) for name in _SAME_AS_SANDBOX},
            "NetworkMode": f"container:{sandbox.id}",
            "CapDrop": ["ALL"],
            "ReadonlyRootfs": True,
            "AutoRemove": True,
        },
    }
    with asking("create the container for the network relay"):
        created = sandbox.engine.api.create_container_from_config(config)
    sidecar = Container(sandbox.engine, created["Id"])
    cleanup.callback(_remove_sidecar, sidecar)
    sidecar.start()
    return sidecar


def _remove_sidecar(sidecar: Container) -> None:
    # The engine may be removing it already. If this fails, it still removes itself once its input has closed.
    with suppress(SandboxError):
        sidecar.remove()
