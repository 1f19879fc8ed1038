"""Running actions with everything around them that keeps the promises."""

import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from astra.cancel import Cancel
from astra.errors import SandboxError, Stop
from astra.events import Emit, Notice
from astra.info import SandboxInfo
from astra.messages import Result
from astra.sandbox import images, packages
from astra.sandbox.disk import written_since
from astra.sandbox.engine import Engine
from astra.sandbox.instance import Instance
from astra.sandbox.network.network import Network
from astra.sandbox.output import Show
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.scripts import script
from astra.sandbox.spec import Spec
from astra.sandbox.terminal import attach
from astra.settings import Settings
from astra.text import listed
from astra.threads import background, result
from astra.trees.rules import git_folder
from astra.workbench.continuity import Continuity
from astra.workbench.ground import Ground
from astra.workbench.head_start import head_start
from astra.workbench.view import WorkspaceView
from astra.workspace.view import PRIVATE

_HELPERS = ("astra-edit", "astra-install")


class Workbench:
    def __init__(
        self, engine: Engine, spec: Spec, ground: Ground, network: Network, settings: Settings, emit: Emit
    ) -> None:
        self.ground, self.network, self.settings = ground, network, settings
        self.root = ground.root
        self._view = WorkspaceView(ground)
        self.sandbox = Sandbox(engine, spec, self._view, emit)
        self.sandbox.on_start.append(self._furnish)
        self.may_install = settings.allow_install or settings.setup not in (None, "none")
        self.notes: list[str] = []
        """For the model, on what the sandbox has or lacks."""
        self._emit = emit
        self.recorder = ground.recorder
        self._continuity = Continuity(ground, self.sandbox, emit)
        self._starting: Future[None] = background(lambda: None)
        self._is_disarmed = False
        self._step = ground.session.info.n_steps

    def start(self, *, early: bool = False) -> None:
        """With `early`, return as soon as `sandbox.facts` is known. A later failure is the first action's."""
        self._starting = head_start(self.sandbox, self._start)
        if self._starting.done() or not early:
            self._starting.result()

    def wait_for_start(self) -> None:
        """However it ends."""
        self._starting.exception()

    def catch_up(self, cancel: Cancel) -> None:
        """Wait until the sandbox is running and the last action is recorded."""
        self._ready("", cancel, to_act=False)

    def _start(self) -> None:
        self._view.start(self.sandbox, self._continuity.prepare(), read_only=self.settings.plan)

    def execute(
        self, command: str, timeout: float | None, cancel: Cancel, show: Show = len, max_output: int = 0
    ) -> Result:
        """Run an action as part of the session's current step."""
        note = self._ready(command, cancel)
        self._step = self.ground.session.info.n_steps
        try:
            if (names := packages.requested(command)) is not None:
                outcome = self._install(names, cancel, show)
            else:
                outcome = self.sandbox.execute(command, timeout, cancel, show, max_output)
            outcome = outcome.noting(note, self._view.bring_back_files(), self._blocked_hosts())
            if names is None and self.sandbox.instance.is_idle:
                self.recorder.clock_off()
        finally:
            self.acted(command)
        return outcome

    @contextmanager
    def terminal(self, cancel: Cancel) -> Iterator[Callable[[], int]]:
        """Gives the call that hands the user's terminal to a shell. What that changes is recorded like an action."""
        self._ready("", cancel)
        try:
            yield partial(attach, self.sandbox.instance)
        finally:
            self._view.bring_back_files()
            self.acted()

    def rest(self) -> None:
        """End a turn of a conversation that goes on. Background jobs live on, but are frozen for the sweep."""
        self._starting.result()
        try:
            self.catch_up(Cancel())
            self._view.repositories.bring_back(self.sandbox.instance)
        finally:
            self.network.settle()  # Freezing an exec as it starts leaves the engine hanging for good.
            has_jobs = self._has_jobs()
            with ExitStack() as stack:
                with suppress(SandboxError):  # Then nothing is running.
                    if has_jobs:
                        stack.enter_context(self.sandbox.instance.warden.frozen())
                    else:
                        self.sandbox.instance.kill_everyone()
                self.ground.sweep()
        if not has_jobs:  # So whatever appears until the next turn is the user's.
            self.ground.shield.disarm()
            self._is_disarmed = True

    def resume(self, cancel: Cancel) -> None:
        """Begin the next turn, with what the user has done to their files and repository meanwhile."""
        self.catch_up(cancel)
        if self.ground.shield.read_only != self.settings.plan or self._view.is_stale():
            self.ground.shield.read_only = self.settings.plan
            self.sandbox.restart("the workspace changed")
        else:
            self._view.sync_git(self.sandbox.instance)

    def close(self) -> None:
        """Stop, keep everything, and leave the workspace safe. Each part is done even if one before it fails."""
        self.wait_for_start()
        with ExitStack() as rest:
            rest.callback(self.ground.shield.leave)
            rest.callback(self._secure)
            rest.callback(self.network.close)
            rest.callback(self._stop)
            if self.sandbox.running:
                self._wind_down()

    def report(self) -> SandboxInfo:
        ground, timeline = self.ground, self.ground.timeline
        changes = timeline.changes(timeline.checkpoints)
        return SandboxInfo(
            image=self.settings.image or images.default_name(),
            changed_files=sum(not (change.is_folder or git_folder(change.path)) for change in changes),
            changed_by_user=sorted(self.recorder.users)[:100],
            branches=ground.session.info.sandbox.branches,
            blocked_hosts={f"{blocked.host}:{blocked.port}": blocked.flag for blocked in self.network.blocked()},
            copy_folder=str(ground.root) if ground.on_copy else None,
        )

    def disk_used(self) -> int:
        """By the snapshot, the volumes and the session's own folder, as of the stop."""
        return self.sandbox.kept_bytes + (written_since(self.ground.owner.folder, 0) or 0)

    def put_network_files(self, instance: Instance) -> None:
        for path, data in self.network.files.items():
            instance.steward.call("put", path, data.decode())

    def _furnish(self, instance: Instance) -> None:
        """After each start of the container, while the model is thinking."""
        self.network.attach(instance.container)
        self._continuity.started()
        self.put_network_files(instance)
        for name in _HELPERS:
            instance.steward.call("put", f"{PRIVATE}/bin/{name}", script(name), "755")
        self._view.sync_git(instance)
        self._start_services(instance)
        self.acted()

    def _start_services(self, instance: Instance) -> None:
        for number, command in enumerate(self.settings.service, 1):
            self.network.ready(Cancel())
            self.recorder.before(command, Cancel())
            job = f"(eval {shlex.quote(command)}) >>/tmp/astra-service-{number}.log 2>&1 &"
            instance.runner.ready()
            instance.execute(job, self.settings.timeout or None, Cancel(), len)

    def _ready(self, command: str, cancel: Cancel, *, to_act: bool = True) -> str:
        result(self._starting, cancel)
        with suppress(SandboxError):  # The sandbox may have died while it was being recorded.
            self.sandbox.ready(cancel)
        if self.recorder.take_failure():
            self._continuity.patches.in_step = False  # The container's part went with it.
            self.acted()
        self.recorder.wait(cancel)
        if self._is_disarmed and not self.ground.shield.rearm():
            self.sandbox.restart("the workspace changed")
        self._is_disarmed = False
        note = self.sandbox.revive(cancel)
        if to_act:
            if problem := self.network.ready(cancel):
                self._emit(Notice(problem, "warning"))
            self.recorder.before(command, cancel)
        else:
            self.recorder.wait(cancel)  # A restart is followed by a checkpoint of its own.
        return note

    def acted(self, command: str = "") -> None:
        """The workspace may have changed."""
        self.ground.shield.acted(command)
        self.recorder.after(self._step, self._has_jobs, self._continuity.patches.take)

    def _has_jobs(self) -> bool:
        """If in doubt, as during a restart, it has."""
        with suppress(SandboxError):
            return not self.sandbox.running or self.sandbox.instance.broken or self.sandbox.instance.has_jobs()
        return True

    def _install(self, names: list[str], cancel: Cancel, show: Show) -> Result:
        if refusal := packages.objection(names):
            return Result("", -1, refusal)
        if not self.may_install:
            return Result("", -1, "Installing is off. The user can turn it on with --allow-install or --setup auto.")
        instance = self.sandbox.instance
        # The network opens for the whole container, so nothing of the agent's may be running meanwhile.
        had_jobs = instance.end_jobs()
        instance.kill_everyone()
        with self.network.public_step():
            self.network.ready(cancel)
            outcome = packages.install(
                self.sandbox, names, self.network.env, self.settings.long_timeout or None, cancel, show
            )
        if instance is self.sandbox.instance:
            self._start_services(instance)
        return outcome.noting("Background jobs were ended for the install." if had_jobs else "")

    def _blocked_hosts(self) -> str:
        blocked = [str(host) for host in self.network.take_blocked()]
        return f"The network is closed to {listed(blocked)}. Only the user can allow a host." if blocked else ""

    def _wind_down(self) -> None:
        try:
            self.sandbox.ready(Cancel())
            self.recorder.wait(Cancel())
            if self.sandbox.instance.end_jobs() or self.recorder.left_jobs:
                self.recorder.before("", Cancel())
                self._view.bring_back_files()
                self.acted()
                self.recorder.wait(Cancel())
            self._view.repositories.bring_back(self.sandbox.instance)
        except (Stop, OSError) as error:
            self._continuity.patches.in_step = False  # So the engine has to keep the files.
            if not isinstance(error, SandboxError):
                raise

    def _stop(self) -> None:
        self.recorder.close()
        self._continuity.stop()

    def _secure(self) -> None:
        self.ground.sweep()
        self.ground.shield.disarm()
