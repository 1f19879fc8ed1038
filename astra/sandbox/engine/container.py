"""One hardened container, which stops itself when this process is gone."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any, Self

from docker.errors import APIError, NotFound

from astra.base.mounts import PRIVATE
from astra.sandbox.engine import limits, podman, runtimes
from astra.sandbox.engine.channel import Channel
from astra.sandbox.engine.client import Engine, asking
from astra.sandbox.exec.scripts import script
from astra.sandbox.spec import Spec

CAPABILITIES_FOR_DPKG = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID"]


class Container:
    def __init__(self, engine: Engine, container_id: str, *, has_own_kernel: bool = False) -> None:
        self.engine = engine
        self.id = container_id
        self.has_own_kernel = has_own_kernel
        """Its runtime is one such as gVisor, which shares neither a cache of files nor a loopback with others."""
        self._lifeline: Channel | None = None
        """The input of the container's main process. When this connection closes, the container stops."""

    @classmethod
    def create(cls, engine: Engine, spec: Spec, image: str, mounts: Iterable[Mapping[str, Any]], **labels: str) -> Self:
        """Create a container without starting it. Each of `labels` gets the prefix `astra.`."""
        has_own_kernel = runtimes.has_own_kernel(engine, spec.runtime)
        config = {
            "Image": image,
            "Entrypoint": ["/bin/sh", "-c", script("lifeline")],
            "Cmd": [],
            "OpenStdin": True,
            "StdinOnce": True,
            "User": "0:0",  # With any other user, some engines give a root exec no capabilities.
            "StopSignal": "SIGKILL",  # It ignores TERM, so `podman rm -f` would wait ten seconds.
            "WorkingDir": "/",
            "Hostname": "sandbox",
            # Without the engine's network set-up a start takes half the time. runc brings up the loopback by itself.
            "NetworkDisabled": (spec.runtime or engine.info.get("DefaultRuntime")) == "runc",
            "Healthcheck": {"Test": ["NONE"]},
            "Labels": spec.identity.labels
            | {"astra.role": "scratch"}
            | {f"astra.{name}": value for name, value in labels.items()},
            "HostConfig": {
                "Init": True,
                "NetworkMode": "none",
                "CapDrop": ["ALL"],
                "CapAdd": CAPABILITIES_FOR_DPKG,
                "SecurityOpt": ["no-new-privileges"],
                "Runtime": spec.runtime or "",
                "Annotations": runtimes.ANNOTATIONS if has_own_kernel else {},
                **(podman.mount_settings(mounts) if engine.is_podman else {"Mounts": list(mounts)}),
                "Tmpfs": {PRIVATE: "exec,size=64m,mode=755"},
                "ShmSize": 512 << 20,
                "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
                "LogConfig": {"Type": "none"},
                **limits.to_request(engine, spec.resources),
            },
        }
        name = f"astra-{spec.identity.session}-{secrets.token_hex(2)}"
        with asking("create the sandbox"):
            return cls(
                engine, engine.api.create_container_from_config(config, name)["Id"], has_own_kernel=has_own_kernel
            )

    def start(self) -> None:
        self._close_lifeline()
        if self.has_own_kernel:
            runtimes.occupy_tmp(self)
        with asking("start the sandbox, which needs /bin/sh in its image"):
            self._lifeline = Channel(self.engine.api.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stream": 1}))
            self.engine.api.start(self.id)
        if self.has_own_kernel:
            runtimes.check_files_are_kept(self)

    def open(self, command: list[str], user: str, env: Mapping[str, str] | None = None) -> Channel:
        """Start a process with `docker exec`. It must print nothing until asked, as the SDK drops early output."""
        with asking("run a process in the sandbox"):
            created = self.engine.api.exec_create(self.id, command, stdin=True, user=user, environment=dict(env or {}))
            return Channel(self.engine.api.exec_start(created["Id"], socket=True))

    def inspect(self) -> dict[str, Any] | None:
        """Return the engine's description of the container, or None if it no longer exists."""
        with asking("inspect the sandbox"), suppress(NotFound):
            return dict(self.engine.api.inspect_container(self.id))
        return None

    def unpack(self, tar: IO[bytes] | Iterable[bytes], folder: str) -> None:
        """Extract a tar into a folder of the container."""
        if self.has_own_kernel and self._lifeline:
            runtimes.unpack_from_inside(self, tar, folder)
        else:
            tar = podman.without_padding(tar) if self.engine.is_podman else tar
            with asking("copy files into the sandbox"):
                self.engine.patient_api.put_archive(self.id, folder, tar)

    def archive(self, path: str) -> Iterator[bytes]:
        """Yield a tar of a path in the container."""
        with asking("copy files out of the sandbox"):
            yield from self.engine.patient_api.get_archive(self.id, path)[0]

    def differing_paths(self) -> list[str]:
        """Return the paths outside the mounts that differ from the image's. On some engines this takes seconds."""
        with asking("compare the sandbox with its image"):
            return [row["Path"] for row in self.engine.patient_api.diff(self.id) or ()]

    def written(self) -> int:
        """Return the apparent size of what has been written outside the mounts."""
        with asking("measure the sandbox"):
            rows = self.engine.patient_api.containers(all=True, size=True, filters={"id": self.id})
        return sum(row.get("SizeRw") or 0 for row in rows)

    def stop(self) -> None:
        """Kill every process, and keep the files."""
        with asking("stop the sandbox"), suppress(NotFound):
            with suppress(APIError):  # It may have stopped already.
                self.engine.api.kill(self.id)
            self.engine.api.wait(self.id, timeout=60)
            # `docker rm -f` kills first. Until it is done, the container is listed but cannot be started or committed.
            if self.engine.api.inspect_container(self.id)["State"]["Status"] == "removing":
                self.engine.api.wait(self.id, timeout=60, condition="removed")
        self._close_lifeline()

    def remove(self) -> None:
        try:
            with asking("remove the sandbox"), suppress(NotFound):
                if self.engine.is_podman:
                    podman.remove(self.engine, self.id)
                else:
                    self.engine.api.remove_container(self.id, force=True, v=True)
        finally:
            self._close_lifeline()

    def _close_lifeline(self) -> None:
        if lifeline := self._lifeline:
            self._lifeline = None
            lifeline.close()
