"""Turning mounts into what the engine takes. Volumes have fixed names, so a session finds its own again."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from astra.errors import SandboxError
from astra.sandbox.container import Container
from astra.sandbox.engine import Engine, asking
from astra.sandbox.listing import list_files
from astra.sandbox.shell import scratch_steward
from astra.sandbox.spec import Owner, Spec
from astra.workspace.view import PRIVATE, SHELF, Mount


class Volumes:
    def __init__(self, engine: Engine, spec: Spec) -> None:
        self._engine = engine
        self._spec = spec
        self._owner = spec.owner

    def describe(self, mount: Mount, image: str, *, from_image: bool = False) -> dict[str, Any]:
        if mount.source and not mount.carried:
            source = self._nameable(mount.source)
            return {"Type": "bind", "Source": source, "Target": mount.target, "ReadOnly": mount.read_only}
        name = _name(self._owner, mount.target)
        if mount.carried:
            self._fill(name, mount.carried(), image)
        elif (
            self._spec.seed
            and not self._find(name)
            and (seed := self._find(_name(self._spec.seed.owner, mount.target)))
        ):
            if self._spec.seed.overlay:
                self._overlay(name, seed)
            else:
                self._copy(name, seed["Name"], image)
        return self._volume(name, mount.target, from_image=from_image) | {"ReadOnly": mount.read_only}

    def upper(self, mount: dict[str, Any]) -> Path:
        """Where the engine puts what is written to a volume, given its entry in a container's `Mounts`."""
        upper = self._find(f"{mount['Name']}-upper") if self._spec.seed else None
        return Path(upper["Mountpoint"] if upper else mount["Source"])

    def untouched(self, mount: dict[str, Any], image: str) -> Callable[[], bytes] | None:
        """If a volume is seen to hold just what its seed does, a way to list that later, whatever is written meanwhile.

        Listing a large dependency folder takes longer than all the rest of a start, and most runs never change it.
        """
        seed, root = self._spec.seed, mount["Destination"]
        try:
            if not (seed and seed.overlay and self._find(f"{mount['Name']}-upper")) or os.listdir(self.upper(mount)):
                return None
        except OSError:
            return None

        @cache
        def listed() -> bytes:
            lower = self._volume(_name(seed.owner, root), root) | {"ReadOnly": True}
            with scratch_steward(self._engine, self._spec, image, [lower]) as steward:
                return list_files(steward, [root], [])

        return listed

    def can_overlay(self, image: str) -> bool:
        """Rootless engines on older kernels cannot, nor can any whose own folder is an overlay."""
        name = _name(self._owner, "trial")
        try:
            self._overlay(name, self._create(f"{name}-lower"))
            with scratch_steward(self._engine, self._spec, image, [self._volume(name, f"{PRIVATE}/trial")]) as steward:
                steward.call("mkdir", f"{PRIVATE}/trial/writable")
        except SandboxError:
            return False
        finally:
            self._remove(name + part for part in ("", "-lower", "-upper", "-work"))
        return True

    def discard(self, targets: Iterable[str]) -> None:
        parts = ("", "-upper", "-work") if self._spec.seed and self._spec.seed.overlay else ("",)
        self._remove(_name(self._owner, target) + part for target in targets for part in parts)

    def existing(self, targets: Iterable[str]) -> list[str]:
        return [target for target in targets if self._find(_name(self._owner, target))]

    def discard_all(self) -> None:
        with asking("list volumes"):
            found = self._engine.api.volumes(self._owner.filters)["Volumes"] or []
        self._remove(volume["Name"] for volume in found)

    def _volume(self, name: str, target: str, *, from_image: bool = False) -> dict[str, Any]:
        options = {"Labels": self._owner.labels, "NoCopy": not from_image}
        return {"Type": "volume", "Source": name, "Target": target, "VolumeOptions": options}

    def _overlay(self, name: str, lower: dict[str, Any]) -> None:
        folders = {"lower": lower, "upper": self._create(f"{name}-upper"), "work": self._create(f"{name}-work")}
        options = ",".join(f"{role}dir={volume['Mountpoint']}" for role, volume in folders.items())
        self._create(name, type="overlay", device="overlay", o=options)

    def _fill(self, name: str, tar: Iterable[bytes], image: str) -> None:
        self._remove([name])
        loader = Container.create(self._engine, self._spec, image, [self._volume(name, SHELF)])
        try:
            loader.unpack(tar, SHELF)
        finally:
            loader.remove()

    def _copy(self, name: str, seed: str, image: str) -> None:
        mounts = [self._volume(seed, f"{PRIVATE}/from"), self._volume(name, f"{PRIVATE}/to")]
        try:
            with scratch_steward(self._engine, self._spec, image, mounts) as steward:
                steward.call("cp", "-a", f"{PRIVATE}/from/.", f"{PRIVATE}/to", timeout=3600)
        except SandboxError:
            self._remove([name])
            raise

    def _create(self, name: str, **options: str) -> dict[str, Any]:
        with asking("create a volume"):
            return self._engine.api.create_volume(name, driver_opts=options, labels=self._owner.labels)

    def _find(self, name: str) -> dict[str, Any] | None:
        with asking("inspect a volume"), suppress(NotFound):
            return self._engine.api.inspect_volume(name)
        return None

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            with asking("remove a volume"), suppress(APIError):  # It is gone already, or something still uses it.
                self._engine.api.remove_volume(name)

    def _nameable(self, source: Path) -> str:
        """The engine's API is JSON, which cannot carry a path that is not UTF-8. A link to that path it can."""
        if os.fsencode(source).decode(errors="replace") == str(source):
            return str(source)
        link = self._owner.folder / "links" / _digest(str(source))
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(source)
        return str(link)


def _name(owner: Owner, target: str) -> str:
    return f"astra-{owner.session}-{_digest(target)}"


def _digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:10]
