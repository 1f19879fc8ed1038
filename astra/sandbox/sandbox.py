"""A sandbox: a container that is restarted when it misbehaves, and whose files outlast a stop."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.base.text import size
from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop
from astra.events import Emit, Notice
from astra.messages import Result
from astra.sandbox.changes.layer import Layer
from astra.sandbox.changes.tracker import track
from astra.sandbox.disk import DiskWatch, written_since
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.limits import warn_if_unenforced
from astra.sandbox.engine.provision import ProvisionedContainer, provision_container
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.exec.output import Show
from astra.sandbox.exec.running_container import RunningContainer, choose_user
from astra.sandbox.exec.shell import ShellCallError, ShellLostError
from astra.sandbox.facts import Facts, FactsCache
from astra.sandbox.mounts import Mount, StartHooks
from astra.sandbox.services import Services
from astra.sandbox.spec import Spec

_MAX_DISK_TRIPS = 3


class Sandbox:
    """The first three attributes exist once it has started, and each restart replaces them."""

    running: RunningContainer
    facts: Facts
    provisioned: ProvisionedContainer

    def __init__(self, engine: Engine, spec: Spec, hooks: StartHooks, emit: Emit) -> None:
        self.engine, self.spec = engine, spec
        self.layers: dict[str, Layer] = {}
        """The root filesystem and each volume, by path. It is empty if the image lacks the tools to list its files."""
        self.is_running = False
        self.restarts = 0
        self.kept_bytes = 0
        """The disk space that the snapshot and the volumes take. It is known after `stop`."""
        self.was_removed = False
        """Someone removed the previous container, so this one has only the files of the last snapshot."""
        self.services = Services(engine, spec, emit)
        self._hooks, self._emit = hooks, emit
        self._mounts: list[Mount] = []
        self._has_inherited_changes = False
        """The container is left over from an earlier run, whose changes no scan will report."""
        self._watchdog: DiskWatch | None = None
        self._reported_trips = 0
        self._first_started_at = 0.0

    def start(self, cancel: Cancel, base: str | None = None, on_facts: Callable[[Facts], object] = discard) -> None:
        """`base` is the image to use if the session has no snapshot. `on_facts` is called as early as it can be."""
        self._start_container(cancel, base, on_facts)
        is_local = self.engine.is_local
        disks = [self._hooks.workspace_folder, *([Path(self.engine.info["DockerRootDir"])] if is_local else [])]
        self._watchdog = DiskWatch(
            self.spec.resources.disk, disks, self._disk_used, self._stop_container, has_remote_disk=not is_local
        )
        self._track_changes()
        self._hooks.after_start(cancel)
        background(warn_if_unenforced, self.running.container, self.spec.resources, self.running.root_shell, self._emit)

    def revive(self) -> str:
        """Make sure that an action can run, by a restart if need be. Return what to tell the model, if anything."""
        if self._watchdog:
            self._watchdog.check()
        try:
            self.running.runner.ensure_ready(has_no_jobs=self.running.is_idle)
        except ShellLostError:
            return self.restart("it had stopped answering")
        return ""

    def execute(self, script: str, timeout: float | None, cancel: Cancel, show: Show, max_output: int) -> Result:
        """Run one action, after `revive`. SandboxError is raised only if the container cannot be restarted."""
        if "\0" in script:
            return Result("", -1, "Nothing ran: a shell script cannot hold a NUL character.")
        outcome = self.running.execute(script, timeout, cancel, show, max_output)
        if self.running.needs_restart:
            return outcome.noting(self.restart("it died, or a process in it could not be killed"))
        return outcome

    def restart(self, reason: str) -> str:
        """End every process and start again with the same files. Return what to tell the model."""
        self.running.close()
        reason, previous = self._limit_that_stopped_it() or reason, self.running.container.id
        self.restarts += 1
        self._start_container(Cancel(), is_restart=True)
        was_removed = self.was_removed
        if self.running.container.id != previous:
            self._track_changes()
        self._hooks.after_start(Cancel())
        if was_removed:
            return f"The sandbox was removed and rebuilt. The very last changes outside {WORKSPACE} may be lost."
        return f"The sandbox was restarted because {reason}. Files are kept, but background jobs have ended."

    def stop(self, *, commit: bool = True) -> bool:
        """End every process, keep the image's volumes, and say whether the root filesystem had changed.

        With `commit`, a changed root filesystem becomes the session's snapshot. Otherwise it is dropped, and only the
        changes that a scan has already found count.
        """
        if self._watchdog:
            self._watchdog.close()
        with suppress(SandboxError):  # The sandbox's files matter more, and `astra gc` removes whatever is left.
            self.services.remove()
        if not self.is_running:
            return False
        changed = True
        with suppress(SandboxError):
            self.running.end_jobs()
            changed = self._has_root_changed(scan=commit)
        self.is_running = False
        self.running.close()
        if changed and commit:
            self._commit()
        else:
            self.running.container.remove()
        temporary = [mount.target for mount in self._mounts if mount.is_volume]
        Volumes(self.engine, self.spec).discard(temporary)
        volumes = (layer for root, layer in self.layers.items() if root not in ("/", *temporary))
        self.kept_bytes = sum(layer.size(everything=True) for layer in volumes)
        self.kept_bytes += Snapshots(self.engine, self.spec.identity).size()
        return changed

    def _limit_that_stopped_it(self) -> str:
        """Return the reason for a restart if the disk or the memory limit was the cause, and otherwise nothing."""
        if watchdog := self._watchdog:
            watchdog.check()
        details = self.running.container.inspect()
        if watchdog and watchdog.trips > self._reported_trips:
            self._reported_trips = watchdog.trips
            if watchdog.trips >= _MAX_DISK_TRIPS:
                raise Stop(Status.LIMITS_EXCEEDED, "The sandbox keeps passing its disk limit. Raise it with --disk.")
            return f"it took more than its {size(watchdog.limit)} of disk. Delete what is not needed"
        if details and not details["State"]["Running"] and details["State"]["OOMKilled"]:
            return "it ran out of memory"
        return ""

    def _commit(self) -> None:
        container, root = self.running.container, None if self._has_inherited_changes else self.layers.get("/")
        container.stop()
        if (root.size() if root else container.written()) > self.spec.resources.disk:
            self._emit(Notice("A snapshot would pass --disk, so the stopped container is kept instead.", "warning"))
        else:
            self._emit(Notice("Saving the sandbox's files", "progress"))
            Snapshots(self.engine, self.spec.identity).take(container)

    def _has_root_changed(self, *, scan: bool) -> bool:
        if not self.layers:
            return True
        if scan:
            self.layers["/"].scan(self.running.root_shell)
        return self._has_inherited_changes or self.layers["/"].changed

    def _start_container(
        self,
        cancel: Cancel,
        base: str | None = None,
        on_facts: Callable[[Facts], object] = discard,
        *,
        is_restart: bool = False,
    ) -> None:
        self.services.remove()
        previous = self.running.container.id if self.is_running else None
        if previous:
            self.running.container.stop()
        self.is_running = False
        leftovers = Snapshots(self.engine, self.spec.identity).containers()
        for leftover in leftovers:
            leftover.stop()
        self._mounts = self._hooks.before_start(cancel, is_restart=is_restart)
        self._first_started_at = self._first_started_at or time.time()
        self.provisioned = provision_container(self.engine, self.spec, self._mounts, leftovers, base, self._emit)
        is_new = self.provisioned.container.id != previous
        self.was_removed = bool(previous) and not self.provisioned.has_leftover_files
        if is_new:
            self._has_inherited_changes = self.provisioned.reused
        user = choose_user(self.spec, self._hooks.workspace_folder, rootless=self.engine.has("rootless"))
        self.running = RunningContainer(self.provisioned.container, self.spec, user)
        cache = FactsCache(self.spec, self.provisioned, user)
        if known := cache.read():
            on_facts(known)
        self._open(known, check_mount=is_new)
        self.is_running = True
        if not known:
            on_facts(self.facts)
            cache.write(self.facts)

    def _open(self, known: Facts | None, *, check_mount: bool) -> None:
        """Start the container and its shells. If that fails, it is removed, unless it has an earlier run's files."""
        try:
            self.running.container.start()
            self._hooks.once_running()
            self.running.open([m.target for m in self._mounts if m.is_volume and not m.read_only])
            self.facts = known or self.running.read_facts()
            if check_mount and self._mounts and (workspace := self._mounts[0]).source and not workspace.is_volume:
                self.running.check_mount(workspace.source, writable=not workspace.read_only)
        except BaseException:
            self.running.close()
            if self.provisioned.reused:
                self.running.container.stop()
            else:
                self.running.container.remove()
            raise

    def _track_changes(self) -> None:
        if self.spec.tracked:
            self.layers = {}
            untracked = {mount.target for mount in self._mounts if mount.target.startswith(EXTRA_MOUNTS)}
            with suppress(ShellCallError):
                self.layers = track(self.running, self.spec, self.provisioned, untracked)

    def _disk_used(self) -> int | None:
        """Return the bytes that the sandbox has written, or None if a part of the workspace cannot be read."""
        if (total := written_since(self._hooks.workspace_folder, self._first_started_at)) is None:
            return None
        total += self.running.container.written() + self.services.written()
        with suppress(SandboxError):
            volumes = (layer for root, layer in self.layers.items() if root != "/")
            in_volumes = sum(layer.size(self.running.root_shell) for layer in volumes)
            total += in_volumes + self.running.process_control.deleted_but_open_bytes()
        return total

    def _stop_container(self) -> None:
        self.services.kill()
        self.running.container.stop()
