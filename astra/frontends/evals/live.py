"""The evaluations that ask the user's own model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from astra.base.text import counted
from astra.cancel import Cancel
from astra.errors import Status, UsageError
from astra.events import Emit, Notice
from astra.frontends.evals.attempt import Attempt, sandbox_settings
from astra.frontends.evals.cases import LANGUAGES, Case, defects, suite
from astra.frontends.evals.grader import fresh_grader
from astra.frontends.evals.records import EvalRun, Records
from astra.frontends.evals.runner import Trial, TrialRunner
from astra.runtime.launch import endpoint_for
from astra.settings import Settings

_RECORDED_SETTINGS = {"protocol", "effort", "auto", "steps", "wall", "timeout"}


def evaluate(
    kind: Literal["live", "self"],
    patterns: Sequence[str],
    trials: int,
    jobs: int,
    flags: Mapping[str, Any],
    emit: Emit,
    cancel: Cancel,
) -> EvalRun:
    """Run the suite (`live`) or the defects in astra's source (`self`).

    A `self` fix must also be submitted and verified.
    """
    cases = suite(patterns) if kind == "live" else defects(patterns)
    settings = Settings.load(None, ({"auto": False} if "model" in flags else {}) | dict(flags))
    endpoint = endpoint_for(settings, flags, emit)
    runner = TrialRunner(Records(), sandbox_settings(flags), jobs, emit, cancel)
    runner.prepare()
    _check_graders(cases, runner)
    run_flags = {name: value for name, value in flags.items() if name not in runner.sandbox}

    def judge(attempt: Attempt) -> str:
        # If the user has configured a check, it is for their own projects, so replace it with the case's tests.
        info, grade = attempt.run(**run_flags, verify=settings.verify and LANGUAGES[attempt.case.language].tests)
        verified = info.exit_status == Status.SUBMITTED and info.verification and info.verification.state == "passed"
        if not grade.passed:
            return str(grade)
        return "" if verified or kind == "live" else "the fix is right, but was not submitted and verified"

    emit(Notice(f"Running {counted(len(cases) * trials, 'trial')} on {endpoint.name}."))
    recorded = settings.model_dump(include=_RECORDED_SETTINGS, exclude_none=True) | {"max_cost": settings.cost_limit}
    run = EvalRun(kind=kind, model=endpoint.name, settings=recorded)
    return runner.run(run, [Trial(case.name, case, judge) for _ in range(trials) for case in cases])


def _check_graders(cases: Sequence[Case], runner: TrialRunner) -> None:
    """Grade the reference fixes before paying for a model.

    In an image that lacks a tool, every answer would look wrong.
    """
    runner.emit(Notice("Checking that each grader passes its reference fix."))
    with fresh_grader(runner.sandbox, runner.cancel) as grader:
        for case in cases:
            if not grader.grade(replace(case, files={**case.files, **case.fixed()})).passed:
                raise UsageError(
                    f"The reference fix of {case.name} does not pass in {runner.sandbox['image']}. The cases need git, "
                    "Python 3.11 with pytest, Node.js 20 with npm, and make and cc with AddressSanitizer."
                )
