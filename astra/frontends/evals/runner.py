"""Runs trials in parallel, and records each as it ends."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.errors import AstraError, Status, Stop
from astra.events import Emit, Notice
from astra.frontends.evals.attempt import Attempt
from astra.frontends.evals.cases import Case
from astra.frontends.evals.records import CaseResult, EvalRun, Outcome, Records
from astra.frontends.evals.scratch import remove_leftovers
from astra.info import Info
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine

_MAX_ERRORS_IN_A_ROW = 3


class Trial(NamedTuple):
    name: str
    case: Case
    judge: Callable[[Attempt], str]
    """Runs the attempt and returns what was wrong with it, or an empty string. That text is stored in the record."""


@dataclass
class TrialRunner:
    records: Records
    sandbox: Mapping[str, Any]
    jobs: int
    emit: Emit
    cancel: Cancel
    _errors: int = 0

    def prepare(self) -> None:
        """Get the image ready, so that a missing engine or image is one error, raised before anything is recorded."""
        with closing(Engine()) as engine:
            wait_for(background(images.ensure, engine, self.sandbox["image"], self.emit), self.cancel)

    def run(self, run: EvalRun, trials: Sequence[Trial]) -> EvalRun:
        run.planned, began = len(trials), time.monotonic()
        self.records.save(run)
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                for future in as_completed([pool.submit(self._run_trial, trial) for trial in trials]):
                    if ended := future.result():
                        run.seconds = round(time.monotonic() - began, 1)
                        self._record(run, *ended)
            except BaseException:
                # Stop the other trials, so that no more money is spent.
                self.cancel.request(Stop(Status.INTERRUPTED, "The evaluation failed."))
                raise
        if len(run.results) < run.planned and not self.cancel.reason:
            self.emit(Notice(f"Stopped after {_MAX_ERRORS_IN_A_ROW} errors in a row.", "warning"))
        remove_leftovers()
        return run

    def _record(self, run: EvalRun, ended: CaseResult, reason: str) -> None:
        run.results = sorted([*run.results, ended], key=lambda result: result.case)
        self.records.save(run)
        headline = (
            f"[{len(run.results)}/{run.planned}] {ended.case}: {ended.outcome}{' (scripted)' if run.scripted else ''}"
        )
        self.emit(Notice(". ".join(filter(None, [headline, reason or ended.detail]))))

    def _run_trial(self, trial: Trial) -> tuple[CaseResult, str] | None:
        """Return the result and any error's message, or None if skipped.

        The message may quote the service, so is not stored.
        """
        if self.cancel.reason or self._errors >= _MAX_ERRORS_IN_A_ROW:
            return None
        attempt, reason = Attempt(trial.case, self.sandbox, self.cancel), ""
        try:
            detail = trial.judge(attempt)
            outcome: Outcome = "failed" if detail else "passed"
        except AstraError as error:
            outcome, reason = "error", str(error)
            detail = f"not judged: {error.status if isinstance(error, Stop) else type(error).__name__}"
        self._errors = self._errors + 1 if outcome == "error" else 0
        info = attempt.info or Info()
        return CaseResult(
            case=trial.name,
            digest=trial.case.digest,
            outcome=outcome,
            detail=detail,
            exit_status=info.exit_status,
            steps=info.n_steps,
            tokens=info.tokens.total,
            seconds=info.elapsed_seconds,
            cost=info.cost,
        ), reason
