"""Turning mounts into the engine's format. A volume's name is fixed, so that a session finds its own again."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound
from docker.utils import version_lt

from astra.base.mounts import EXTRA_MOUNTS
from astra.errors import SandboxError
from astra.sandbox.engine import podman, runtimes
from astra.sandbox.engine.client import Engine, asking
from astra.sandbox.engine.container import Container
from astra.sandbox.mounts import Mount
from astra.sandbox.spec import SessionIdentity, Spec


class Volumes:
    def __init__(self, engine: Engine, spec: Spec) -> None:
        self._engine = engine
        self._spec = spec
        self._identity = spec.identity

    def describe(self, mount: Mount, image: str, *, from_image: bool = False) -> dict[str, Any]:
        """Return the engine's form of a mount. A carried mount's volume is filled here, through a container of `image`.

        With `from_image`, a new volume starts with the files that the image has at that path.
        """
        if mount.source and not mount.carried:
            source = self._plain_path_to(mount.source)
            if mount.read_only and runtimes.has_own_kernel(self._engine, self._spec.runtime):
                return self._read_only_on_the_host(Path(source), mount.target)
            return {"Type": "bind", "Source": source, "Target": mount.target, "ReadOnly": mount.read_only}
        name = _volume_name(self._identity, mount.target)
        if mount.carried:
            self._fill(name, mount.carried(), image)
        return self._volume(name, mount.target, from_image=from_image) | {"ReadOnly": mount.read_only}

    def discard(self, targets: Iterable[str], *, overlays: bool = False) -> None:
        """Remove the volumes at these paths. Version 0.1 also stored `overlays`, which have two more volumes each."""
        parts = ("", "-upper", "-work") if overlays else ("",)
        self._remove(_volume_name(self._identity, target) + part for target in targets for part in parts)

    def existing(self, targets: Iterable[str]) -> list[str]:
        return [target for target in targets if self._find(_volume_name(self._identity, target))]

    def discard_all(self) -> None:
        with asking("list volumes"):
            found = self._engine.api.volumes(self._identity.filters)["Volumes"] or []
        self._remove(volume["Name"] for volume in found)

    def _volume(self, name: str, target: str, *, from_image: bool = False) -> dict[str, Any]:
        """Create the volume unless it exists. Podman would leave the labels off one that only a mount names."""
        with asking("create a volume"):
            self._engine.api.create_volume(name, labels=self._identity.labels)
        return {"Type": "volume", "Source": name, "Target": target, "VolumeOptions": {"NoCopy": not from_image}}

    def _read_only_on_the_host(self, source: Path, target: str) -> dict[str, Any]:
        """Show a file or folder through a volume that the host's own kernel keeps read-only.

        gVisor empties a file that is opened for overwriting, and only then notices that its mount is read-only.
        """
        part = {}
        if not source.is_dir():
            if version_lt(self._engine.api.api_version, "1.45"):
                raise SandboxError(
                    f"This runtime could damage {source}, which has to be mounted read-only. "
                    "Use Docker 26 or later, or another runtime."
                )
            source, part = source.resolve().parent, {"Subpath": source.resolve().name}
        name = f"{_volume_name(self._identity, str(source))}-host"
        options = {"type": "none", "o": "bind,ro", "device": str(source)}
        with asking("create a volume"):
            self._engine.api.create_volume(name, "local", options, self._identity.labels)
        mount = {"Type": "volume", "Source": name, "Target": target, "ReadOnly": True}
        return mount | {"VolumeOptions": {"NoCopy": True, **part}}

    def _fill(self, name: str, tar: Iterable[bytes], image: str) -> None:
        self._remove([name])
        loader = Container.create(self._engine, self._spec, image, [self._volume(name, EXTRA_MOUNTS)])
        try:
            loader.unpack(tar, EXTRA_MOUNTS)
        finally:
            loader.remove()

    def _find(self, name: str) -> dict[str, Any] | None:
        with asking("inspect a volume"), suppress(NotFound):
            return self._engine.api.inspect_volume(name)
        return None

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            with asking("remove a volume"), suppress(APIError):  # It is gone already, or something still uses it.
                self._engine.api.remove_volume(name)

    def _plain_path_to(self, source: Path) -> str:
        """Return the path, or a link to it if it is not UTF-8, which JSON cannot carry, or Podman would misread it."""
        is_misread = self._engine.is_podman and podman.MISREAD.search(str(source))
        if os.fsencode(source).decode(errors="replace") == str(source) and not is_misread:
            return str(source)
        link = self._identity.folder / "links" / _digest(str(source))
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(source)
        return str(link)


def _volume_name(identity: SessionIdentity, target: str) -> str:
    return f"astra-{identity.session}-{_digest(target)}"


def _digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:10]
