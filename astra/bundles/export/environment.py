"""Describes the image and settings that a session ran with, and collects what an offline replay needs of them."""

import json
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from astra.base.callbacks import discard
from astra.bundles.export.steps import dependency_changes
from astra.bundles.format import image, packages
from astra.bundles.format.fetched import Fetched
from astra.bundles.format.manifest import Environment, Image
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Notice
from astra.sandbox.engine import images, transfer
from astra.sandbox.engine.client import Engine
from astra.settings import Settings
from astra.storage.sessions.state import SetupState
from astra.storage.trees.objects import EMPTY
from astra.workbench.assemble import RunContext
from astra.workbench.history.timeline import Checkpoint, Timeline
from astra.workbench.scratch import scratch_workbench
from astra.workbench.workbench import Workbench

_INERT_SETTINGS: dict[str, Any] = {
    "service": [],
    "env": [],
    "allow_host": [],
    "network": "allowlist",
    "plan": False,
    "compose": False,
}


class SessionEnvironment:
    """Inspects a session's sandbox. New objects in the store are pinned under `owner`."""

    def __init__(self, context: RunContext, timeline: Timeline, settings: Settings, owner: str) -> None:
        self._context, self._timeline, self._settings, self._owner = context, timeline, settings, owner
        self._state = timeline.session.state
        self._image = _base_image(context.engine, timeline, settings)
        has_workspace = Path(timeline.session.header.workspace or "").is_dir()
        self._missing = "image" if not self._image else "" if has_workspace else "workspace"
        """Names what the sandbox can no longer start without: "image", "workspace", or "" if nothing is missing."""

    def describe(self, cancel: Cancel) -> Environment:
        """Build the manifest's `environment`. This starts a scratch sandbox to list the installed packages."""
        settings, found, setup = self._settings, self._image or {}, self._state.sandbox.setup or SetupState()
        # A replay that was kept names its image by id.
        tags = [
            tag.removeprefix("localhost/").removeprefix("docker.io/library/") for tag in found.get("RepoTags") or ()
        ]
        is_default = not settings.image or images.default_name() in (settings.image, *tags)
        environment = Environment(
            image=Image(
                name=None if is_default else settings.image,
                id=found.get("Id"),
                digests=(found.get("RepoDigests") or [])[:10],
                recipe=images.recipe().decode() if is_default else None,
                platform=image.platform_of(found) if found else "",
            ),
            setup=setup.command if self._state.sandbox.cached_setup else None,
            setup_env=setup.env,
            time_zone=self._state.time_zone,
            hosts=sorted({*settings.allow_host, *self._approved_hosts()})[:200],
            public=settings.network == "public",
            services=settings.service,
            variables=self._state.variables,
            limits={"memory": settings.memory, "cpus": settings.cpus, "pids": settings.pids, "disk": settings.disk},
            max_output=settings.max_output,
            read_only=settings.plan,
            on_copy=settings.on_copy,
        )
        if self._missing:
            self._context.emit(Notice(f"The session's {self._missing} is gone, so no packages are listed.", "warning"))
            return environment
        with self._workbench(self._timeline.checkpoints) as workbench:
            environment.packages = packages.installed(workbench, cancel)
            environment.uid, environment.home = int(workbench.user.split(":")[0]), packages.home(workbench)
        return environment

    def save_image(self, stack: ExitStack) -> tuple[str, list[tuple[str, Iterable[bytes]]]]:
        """Save the image to a temporary file on `stack`. Returns its digest, and the bundle members that hold it."""
        if not self._image:
            raise UsageError("The engine no longer has the session's image. Export without --with-image.")
        self._context.emit(Notice("Saving the image", "progress"))
        spool = stack.enter_context(tempfile.TemporaryFile(dir=self._context.home.folder))  # noqa: SIM115
        spool.writelines(transfer.save(self._context.engine, self._image["Id"]))
        spool.seek(0)
        config, layers = image.split_saved_image(stack.enter_context(tarfile.open(fileobj=spool)))  # noqa: SIM115
        return image.digest(config), [(image.CONFIG, [config]), *layers]

    def after_setup(self) -> Fetched | None:
        """Return what set-up added to the image and the dependency folders, or None if that cannot be recovered."""
        if self._missing or not self._image:
            return None
        with self._workbench(start := self._timeline.until(0)) as workbench:
            if not (delta := workbench.changes_since_image(self._image["Id"])):
                return None
            files = dependency_changes(workbench.timeline, workbench.timeline.checkpoints[: len(start)])
            kept = (delta.written, delta.deleted, workbench.timeline.checkpoints[len(start) - 1].sandbox)
            self._timeline.trees.pin(self._owner, *filter(None, kept))
            return Fetched([delta], files)

    def _workbench(self, checkpoints: list[Checkpoint]) -> AbstractContextManager[Workbench]:
        """Open a scratch sandbox at these checkpoints. It gets the dependency folders, but no project files."""
        quiet = replace(self._context, emit=discard)
        settings = self._settings.model_copy(update=_INERT_SETTINGS | {"image": self._image and self._image["Id"]})
        return scratch_workbench(quiet, self._timeline, checkpoints, settings, Cancel(), EMPTY)

    def _approved_hosts(self) -> set[str]:
        """Read from the network log which hosts were allowed, since in a chat the user approves them one by one."""
        hosts = set()
        if self._timeline.session.info.mode == "interactive":
            with (
                suppress(OSError, ValueError),
                (self._context.home.identity(self._timeline.session.id).folder / "network.jsonl").open() as log,
            ):
                for entry in map(json.loads, log):
                    hosts |= {f"{entry['host']}:{entry['port']}"} if entry["outcome"] == "allowed" else set()
        return hosts


def _base_image(engine: Engine, timeline: Timeline, settings: Settings) -> dict[str, Any] | None:
    """Return the engine's description of the image that the session started from, before any set-up."""
    bases = (saved.delta.base for saved in timeline.checkpoints if saved.delta)
    recorded = next(bases, timeline.session.state.sandbox.base)
    found = engine.image(recorded or settings.image or images.default_name())
    labels = (found and found["Config"].get("Labels")) or {}
    return (
        engine.image(labels["astra.base"])
        if timeline.session.state.sandbox.cached_setup and "astra.base" in labels
        else found
    )
