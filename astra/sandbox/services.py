"""The containers of a project's services, which share the sandbox's loopback and have no other network."""

import base64
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astra.base.files import write_atomically
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit, Notice
from astra.sandbox import port_forwarder
from astra.sandbox.engine import images, podman
from astra.sandbox.engine.client import Engine, asking
from astra.sandbox.engine.container import CAPABILITIES_FOR_DPKG, Container
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.exec.running_container import RunningContainer
from astra.sandbox.mounts import Mount
from astra.sandbox.network.relay import PORT, listening_ports
from astra.sandbox.service_files import put_files, restore_volumes, save_volumes
from astra.sandbox.spec import SessionIdentity, Spec
from astra.storage.sessions.state import Service, ServiceFile

_SAME_AS_SANDBOX = ("Runtime", "Memory", "MemorySwap", "NanoCpus", "PidsLimit", "ShmSize", "Ulimits", "SecurityOpt")
_READY_SECONDS, _PORT_SECONDS, _CHECK_SECONDS, _STOP_SECONDS = 180, 30, 30, 5
_REMEDY = (
    "A service has no env_file and no network, and cannot listen on the same port as another. "
    "Mend it, give it a profile, or use --no-compose."
)
_ADD_HOSTS = 'for line; do grep -qxF "$line" /etc/hosts || echo "$line" >>/etc/hosts; done'


def remove_services(engine: Engine, identity: SessionIdentity) -> None:
    """Remove a session's services with their data, even those that a crash has left."""
    with asking("list the session's services"):
        rows = engine.api.containers(all=True, filters={"label": [*identity.filters["label"], "astra.role=service"]})
    for row in rows:
        Container(engine, row["Id"]).remove()


