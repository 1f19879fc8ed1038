"""Runs one task of a batch, in the same way on this machine and on a cluster node."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.frontends.batch.results import ResultLine, TaskOutcome
from astra.frontends.batch.runs import CopyRun, ImageRun
from astra.frontends.batch.tasks import BatchTask
from astra.models.endpoint import Endpoint
from astra.runtime.deliverables import ending
from astra.runtime.ledger import Ledger
from astra.runtime.meter import Meter
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.settings import Settings
from astra.storage.sessions import trajectory
from astra.storage.sessions.session import Session
from astra.workbench.home import Home
from astra.workbench.housekeeping import remove_session

_FINISHED_EXIT_CODES = (0, 1, 4, 5)
"""The exit codes of a task that ended by itself or at its own limits, and that a rerun therefore skips."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskSpec:
    """Everything that a worker needs in order to run one task."""

    task: BatchTask
    settings: Settings
    model: str
    excluded_paths: tuple[str, ...] = ()
    """The results folder, if it is inside the workspace. It is not copied, so that no task sees another's results."""
    unpacked_workspace: str | None = None
    """The workspace's path on a cluster node, if it was sent there."""


class Worker:
    """Does one task at a time, and keeps its connections from one to the next."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._engine = Engine()
        self._home = Home()

    def run_task(self, spec: TaskSpec, ledger: Ledger, cancel: Cancel) -> TaskOutcome:
        home, began = self._home, time.monotonic()
        meter = Meter(spec.task.id, ledger, cancel, "The batch reached its cost limit.")
        session = home.sessions.new(spec.unpacked_workspace or spec.task.workspace)
        session.state.scratch = True
        with home.sessions.claim(session.id):
            try:
                result, patch = self._run(spec, session, meter, cancel)
            except Exception as error:  # One task's failure must not end the batch.
                _log.debug("A task failed.", exc_info=True)
                result, patch = failed_outcome(spec, error).result, b""
                result.reason = session.redact(result.reason)
            finally:
                with suppress(AstraError):  # The next batch or `astra gc` removes what is left.
                    remove_session(home, self._engine, session.id)
        info = session.info
        result.finished &= not meter.hit_cost_limit
        result.submission, result.verification, result.warnings = info.submission, info.verification, meter.warnings
        result.steps, result.tokens, result.cost = info.n_steps, info.tokens, info.cost.usd
        result.seconds = round(time.monotonic() - began, 3)
        return TaskOutcome(result, patch, trajectory.dump(session) if session.messages else b"")

    def remove_crashed_sessions(self) -> None:
        """Remove the sessions that a killed batch left behind.

        A running batch holds claims on its own, so they are skipped.
        """
        sessions = self._home.sessions
        for session in sessions.updated(scratch=True).keys() - sessions.updated().keys():
            with suppress(AstraError), sessions.claim(session):
                if (header := sessions.header(session)) and header.state.scratch:
                    remove_session(self._home, self._engine, session)

    def close(self) -> None:
        self._engine.close()
        self._home.close()

    def _run(self, spec: TaskSpec, session: Session, meter: Meter, cancel: Cancel) -> tuple[ResultLine, bytes]:
        home, task, settings = self._home, spec.task, spec.settings
        # Pull the image first, so that this does not count against the task's time limit.
        wait_for(background(images.ensure, self._engine, settings.image, meter), cancel)
        run: ImageRun | CopyRun
        if task.repository:
            empty = home.identity(session.id).folder / "empty"
            session.header.workspace = str(empty)
            session.save()
            empty.mkdir(parents=True)
            run = ImageRun(
                home, session, settings, self._endpoint, meter, engine=self._engine, repository=task.repository
            )
        else:
            session.state.detached, session.state.outputs = True, list(spec.excluded_paths)
            session.save()
            run = CopyRun(home, session, settings, self._endpoint, meter, engine=self._engine)
        patch = run.run_for_patch(task.task, cancel)
        return _result(spec, run.status, run.status.exit_code, run.reason), patch


def failed_outcome(spec: TaskSpec, error: BaseException) -> TaskOutcome:
    """Return the outcome of a task that was ended by an error."""
    return TaskOutcome(_result(spec, *ending(error)))


def _result(spec: TaskSpec, status: str, code: int, reason: str) -> ResultLine:
    return ResultLine(
        id=spec.task.id,
        status=status,
        exit_code=code,
        finished=code in _FINISHED_EXIT_CODES,
        reason=reason,
        model=spec.model,
        digest=spec.task.digest,
    )
