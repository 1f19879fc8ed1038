"""Running an action. The agent's, a check's, a setup's and a service's all go through here."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.mounts import PRIVATE
from astra.base.text import listed
from astra.cancel import Cancel
from astra.events import Notice
from astra.messages import Result
from astra.sandbox.exec import packages
from astra.sandbox.exec.output import Show
from astra.sandbox.exec.running_container import BlindEngineError
from astra.sandbox.exec.scripts import script
from astra.sandbox.facts import Facts
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.workbench.history.timeline import Author, ContainerDelta
from astra.workbench.parts import Parts
from astra.workbench.persistence import Persistence

_HELPERS = ("astra-edit", "astra-install")


@dataclass(frozen=True)
class Action:
    command: str
    timeout: float | None
    show: Show = discard
    max_output: int = 0
    """0 means as much as the settings say."""
    author: Author = "agent"


class Executor:
    """A sandbox together with its workspace and its network. `on_restart` is called as a restart begins."""

    def __init__(
        self, parts: Parts, *, is_the_sessions: bool = True, on_restart: Callable[[], object] = discard
    ) -> None:
        self.sandbox = Sandbox(parts.engine, parts.spec, self, parts.emit)
        self.services: Sequence[str] = parts.settings.service if is_the_sessions else ()
        self._parts, self._workspace, self._network = parts, parts.workspace, parts.network
        self._on_restart, self._has_started, self._cancel = on_restart, False, Cancel()
        is_kept = is_the_sessions and self._workspace.is_checkpointed
        self._persistence = Persistence(self._workspace.timeline, self.sandbox, parts.emit) if is_kept else None

    def start(self, cancel: Cancel, on_facts: Callable[[Facts], object] = discard) -> None:
        base, self._cancel = self._persistence.prepare() if self._persistence else None, cancel
        try:
            self.sandbox.start(base, on_facts)
        except BlindEngineError as error:
            self._workspace.use_volume(error)
            self.sandbox.start(base, on_facts)
        finally:
            self._cancel = Cancel()

    def get_ready(self, cancel: Cancel) -> str:
        """Make sure that the container and its network work. Returns what to tell the model, if anything."""
        note = self.sandbox.revive()
        if self._workspace.needs_restart():
            self.sandbox.restart("its mode changed")
        if problem := self._network.ensure_ready(cancel):
            self._parts.emit(Notice(problem, "warning"))
        return note

    def run(self, action: Action, cancel: Cancel) -> Result:
        """Failing is a result. Only an engine that cannot be brought back raises."""
        note = self.get_ready(cancel)
        command = self._workspace.before_action(action.command, action.author, cancel)
        cancel.check()
        outcome = self.sandbox.execute(command, action.timeout, cancel, action.show, action.max_output)
        self._workspace.after_action()
        return outcome.noting(note)

    def install(self, names: list[str], timeout: float | None, cancel: Cancel, show: Show) -> Result:
        """The network opens for the whole container, so nothing of the agent's may be running meanwhile."""
        note, running = self.get_ready(cancel), self.sandbox.running
        had_jobs = running.end_jobs()
        running.kill_everyone()
        with self._network.public_step():
            self._network.ensure_ready(cancel)
            outcome = packages.install(self.sandbox, names, self._network.env, timeout, cancel, show)
        if running is self.sandbox.running:
            self._start_services()
        return outcome.noting("Background jobs were ended for the install." if had_jobs else "", note)

    def blocked_hosts(self) -> str:
        blocked = [str(host) for host in self._network.take_blocked()]
        return f"The network is closed to {listed(blocked)}. Only the user can allow a host." if blocked else ""

    def record(self, step: int, *, everything: bool = False) -> None:
        """Take a checkpoint of the container's files and the workspace."""
        delta: ContainerDelta | None = self._persistence.recorder.take() if self._persistence else None
        try:
            self._workspace.record(step, delta, everything=everything)
        except BaseException:
            self.lose_step()
            raise

    def lose_step(self) -> None:
        """No checkpoint holds the container's last changes, so the next delta must be whole or the engine keep them."""
        if self._persistence:
            self._persistence.recorder.in_step = False

    def stop(self, *, commit: bool = True) -> None:
        if self._persistence:
            self._persistence.stop()
        else:
            self.sandbox.stop(commit=commit and self._parts.spec.tracked)
        self._workspace.stopped()

    @property
    def root(self) -> Path:
        return self._workspace.root

    def mounts(self) -> list[Mount]:
        if self._has_started:
            self._on_restart()
        return self._workspace.mounts(self._cancel, is_restart=self._has_started)

    def furnish(self) -> None:
        self._has_started, running = True, self.sandbox.running
        self._network.attach(running.container)
        if self._persistence:
            self._persistence.started()
        for path, data in self._network.files.items():
            running.root_shell.call("put", path, data.decode())
        for name in _HELPERS:
            running.root_shell.call("put", f"{PRIVATE}/bin/{name}", script(name), "755")
        self._workspace.attach(self.sandbox)
        self._start_services()

    def _start_services(self) -> None:
        """A service that brought the sandbox down would only do so again, so this restarts nothing."""
        running = self.sandbox.running
        for number, command in enumerate(self.services, 1):
            self._network.ensure_ready(self._cancel)
            job = f"(eval {shlex.quote(command)}) >>/tmp/astra-service-{number}.log 2>&1 &"
            running.runner.ready()
            running.execute(job, self._parts.settings.timeout or None, Cancel(), discard)
