"""One session's sandbox: started, kept under control, and stopped with its files kept."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.base.text import size
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop
from astra.events import Emit, Notice
from astra.messages import Result
from astra.sandbox.changes.layer import Layer
from astra.sandbox.changes.tracker import track
from astra.sandbox.disk import DiskWatch, written_since
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.container import unenforced
from astra.sandbox.engine.provision import Provision, provide
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.exec.output import Show
from astra.sandbox.exec.running_container import RunningContainer, choose_user
from astra.sandbox.exec.shell import ShellCallError, ShellLostError
from astra.sandbox.facts import Facts, FactsNote
from astra.sandbox.mounts import Mount, View
from astra.sandbox.spec import Spec

_MAX_DISK_TRIPS = 3


class Sandbox:
    running: RunningContainer
    facts: Facts
    provision: Provision

    def __init__(self, engine: Engine, spec: Spec, view: View, emit: Emit) -> None:
        self.engine, self.spec, self.view = engine, spec, view
        self.mounts: list[Mount] = []
        self.layers: dict[str, Layer] = {}
        """By root. There are none if the image lacks the tools to list its files."""
        self.is_running = False
        self.kept_bytes = 0
        """What the snapshot and the volumes take, once stopped."""
        self.was_removed = False
        """Someone removed the last container, so this one has only the files of the last snapshot."""
        self._emit = emit
        self._unsaved = False
        self._disk: DiskWatch | None = None
        self._trips_told = 0
        self._began = 0.0

    def start(self, base: str | None = None, on_facts: Callable[[Facts], object] = discard) -> None:
        """`base` overrides the image that a new session starts from. `on_facts` is called as early as it can be."""
        if lacking := unenforced(self.engine):
            self._emit(Notice(f"This engine cannot enforce the {' or '.join(lacking)} limit.", "warning"))
        self._boot(base, on_facts)
        local = self.engine.is_local
        disks = [self.view.root, *([Path(self.engine.info["DockerRootDir"])] if local else [])]
        self._disk = DiskWatch(self.spec.resources.disk, disks, self._measure, self._halt, blind=not local)
        self._furnish(is_new=True)

    def run(
        self, script: str, timeout: float | None, cancel: Cancel, show: Show = discard, max_output: int = 0
    ) -> Result:
        """Run one action. Failing is a result; only an engine that cannot be brought back raises."""
        note = self.revive()
        return self.execute(script, timeout, cancel, show, max_output).noting(note)

    def execute(self, script: str, timeout: float | None, cancel: Cancel, show: Show, max_output: int) -> Result:
        """As `run`, for a caller that has just called `revive`."""
        if "\0" in script:
            return Result("", -1, "Nothing ran: a shell script cannot hold a NUL character.")
        outcome = self.running.execute(script, timeout, cancel, show, max_output)
        if self.running.broken:
            return outcome.noting(self.restart("it died, or a process in it could not be killed"))
        return outcome

    def revive(self) -> str:
        """Make sure that an action can run. Returns what to tell the model, if anything."""
        if self._disk:
            self._disk.check()
        try:
            self.running.runner.ready(undisturbed=self.running.is_idle)
        except ShellLostError:
            return self.restart("it had stopped answering")
        return ""

    def restart(self, reason: str) -> str:
        """The last resort, which keeps the files. Returns what to tell the model."""
        self.running.close()
        if self._disk:
            self._disk.check()
        state = self.running.container.inspect()
        if self._disk and self._disk.trips > self._trips_told:
            self._trips_told = self._disk.trips
            reason = f"it took more than its {size(self._disk.limit)} of disk. Delete what is not needed"
            if self._disk.trips >= _MAX_DISK_TRIPS:
                raise Stop(Status.LIMITS_EXCEEDED, "The sandbox keeps passing its disk limit. Raise it with --disk.")
        elif state and not state["State"]["Running"] and state["State"]["OOMKilled"]:
            reason = "it ran out of memory"
        previous = self.running.container.id
        self._boot()
        was_removed = self.was_removed
        self._furnish(is_new=self.running.container.id != previous)
        if was_removed:
            return f"The sandbox was removed and rebuilt. The very last changes outside {WORKSPACE} may be lost."
        return f"The sandbox was restarted because {reason}. Files are kept, but background jobs have ended."

    def touched_by_root(self) -> None:
        """Call after changing the container's files as root, so that the next scan looks everywhere."""
        for layer in self.layers.values():
            layer.touched_by_root()

    def stop(self, *, commit: bool = True) -> bool:
        """End every process and keep the image's volumes. Says whether the root filesystem had changed.

        If so, it becomes the new snapshot. Without `commit` it is dropped, since the caller has it or needs it not.
        """
        if self._disk:
            self._disk.close()
        if not self.is_running:
            return False
        changed = True
        with suppress(SandboxError):
            changed = self._has_changed()
        self.is_running = False
        self.running.close()
        if changed and commit:
            self._commit()
        else:
            self.running.container.remove()
        spare = [mount.target for mount in self.mounts if mount.carried or not mount.source]
        Volumes(self.engine, self.spec).discard(spare)
        volumes = (layer for root, layer in self.layers.items() if root not in ("/", *spare))
        self.kept_bytes = sum(layer.size(everything=True) for layer in volumes)
        self.kept_bytes += Snapshots(self.engine, self.spec.identity).size()
        return changed

    def _commit(self) -> None:
        container, root = self.running.container, None if self._unsaved else self.layers.get("/")
        container.stop()
        if (root.size() if root else container.written()) > self.spec.resources.disk:
            self._emit(Notice("A snapshot would pass --disk, so the stopped container is kept instead.", "warning"))
        else:
            self._emit(Notice("Saving the sandbox's files", "progress"))
            Snapshots(self.engine, self.spec.identity).take(container)

    def _has_changed(self) -> bool:
        """Whether the root filesystem needs a new snapshot."""
        self.running.end_jobs()
        if not self.layers:
            return True
        self.layers["/"].scan(self.running.root_shell)
        return self._unsaved or self.layers["/"].changed

    def _boot(self, base: str | None = None, on_facts: Callable[[Facts], object] = discard) -> None:
        previous = self.running.container.id if self.is_running else None
        if previous:
            self.running.container.stop()
        self.is_running = False
        leftovers = Snapshots(self.engine, self.spec.identity).containers()
        for leftover in leftovers:
            leftover.stop()
        self.mounts = self.view.mounts()
        self._began = self._began or time.time()
        self.provision = provide(self.engine, self.spec, self.mounts, leftovers, base, self._emit)
        container, is_new = self.provision.container, self.provision.container.id != previous
        self.was_removed = bool(previous) and not self.provision.salvaged
        if is_new:
            self._unsaved = self.provision.reused
        user = choose_user(self.spec, self.view.root, rootless=self.engine.has("rootless"))
        self.running = RunningContainer(container, self.spec, user)
        note = FactsNote(self.spec, self.provision, user)
        if recalled := note.read():
            on_facts(recalled)
        try:
            self.facts = self.running.open(
                [m.target for m in self.mounts if not m.read_only and (m.carried or not m.source)]
            )
            if is_new and self.mounts and (root := self.mounts[0]).source and not root.carried:
                self.running.check_mount(root.source, writable=not root.read_only)
        except BaseException:
            self.running.close()
            if self.provision.reused:
                container.stop()
            else:
                container.remove()
            raise
        self.is_running = True
        if not recalled:
            on_facts(self.facts)
            note.write(self.facts)

    def _furnish(self, *, is_new: bool) -> None:
        if is_new and self.spec.tracked:
            self.layers = {}
            ours = {mount.target for mount in self.mounts if mount.target.startswith(EXTRA_MOUNTS)}
            with suppress(ShellCallError):
                self.layers = track(self.running, self.spec, self.provision, ours)
        self.view.furnish()

    def _measure(self) -> int | None:
        if (total := written_since(self.view.root, self._began)) is None:
            return None
        total += self.running.container.written()
        with suppress(SandboxError):
            volumes = (layer for root, layer in self.layers.items() if root != "/")
            total += (
                sum(layer.size(self.running.root_shell) for layer in volumes) + self.running.process_control.held_open()
            )
        return total

    def _halt(self) -> None:
        self.running.container.stop()
