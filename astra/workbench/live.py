"""A live session, as its owner's thread sees it. No other thread calls a method here."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.messages import Result
from astra.sandbox.exec import packages
from astra.settings import Settings
from astra.workbench.container import SessionContainer
from astra.workbench.executor import Action, Executor
from astra.workbench.owner import State
from astra.workbench.parts import Parts
from astra.workbench.start import Description, prepare

T = TypeVar("T")

_log = logging.getLogger(__name__)


class LiveSession:
    def __init__(self, parts: Parts, make_container: Callable[[Parts], SessionContainer]) -> None:
        self.state = State.STOPPED
        self._parts, self._workspace, self._session = parts, parts.workspace, parts.workspace.session
        self._make_container = make_container
        self._executor: Executor[SessionContainer] | None = None
        self._start_failure: BaseException = SandboxError("The sandbox has not been started.")
        self._dependency_check: Future[None] | None = None
        self._step = self._session.info.n_steps
        """The step under which the next checkpoint is filed."""
        self._has_jobs = False
        """Background jobs were running at the last checkpoint, so it may lack their files outside the workspace."""
        self._has_programs = False
        """`with_container` may have started programs, which are not jobs, but can write at any time as jobs can."""
        self._has_acted_since_full_scan = False
        self._is_turn_open = False

    @property
    def container(self) -> SessionContainer | None:
        return self._executor.container if self._executor else None

    def start(self, cancel: Cancel, description: Description) -> None:
        self._enter(State.STARTING)
        try:
            cancel.check()
            prepared = prepare(self._parts, cancel)
            # If this start fails, the next one skips a setup that has finished, and so needs the spec that it gave.
            self._parts = replace(self._parts, spec=prepared.spec)
            self._dependency_check = description.dependency_check = prepared.dependency_check
            self._workspace.fill(cancel)
            description.copied.set_result(None)
            self._executor = executor = Executor(self._parts, self._make_container(self._parts))
            # Steps that are still to run add to the setup's notes, so the model is not told of its sandbox early.
            executor.container.start(cancel, discard if prepared.remaining_steps else description.set_facts)
            if prepared.remaining_steps:
                prepared.remaining_steps(executor)
                executor.record(self._step)
            description.set_facts(executor.container.facts)
        except BaseException as error:
            self._start_failure = error
            self._enter(State.STOPPED)
            try:
                with suppress(SandboxError):
                    self._stop()
            finally:
                description.fail(error)
            raise
        self._enter(State.RECORDING)

    def begin_turn(self, settings: Settings) -> None:
        if settings.plan != self._workspace.plan_mode and self.state is State.IDLE:
            self._enter(State.RECORDING)  # What jobs write next must not be judged by the mode that has ended.
        self._parts, self._workspace.plan_mode = replace(self._parts, settings=settings), settings.plan
        if container := self.container:
            container.services = settings.service

    def remount(self) -> None:
        """Restart the container, if a change of mode calls for other mounts."""
        if self.state is not State.STOPPED and self._workspace.needs_restart():
            with self.acting() as executor:
                executor.get_ready(Cancel())

    def execute(self, action: Action, cancel: Cancel, *, may_install: bool) -> Result:
        if action.author == "agent" and self._workspace.plan_mode:
            action = replace(action, author="plan")
        with self.acting() as executor:
            if (names := packages.requested(action.command)) is None:
                outcome = executor.run(action, cancel)
            elif refusal := packages.objection(names):
                outcome = Result("", -1, refusal)
            elif not may_install:
                off = "Installing is off. The user can turn it on with --allow-install or --setup auto."
                outcome = Result("", -1, off)
            else:
                outcome = executor.install(names, self._parts.settings.long_timeout or None, cancel, action.show)
            return outcome.noting(executor.take_blocked_hosts_note())

    def with_container(self, work: Callable[[SessionContainer], T], cancel: Cancel) -> T:
        """Call `work` once the container and its network are ready. What it changes counts as the agent's."""
        with self.acting() as executor:
            if restart_note := executor.get_ready(cancel):
                self._workspace.news.append(restart_note)
            self._workspace.before_action("", "plan" if self._workspace.plan_mode else "agent", cancel)
            self._has_programs = True
            return work(executor.container)

    @contextmanager
    def acting(self) -> Iterator[Executor[SessionContainer]]:
        """Whatever the block changes is recorded afterwards, as part of the session's current step."""
        executor = self.finish_recording()
        self._step, self._has_acted_since_full_scan, self._is_turn_open = self._session.info.n_steps, True, True
        self._enter(State.ACTING)
        try:
            yield executor
        finally:
            self._enter(State.RECORDING)

    def finish_recording(self, *, everything: bool = False) -> Executor[SessionContainer]:
        """Take the checkpoint that is due, if one is, and return the executor. If the start failed, raise its error.

        `everything` also scans each file, unless nothing has run since that was last done.
        """
        if self.state is State.STOPPED or not self._executor:
            raise self._start_failure
        everything &= self._has_acted_since_full_scan or self._has_jobs
        if self.state is State.RECORDING or everything:
            with suppress(SandboxError):  # The next action restarts the sandbox, and its checkpoint makes up for this.
                self.record(everything=everything)
        return self._executor

    def record(self, *, everything: bool = False) -> None:
        assert self._executor
        has_run = self.state is not State.IDLE or self._has_jobs or self._has_programs
        self._enter(State.RECORDING)
        try:
            self._has_jobs = self._executor.container.has_jobs()
        except SandboxError:
            self._has_jobs = True  # A container that does not answer may well have some.
        self._executor.record(self._step, everything=everything, with_delta=has_run or self._has_jobs)
        self._has_acted_since_full_scan &= not everything
        self._enter(State.IDLE)

    def poll(self) -> float:
        return self._workspace.poll()

    def end_turn(self, *, end_jobs: bool) -> str:
        """Hand over the turn's changes. Return why a person should review them, if they should."""
        executor = self.finish_recording(everything=True)
        with suppress(SandboxError):
            if end_jobs and self._has_jobs:
                executor.container.end_jobs()
                self.record(everything=True)
        self._is_turn_open = self._has_jobs
        return self._workspace.end_turn()

    def close(self) -> None:
        """Record the last changes and stop. The callbacks run from the last to the first, even if one fails."""
        with ExitStack() as cleanup:
            cleanup.callback(self._enter, State.STOPPED)
            cleanup.callback(self._workspace.close)
            cleanup.callback(self._parts.network.close)
            if self.state is not State.STOPPED:
                cleanup.callback(self._workspace.timeline.release_unused_trees)
                cleanup.callback(self._stop)
                cleanup.callback(self._enter, State.CLOSING)
                self._record_last_changes()

    def _record_last_changes(self) -> None:
        assert self._executor
        try:
            self.finish_recording(everything=True)
            if self._is_turn_open or self._has_jobs:
                self.end_turn(end_jobs=True)
        finally:
            if self.state is not State.IDLE or self._has_jobs:
                self._executor.container.mark_unrecorded()

    def _stop(self) -> None:
        if self._dependency_check:
            wait([self._dependency_check])  # It may have a container of its own, which must not be left behind.
        if container := self.container:
            container.stop()
            self._workspace.stopped()

    def _enter(self, state: State) -> None:
        if state is not self.state:
            _log.debug("%s -> %s", self.state.name, state.name)
            self.state = state
