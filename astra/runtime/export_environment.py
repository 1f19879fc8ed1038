"""What a session ran in, as a bundle describes it and, for use offline, holds it."""

import json
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from typing import Any

from astra.bundles import image, packages
from astra.bundles.manifest import Environment, Image
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Notice
from astra.history.patches import PatchTaker
from astra.history.timeline import Checkpoint, Patch
from astra.runtime.replay_image import platform_of
from astra.sandbox import images, transfer
from astra.sandbox.engine import Engine
from astra.sessions.state import SetupState
from astra.settings import Settings
from astra.trees.copies import filtered
from astra.trees.rules import lineage
from astra.workbench.assemble import Surroundings
from astra.workbench.ground import Ground
from astra.workbench.scratch import scratch_bench
from astra.workbench.workbench import Workbench

_IDLE: dict[str, Any] = {"service": [], "env": [], "allow_host": [], "network": "allowlist", "plan": False}


class Origin:
    """`owner` keeps what is made in the store meanwhile."""

    def __init__(self, around: Surroundings, ground: Ground, settings: Settings, owner: str) -> None:
        self._around, self._ground, self._settings, self._owner = around, ground, settings, owner
        self._state = ground.session.state
        self._image = _first_image(around.engine, ground, settings)
        self._gone = "image" if not self._image else "" if ground.workspace.is_dir() else "workspace"
        """What its sandbox cannot be started without."""

    def describe(self, cancel: Cancel) -> Environment:
        settings, found, setup = self._settings, self._image or {}, self._state.setup or SetupState()
        # A replay that was kept names its image by id.
        is_default = not settings.image or images.default_name() in (settings.image, *(found.get("RepoTags") or ()))
        environment = Environment(
            image=Image(
                name=None if is_default else settings.image,
                id=found.get("Id"),
                digests=(found.get("RepoDigests") or [])[:10],
                recipe=images.recipe().decode() if is_default else None,
                platform=platform_of(found) if found else "",
            ),
            setup=setup.command if self._state.seed else None,
            setup_env=setup.env,
            hosts=sorted({*settings.allow_host, *self._approved_hosts()})[:200],
            public=settings.network == "public",
            services=settings.service,
            variables=self._state.variables,
            limits={"memory": settings.memory, "cpus": settings.cpus, "pids": settings.pids, "disk": settings.disk},
            max_output=settings.max_output,
            read_only=settings.plan,
            on_copy=settings.on_copy,
        )
        if self._gone:
            self._around.emit(Notice(f"The session's {self._gone} is gone, so no packages are listed.", "warning"))
            return environment
        with self._bench(self._ground.timeline.checkpoints) as bench:
            environment.packages = packages.installed(bench, cancel)
            environment.uid, environment.home = int(bench.sandbox.instance.user.split(":")[0]), packages.home(bench)
        return environment

    def image_parts(self, stack: ExitStack) -> tuple[str, list[tuple[str, Iterable[bytes]]]]:
        """The digest that names the image, and the members that hold it."""
        if not self._image:
            raise UsageError("The engine no longer has the session's image. Export without --with-image.")
        self._around.emit(Notice("Saving the image", "progress"))
        spool = stack.enter_context(tempfile.TemporaryFile(dir=self._around.home.folder))  # noqa: SIM115
        spool.writelines(transfer.save(self._around.engine, self._image["Id"]))
        spool.seek(0)
        config, layers = image.take_apart(stack.enter_context(tarfile.open(fileobj=spool)))  # noqa: SIM115
        return image.digest(config), [(image.CONFIG, [config]), *layers]

    def after_setup(self) -> Patch | None:
        """All that the container had before the first action, and its image lacks."""
        if self._gone or not self._image:
            return None
        with self._bench(self._ground.timeline.until(0)) as bench:
            packages.home(bench)
            bench.ground.recorder.wait(Cancel())
            bench.sandbox.provision = replace(bench.sandbox.provision, base=self._image["Id"])
            patch = PatchTaker(bench.sandbox, bench.ground.timeline, in_step=False).take()
            self._ground.trees.pin(self._owner, *filter(None, (patch.written, patch.deleted) if patch else ()))
            return patch

    def _bench(self, checkpoints: list[Checkpoint]) -> AbstractContextManager[Workbench]:
        """Of the workspace, it needs only the folders that the dependency folders are mounted in."""
        ground, quiet = self._ground, replace(self._around, emit=lambda _: None)
        above = {folder for path in ground.timeline.ever_left_out for folder in lineage(path)[:-1]}
        folders = filtered(ground.trees, self._owner, checkpoints[-1].after, lambda path, _: path in above)
        settings = self._settings.model_copy(update=_IDLE | {"image": self._image and self._image["Id"]})
        return scratch_bench(quiet, ground.timeline, checkpoints, settings, folders)

    def _approved_hosts(self) -> set[str]:
        """In a conversation, the user allows hosts as they are asked for."""
        hosts = set()
        if self._ground.session.info.mode == "interactive":
            with suppress(OSError, ValueError), (self._ground.owner.folder / "network.jsonl").open() as journal:
                for entry in map(json.loads, journal):
                    hosts |= {f"{entry['host']}:{entry['port']}"} if entry["outcome"] == "allowed" else set()
        return hosts


def _first_image(engine: Engine, ground: Ground, settings: Settings) -> dict[str, Any] | None:
    """The one that the session started from, beneath what setup made of it."""
    bases = (saved.patch.base for saved in ground.timeline.checkpoints if saved.patch)
    recorded = next(bases, ground.session.state.base)
    found = engine.image(recorded or settings.image or images.default_name())
    labels = (found and found["Config"].get("Labels")) or {}
    return engine.image(labels["astra.base"]) if ground.session.state.seed and "astra.base" in labels else found
