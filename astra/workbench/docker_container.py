"""A session's container on Docker: the sandbox, joined to the workspace, the network and the checkpoints."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.events import Notice
from astra.messages import Result
from astra.sandbox.exec import packages
from astra.sandbox.exec.output import Show
from astra.sandbox.exec.running_container import MountError
from astra.sandbox.exec.terminal import attach
from astra.sandbox.facts import Facts
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.services import remove_services
from astra.workbench.history import deltas
from astra.workbench.history.timeline import ContainerDelta
from astra.workbench.parts import Parts
from astra.workbench.persistence import Persistence

if TYPE_CHECKING:
    from astra.sandbox.exec.piped_program import Pipe
    from astra.workbench.own_skills import OwnSkills


class DockerContainer:
    """`SessionContainer` describes the methods. A container `for_setup` has no services and records no deltas."""

    def __init__(self, parts: Parts, *, for_setup: bool = False) -> None:
        self._parts, self._workspace, self._network = parts, parts.workspace, parts.network
        spec = replace(parts.spec, time_zone=None) if for_setup else parts.spec  # Other sessions share its result.
        self.sandbox = Sandbox(parts.engine, spec, hooks=self, emit=parts.emit)
        self.services: Sequence[str] = () if for_setup else parts.settings.service
        self._declared_services = [] if for_setup else self._workspace.session.state.sandbox.services
        self._own_skills = None if for_setup else _own_skills(parts)
        is_recorded = self._workspace.is_checkpointed and not for_setup
        self._persistence = Persistence(self._workspace.timeline, self.sandbox, parts.emit) if is_recorded else None

    @property
    def facts(self) -> Facts:
        return self.sandbox.facts

    @property
    def user(self) -> str:
        return self.sandbox.running.user

    @property
    def restarts(self) -> int:
        return self.sandbox.restarts

    @property
    def kept_bytes(self) -> int:
        return self.sandbox.kept_bytes

    def start(self, cancel: Cancel, on_facts: Callable[[Facts], object] = discard) -> None:
        if self._workspace.session.state.sandbox.container == "open":  # A crash may have left some.
            remove_services(self._parts.engine, self._parts.spec.identity)
        base = self._persistence.before_start() if self._persistence else None
        try:
            self.sandbox.start(cancel, base, on_facts)
        except MountError as error:
            self._workspace.use_volume(error)
            self.sandbox.start(cancel, base, on_facts)

    def revive(self) -> str:
        return self.sandbox.revive()

    def restart(self, reason: str) -> str:
        return self.sandbox.restart(reason)

    def execute(self, script: str, timeout: float | None, cancel: Cancel, show: Show, max_output: int) -> Result:
        return self.sandbox.execute(script, timeout, cancel, show, max_output)

    def install(self, names: Sequence[str], timeout: float | None, cancel: Cancel, show: Show) -> Result:
        # The network opens for the whole container, so no process of the agent's may be running meanwhile.
        had_jobs, restarts = self.end_jobs(), self.restarts
        self.sandbox.running.kill_all_user_processes()
        self.sandbox.services.stop()
        with self._network.public_step():
            if problem := self._network.ensure_ready(cancel):
                self._parts.emit(Notice(problem, "warning"))
            outcome = packages.install(self.sandbox, names, self._network.env, timeout, cancel, show)
        if self.restarts == restarts:  # A restart has already started them.
            self._start_services(Cancel())
        return outcome.noting("Background jobs were ended for the install." if had_jobs else "")

    def spawn(self, command: Sequence[str], env: Mapping[str, str], folder: str) -> "Pipe":
        from astra.sandbox.exec.piped_program import PipedProgram

        return PipedProgram(self.sandbox.running, command, env, folder)

    def query(self, command: str) -> str:
        runner = self.sandbox.running.runner
        runner.ensure_ready()
        return runner.query(command)

    def save_output(self, data: bytes) -> str | None:
        return self.sandbox.running.save_output(data)

    def terminal(self) -> Callable[[], int]:
        return partial(attach, self.sandbox.running)

    def has_jobs(self) -> bool:
        running = self.sandbox.running
        return not running.is_idle and (running.needs_restart or running.has_jobs())

    def end_jobs(self) -> bool:
        return self.sandbox.running.end_jobs()

    def take_delta(self) -> ContainerDelta | None:
        return self._persistence.recorder.take() if self._persistence else None

    def mark_unrecorded(self) -> None:
        if self._persistence:
            self._persistence.recorder.is_complete = False

    def apply_delta(self, delta: ContainerDelta, moved: Mapping[str, str | None]) -> None:
        deltas.restore(self.sandbox, self._workspace.timeline.trees, [delta], moved)
        # The delta may have replaced /etc/passwd with one that lacks the sandbox's user.
        self.sandbox.running.root_shell.call("prepare", *self.user.split(":"))

    def changes_since_image(self, image: str) -> ContainerDelta | None:
        self.sandbox.provisioned = replace(self.sandbox.provisioned, base=image)
        return deltas.DeltaRecorder(self.sandbox, self._workspace.timeline, is_complete=False).take()

    def stop(self, *, commit: bool = True) -> None:
        """A setup that has failed passes `commit=False`, which drops its container's files."""
        if self._persistence:
            self._persistence.stop()
        else:
            self.sandbox.stop(commit=commit and self._parts.spec.tracked)
        if self._own_skills:
            self._own_skills.remove()

    # The sandbox calls the next four, which make up `StartHooks`.

    @property
    def workspace_folder(self) -> Path:
        return self._workspace.root

    def before_start(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        mounts = self._workspace.prepare_mounts(cancel, is_restart=is_restart)
        if self._own_skills:
            return [*mounts, self._own_skills.prepare_mount(carried=all(mount.is_volume for mount in mounts))]
        return mounts

    def once_running(self) -> None:
        self._network.attach(self.sandbox.running.container)

    def after_start(self, cancel: Cancel) -> None:
        running = self.sandbox.running
        if self._persistence:
            self._persistence.after_start()
        for path, data in self._network.files.items():
            running.root_shell.call("put", path, data.decode())
        self._workspace.attach(self.sandbox)
        if self._own_skills:
            self._own_skills.fill()
        self._start_services(cancel)

    def _start_services(self, cancel: Cancel) -> None:
        """This bypasses `Sandbox.execute`: if a service brought the sandbox down, a restart would only repeat that."""
        running = self.sandbox.running
        self.sandbox.services.start(self._declared_services, running, cancel)
        for number, command in enumerate(self.services, 1):
            self._network.ensure_ready(cancel)
            job = f"(eval {shlex.quote(command)}) >>/tmp/astra-service-{number}.log 2>&1 &"
            running.runner.ensure_ready()
            running.execute(job, self._parts.settings.timeout or None, Cancel(), discard)


def _own_skills(parts: Parts) -> "OwnSkills | None":
    if not (names := parts.workspace.session.state.skills):
        return None
    from astra.workbench.own_skills import OwnSkills

    return OwnSkills(names, parts.spec.identity.folder / "skills", parts.emit, parts.workspace.session.folder)
