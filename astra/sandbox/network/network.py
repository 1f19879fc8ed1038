"""Gives one sandbox its network: the proxy's variables, the policy, the request log, the relay and published ports."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from astra.base.callbacks import discard
from astra.base.mounts import PRIVATE
from astra.base.threads import WarningScope, wait_until_done
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import Emit, Notice
from astra.sandbox.engine.container import Container
from astra.sandbox.network.access import AccessControl, Approve
from astra.sandbox.network.host_settings import CA_BUNDLE_VARIABLES, read_host_settings
from astra.sandbox.network.launch import RelayProcess, close_relay
from astra.sandbox.network.link import Stream
from astra.sandbox.network.policy import Policy, Rule
from astra.sandbox.network.relay import PORT
from astra.sandbox.network.request_log import Blocked, RequestLog

if TYPE_CHECKING:
    from astra.sandbox.network.publisher import Publisher

_PROXY = f"http://127.0.0.1:{PORT}"
_NO_PROXY = "localhost,127.0.0.1,::1,0.0.0.0,sandbox"
_PROXY_ENV = {
    **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], _PROXY),
    **dict.fromkeys(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"], _PROXY),
    **dict.fromkeys(["no_proxy", "NO_PROXY"], _NO_PROXY),
    "NODE_USE_ENV_PROXY": "1",
}
_CA_BUNDLE = f"{PRIVATE}/ca.pem"
_APT_CONFIG = f"{PRIVATE}/apt.conf"


class Network:
    """Only one thread at a time may call `attach`, `ensure_ready` and `close`. Any thread may call the rest."""

    def __init__(
        self,
        rules: Iterable[Rule],
        public: bool,
        log: Path,
        approve: Approve | None = None,
        *,
        sidecar_image: Callable[[bool], str | None] = lambda needed: None,
        redact: Callable[[str], str] = str,
        environ: Mapping[str, str] = os.environ,
        emit: Emit = discard,
    ) -> None:
        """Read the host's settings. Nothing starts until `attach`.

        `sidecar_image` returns an image with Python, for a sandbox that has none. Its argument says whether any host
        could be allowed. If none could, a relay would only report blocked hosts, which is not worth building an image
        for.
        """
        host_settings = read_host_settings(environ)
        self.env: dict[str, str] = {**_PROXY_ENV, **host_settings.mirror_env}
        """The variables to set for every process in the sandbox."""
        self.files: dict[str, bytes] = {}
        """The files to write into the container at each start, readable by every user."""
        if host_settings.certificates:
            self.env |= dict.fromkeys(CA_BUNDLE_VARIABLES, _CA_BUNDLE) | {"APT_CONFIG": _APT_CONFIG}
            self.files = {
                _CA_BUNDLE: host_settings.certificates,
                _APT_CONFIG: f'Acquire::https::CAInfo "{_CA_BUNDLE}";\n'.encode(),
            }
        self.on_listening: Callable[[list[int]], object] | None = None
        """If this is set before the start, it is told the ports on which the sandbox listens whenever they change."""
        self._environ, self._emit = environ, emit
        self._publisher: Publisher | None = None
        self._publisher_lock = threading.Lock()
        self._access = AccessControl(Policy(tuple(rules), public, host_settings.mirrors), approve)
        self._requests = RequestLog(log, redact)
        self._sidecar_image = sidecar_image
        self._scope = WarningScope("The sandbox's proxy", lambda text: emit(Notice(text, "warning")), (AstraError,))
        self._container: Container | None = None
        self._relay: Future[RelayProcess] | None = None
        self._relay_needed = self._is_building = False
        self._build_failure: AstraError | None = None

    @property
    def publisher(self) -> "Publisher":
        """What puts the sandbox's ports on the host. Most runs never need it, so it is made on demand."""
        from astra.sandbox.network.publisher import Publisher

        with self._publisher_lock:
            if not self._publisher:
                self._publisher = Publisher(partial(self._get_sidecar_image, True), self._own_ports, self._emit)
                self._publisher.attach(self._container)
            return self._publisher

    @property
    def published(self) -> dict[int, str]:
        """The address on the host of each port that is published."""
        return self._publisher.addresses if self._publisher else {}

    def attach(self, container: Container) -> None:
        """Start the relays for a container that has just been started or restarted. Returns at once."""
        with self._publisher_lock:
            self._container = container
            if self._publisher:
                self._publisher.attach(container)
        self._restart_relay(container)

    def ensure_ready(self, cancel: Cancel) -> str | None:
        """Wait until the relay listens, restarting it if need be. Returns the reason if there is no network.

        A failure does not end the run, since most actions need no network. The next call tries again.
        """
        if not (self._container and self._relay):
            return None
        if self._relay.done() and not self._is_usable(self._relay):
            self._restart_relay(self._container)
        if not wait_until_done(self._relay, cancel):
            cancel.check()
        try:
            relay = self._relay.result()
        except AstraError as error:
            return str(error)
        if not relay.link and self._access.may_allow_any:
            return (
                "The sandbox has no network, as its image lacks python3."
                if self._relay_needed
                else self.ensure_ready(cancel)
            )
        relay.forward(self._access.policy.loopback_targets())
        return None

    def allow(self, rule: Rule) -> None:
        """Add a rule, as if it had been given to `--allow-host`."""
        self._access.allow(rule)

    def public_step(self) -> AbstractContextManager[None]:
        """Allow any public host during the block, then cut those connections. Call `ensure_ready` inside it."""
        return self._access.public_step()

    def take_blocked(self) -> list[Blocked]:
        """Return the first few hosts that were blocked since the last call, and clear that list."""
        return self._requests.take_blocked()

    def blocked(self) -> list[Blocked]:
        """List the hosts that have been blocked so far."""
        return self._requests.blocked()

    def close(self) -> None:
        """Abort every connection and end the relay. This does not wait for a sidecar's image to be built."""
        self._container, patience = None, 0 if self._is_building else 10
        if self._publisher:
            self._publisher.close(patience)
        if self._relay:
            wait_until_done(self._relay, Cancel(), patience)
            self._relay.add_done_callback(close_relay)
        self._scope.close()

    def _own_ports(self) -> set[int]:
        """Return the ports of the sandbox on which the proxy's relay listens."""
        return {PORT, *(target.port for target in self._access.policy.loopback_targets())}

    def _restart_relay(self, container: Container) -> None:
        self._relay_needed = self._access.may_allow_any
        self._relay = self._scope.start(self._start, container, self._relay, self._relay_needed)

    def _start(self, container: Container, previous: Future[RelayProcess] | None, needed: bool) -> RelayProcess:
        if previous:
            close_relay(previous)
        relay = RelayProcess(container, self._serve, self._scope, partial(self._get_sidecar_image, needed))
        if relay.link and self.on_listening:
            relay.link.watch(self.on_listening)
        return relay

    def _get_sidecar_image(self, needed: bool) -> str | None:
        """Get or build the sidecar's image. Returns None if the network is closed before or during the build."""
        if self._build_failure:  # Trying again before each action could take minutes each time.
            raise self._build_failure
        self._is_building = True
        try:
            image = self._sidecar_image(needed) if self._container else None
        except AstraError as error:
            self._build_failure = error
            raise
        finally:
            self._is_building = False
        return image if self._container else None

    def _is_usable(self, started: Future[RelayProcess]) -> bool:
        """Return whether a finished start can stand. Having no relay is fine unless one has become needed since."""
        if started.exception():
            return False
        if link := started.result().link:
            return link.alive
        return self._relay_needed or not self._access.may_allow_any

    def _serve(self, stream: Stream, forwarded: str) -> None:
        from astra.sandbox.network.proxy import ProxyConnection  # Most runs never need h11.

        ProxyConnection(stream, self._access, self._requests, self._environ).serve(forwarded)
