"""A live session, as its owner's thread sees it. No other thread calls anything here."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.messages import Result
from astra.sandbox.exec import packages
from astra.sandbox.facts import Facts
from astra.sandbox.sandbox import Sandbox
from astra.settings import Settings
from astra.workbench.executor import Action, Executor
from astra.workbench.owner import State
from astra.workbench.parts import Parts
from astra.workbench.start import prepare

_log = logging.getLogger(__name__)

Announce = Callable[[Facts, Future[None] | None], object]
"""Takes the container's facts, and the work that still has to add to the setup's notes."""


class LiveSession:
    def __init__(self, parts: Parts) -> None:
        self.state = State.STOPPED
        self.restarts = 0
        self.executor: Executor | None = None
        self._parts, self._workspace, self._session = parts, parts.workspace, parts.workspace.session
        self._failure: BaseException = SandboxError("The sandbox has not been started.")
        self._survey: Future[None] | None = None
        self._step = self._session.info.n_steps
        self._has_jobs = False
        """Jobs outlived the last checkpoint, which therefore may lack their files outside the workspace."""
        self._is_unlooked = self._is_turn_open = False
        """Whether anything has run since the last look at every file, and since the last end of a turn."""

    def start(self, cancel: Cancel, announce: Announce) -> None:
        self._enter(State.STARTING)
        try:
            cancel.check()
            prepared = prepare(self._parts, cancel)
            # If this start fails, the next does not repeat a setup that is on record, and must stand on it too.
            self._parts, self._survey = replace(self._parts, spec=prepared.spec), prepared.survey
            self.executor = Executor(self._parts, on_restart=self._restarting)
            self.executor.start(cancel, lambda facts: prepared.redo or announce(facts, prepared.survey))
            if prepared.redo:
                prepared.redo(self.executor)
                self.executor.record(self._step)
            announce(self.executor.sandbox.facts, prepared.survey)
        except BaseException as error:
            self._failure = error
            self._enter(State.STOPPED)
            with suppress(SandboxError):
                self._stop()
            raise
        self._enter(State.RECORDING)

    def begin_turn(self, settings: Settings) -> None:
        if settings.plan != self._workspace.plan_mode and self.state is State.IDLE:
            self._enter(State.RECORDING)  # What jobs write next must not be judged by the mode that has ended.
        self._parts, self._workspace.plan_mode = replace(self._parts, settings=settings), settings.plan
        if self.executor:
            self.executor.services = settings.service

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
            return outcome.noting(executor.blocked_hosts())

    @contextmanager
    def acting(self) -> Iterator[Executor]:
        """Whatever the block changes belongs to the session's current step."""
        executor = self.settled()
        self._step, self._is_unlooked, self._is_turn_open = self._session.info.n_steps, True, True
        self._enter(State.ACTING)
        try:
            yield executor
        finally:
            self._enter(State.RECORDING)

    def settled(self, *, everything: bool = False) -> Executor:
        """The executor, with the last action recorded. `everything` also looks at each file, unless nothing has run."""
        if self.state is State.STOPPED or not self.executor:
            raise self._failure
        everything &= self._is_unlooked or self._has_jobs
        if self.state is State.RECORDING or everything:
            with suppress(SandboxError):  # The next action restarts the sandbox, and its checkpoint makes up for this.
                self.record(everything=everything)
        return self.executor

    def record(self, *, everything: bool = False) -> None:
        assert self.executor
        self._enter(State.RECORDING)
        self._has_jobs = _has_jobs(self.executor.sandbox)
        self.executor.record(self._step, everything=everything)
        self._is_unlooked &= not everything
        self._enter(State.IDLE)

    def poll(self) -> float:
        return self._workspace.poll()

    def end_turn(self, *, end_jobs: bool) -> str:
        """Returns why a person should look, if they should."""
        executor = self.settled(everything=True)
        with suppress(SandboxError):
            if end_jobs and self._has_jobs:
                executor.sandbox.running.end_jobs()
                self.record(everything=True)
        self._is_turn_open = self._has_jobs
        return self._workspace.end_turn()

    def close(self) -> None:
        """Stop, and keep everything. Each part is done even if one before it fails."""
        with ExitStack() as rest:
            rest.callback(self._enter, State.STOPPED)
            rest.callback(self._workspace.close)
            rest.callback(self._parts.network.close)
            if self.state is not State.STOPPED:
                rest.callback(self._workspace.timeline.release_unused_trees)
                rest.callback(self._stop)
                rest.callback(self._enter, State.CLOSING)
                self._wind_down()

    def _wind_down(self) -> None:
        assert self.executor
        try:
            self.settled(everything=True)
            if self._is_turn_open or self._has_jobs:
                self.end_turn(end_jobs=True)
        finally:
            if self.state is not State.IDLE or self._has_jobs:
                self.executor.lose_step()

    def _stop(self) -> None:
        if self._survey:
            wait([self._survey])  # It may have a container of its own.
        if self.executor:
            self.executor.stop()

    def _restarting(self) -> None:
        self.restarts += 1
        self._enter(State.RESTARTING)

    def _enter(self, state: State) -> None:
        if state is not self.state:
            _log.debug("%s -> %s", self.state.name, state.name)
            self.state = state


def _has_jobs(sandbox: Sandbox) -> bool:
    """A sandbox that does not answer may have some."""
    with suppress(SandboxError):
        return not sandbox.running.is_idle and (sandbox.running.broken or sandbox.running.has_jobs())
    return True