class Services:
    """Their processes live in the PID namespace of a lifeline container, which ends when astra's connection does.

    The kernel then kills them all, so a service's image needs no shell and no goodwill.
    """

    def __init__(self, engine: Engine, spec: Spec, emit: Emit) -> None:
        self._engine, self._spec, self._emit = engine, spec, emit
        self._lifeline: Container | None = None
        self._containers: dict[str, Container] = {}

    def start(self, services: Sequence[Service], running: RunningContainer, cancel: Cancel) -> None:
        """Start each service in turn, and wait until it is ready. One that `stop` has ended still has its data."""
        if not (services and (sandbox := running.container.inspect())):
            return
        if running.container.has_own_kernel:
            raise SandboxError(
                "Under this runtime each container has a loopback of its own, so the sandbox could not reach the "
                "project's services. Use --no-compose, or --runtime runc."
            )
        hosts = [f"127.0.0.1 {name}" for service in services for name in service.host_names]
        running.root_shell.call("sh", "-c", _ADD_HOSTS, "sh", *hosts)
        if not self._lifeline:
            self._lifeline = Container.create(self._engine, self._spec, sandbox["Image"], [], role="service")
            self._lifeline.start()
        for service in (*services, *self._forwarder(services, running, sandbox["Image"])):
            self._emit(Notice(f"Starting the service {service.name}", "progress"))
            with asking(f"start the service {service.name}"):
                if service.name not in self._containers:
                    self._containers[service.name] = self._create(service, sandbox, self._lifeline, hosts)
                elif service.must_finish:
                    continue
                before = _listening(running)
                self._engine.api.start(self._containers[service.name].id)
                self._wait_until_ready(service, running, before, cancel)

    def stop(self) -> None:
        """End the services' processes, and keep their data. A database gets a moment to save its files."""
        with asking("stop the services"):
            for container in reversed(self._containers.values()):
                self._engine.api.stop(container.id, timeout=_STOP_SECONDS)
        if self._lifeline:  # This also ends any process that has outlived its service.
            self._lifeline.stop()
            self._lifeline.start()

    def save(self, services: Sequence[Service]) -> None:
        """Stop a setup's services, and keep their data for the sessions that start from that setup."""
        self.stop()
        for service in services:
            if container := self._containers.get(service.name):
                save_volumes(container, service, self._spec.identity.folder)

    def kill(self) -> None:
        if lifeline := self._lifeline:
            lifeline.stop()

    def remove(self) -> None:
        lifeline, self._lifeline, self._containers = self._lifeline, None, {}
        if lifeline:
            lifeline.stop()
            remove_services(self._engine, self._spec.identity)

    def written(self) -> int:
        """Return the bytes that the services have written, including those in their images' volumes."""
        containers = list(self._containers.values())
        names = {mount.get("Name") for each in containers for mount in (each.inspect() or {}).get("Mounts") or ()}
        with asking("measure the services"):
            volumes = (names and self._engine.patient_api.df()["Volumes"]) or []
        in_volumes = sum(max(volume["UsageData"]["Size"], 0) for volume in volumes if volume["Name"] in names)
        return int(in_volumes + sum(container.written() for container in containers))

    def _forwarder(self, services: Sequence[Service], running: RunningContainer, image: str) -> list[Service]:
        """Return one more service, if a port is published under another number. It needs an image with Python."""
        pairs = [f"{outer}:{inner}" for each in services for outer, inner in each.ports.items() if outer != inner]
        if not pairs:
            return []
        if not (python := running.root_shell.call("eval", "command -v python3 || :").decode(errors="replace").strip()):
            image, python = images.ensure(self._engine, None, self._emit)["Id"], "python3"
        program = [python, "-I", "-S", "-c", Path(port_forwarder.__file__).read_text()]
        is_ready = ["CMD-SHELL", f"test -e {port_forwarder.READY}"]
        name = "that forwards published ports"
        return [Service(name=name, image=image, entrypoint=program, command=pairs, healthcheck=is_ready)]

    def _create(self, service: Service, sandbox: dict[str, Any], lifeline: Container, hosts: list[str]) -> Container:
        config = {
            "Image": service.image,
            "Env": [f"{name}={value}" for name, value in service.environment.items()],
            "Entrypoint": service.entrypoint,
            "Cmd": service.command,
            "Healthcheck": {"Test": ["NONE"]},  # The engine would check too seldom at first, and for ever afterwards.
            "Labels": self._spec.identity.labels | {"astra.role": "service"},
            "HostConfig": {
                **{name: sandbox["HostConfig"].get(name) for name in _SAME_AS_SANDBOX},
                "CapDrop": ["ALL"],
                "CapAdd": [*CAPABILITIES_FOR_DPKG, "NET_BIND_SERVICE"],
                "NetworkMode": f"container:{sandbox['Id']}",
                "PidMode": f"container:{lifeline.id}",
                "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}},
                **(self._hosts_mount(hosts, service.image) if self._engine.is_podman else {}),
            },
        }
        container = Container(self._engine, self._engine.api.create_container_from_config(config)["Id"])
        if setup := self._spec.cached_setup:
            restore_volumes(container, service, setup.folder)
        # The engine gives it the sandbox's hosts file, if that has one.
        has_hosts = sandbox.get("HostsPath") or self._engine.is_podman
        put_files(container, service.files if has_hosts else [*service.files, _hosts_file(hosts)])
        return container

    def _hosts_mount(self, hosts: list[str], image: str) -> dict[str, list[Any]]:
        """Podman covers a service's /etc/hosts with one of its own, unless a file is mounted there."""
        path = self._spec.identity.folder / "hosts"
        write_atomically(path, base64.b64decode(_hosts_file(hosts).base64))
        path.chmod(0o644)
        return podman.mount_settings(
            [Volumes(self._engine, self._spec).describe(Mount("/etc/hosts", path, True), image)]
        )

    def _wait_until_ready(self, service: Service, running: RunningContainer, before: set[int], cancel: Cancel) -> None:
        """A database that is still setting itself up may pass its check, so this first waits for a port to open."""
        container, began = self._containers[service.name], time.monotonic()
        image = (self._engine.image(service.image) or {}).get("Config") or {}
        test = service.healthcheck or (image.get("Healthcheck") or {}).get("Test") or ["NONE"]
        has_port = service.ports or any(port.endswith("/tcp") for port in image.get("ExposedPorts") or ())
        problem = f"was not ready after {_READY_SECONDS} s"
        while (waited := time.monotonic() - began) < _READY_SECONDS:
            cancel.check()
            if not (state := self._engine.api.inspect_container(container.id)["State"])["Running"]:
                if not state["ExitCode"]:
                    return
                problem = f"ended with exit code {state['ExitCode']}"
                break
            is_open = not has_port or waited > _PORT_SECONDS or _listening(running) - before
            if not service.must_finish and is_open and self._passes(container, test, cancel):
                return
            time.sleep(min(0.1 + waited / 20, 1))
        log = self._engine.api.logs(container.id, tail=15).decode(errors="replace").splitlines()
        lines = [f"The service {service.name} {problem}.", *(f"│ {line[:300]}" for line in log), _REMEDY]
        raise SandboxError("\n".join(lines))

    def _passes(self, container: Container, test: list[str], cancel: Cancel) -> bool:
        if test[0] == "NONE":
            return True
        command = ["/bin/sh", "-c", " ".join(test[1:])] if test[0] == "CMD-SHELL" else test[1:]
        api, deadline = self._engine.api, time.monotonic() + _CHECK_SECONDS
        try:
            with asking("check a service"):
                api.exec_start(check := api.exec_create(container.id, command)["Id"], detach=True)
                while (status := api.exec_inspect(check))["Running"] and time.monotonic() < deadline:
                    cancel.check()
                    time.sleep(0.05)
        except SandboxError:  # The service has just ended, which the caller will see.
            return False
        return bool(not status["Running"] and status["ExitCode"] == 0)


def _listening(running: RunningContainer) -> set[int]:
    """Return the TCP ports on which anything but the relay listens."""
    sockets = running.root_shell.call("eval", "cat /proc/net/tcp /proc/net/tcp6 || :").decode(errors="replace")
    return listening_ports(sockets) - {PORT}


def _hosts_file(lines: list[str]) -> ServiceFile:
    text = "".join(f"{line}\n" for line in ("127.0.0.1 localhost", *lines))
    return ServiceFile(path="/etc/hosts", base64=base64.b64encode(text.encode()).decode())
