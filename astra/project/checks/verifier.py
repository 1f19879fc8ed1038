"""Running the project's checks when the agent says that it is done, and summing up their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from astra.cancel import Cancel
from astra.info import Verification
from astra.messages import Result
from astra.project.checks.check import Check, applicable
from astra.project.checks.definition import edits
from astra.project.checks.failures import CheckOutcome, read_outcome
from astra.project.checks.focus import focused
from astra.project.roles import is_test
from astra.storage.trees.changes import Change


@dataclass
class Verifier:
    """Decides whether the agent's changes pass the checks.

    `run` runs a check on the agent's work, and `run_at_start` runs it on the files as they were before. Each returns
    None if it could not, as when the user declines.
    """

    root: Path
    checks: Sequence[Check]
    run: Callable[[Check, Cancel], Result | None]
    run_at_start: Callable[[Check, Cancel], Result | None]
    tests_for: Callable[[Sequence[str]], Sequence[str]]
    _outcomes_at_start: dict[str, CheckOutcome | None] = field(default_factory=dict)

    def verify(self, changes: Sequence[Change], cancel: Cancel, *, narrow_first: bool) -> Verification:
        """Run the checks that apply to `changes`, and stop at the first that does not pass.

        With `narrow_first`, the tests nearest the change run first, and a failure among them saves the full run.
        """
        files = [change for change in changes if not change.is_folder]
        paths = [change.path for change in files]
        if not files:
            return Verification(state="unchanged")
        touched = [change for change in files if change.before and is_test(change.path)]
        verdict = Verification(
            state="unchecked",
            tests_changed=[change.path for change in touched if change.after],
            tests_deleted=[change.path for change in touched if not change.after],
            definition_edits=sorted({part for check in self.checks for part in edits(self.root, check)}),
        )
        checks = applicable(self.checks, paths)
        for check in checks:
            outcome = (narrow_first and self._run_nearest_tests(check, paths, cancel)) or _outcome_of(
                check, self.run(check, cancel)
            )
            cancel.check()
            if outcome.state != "passed":
                verdict.state, verdict.check, verdict.detail = outcome.state, check.label, outcome.summary
                verdict.failures = list(outcome.failing)
                if outcome.state == "failed":
                    verdict.predating = self._preexisting_failures(check, outcome, cancel)
                return verdict
            verdict.state, verdict.check = "passed", "; ".join(check.label for check in checks)
        return verdict

    def _run_nearest_tests(self, check: Check, paths: Sequence[str], cancel: Cancel) -> CheckOutcome | None:
        """Run only the tests nearest to `paths`, and return the outcome if it names a failing test.

        Any other failure is ignored, because a narrowed run can fail for reasons of its own, such as finding no test.
        """
        narrow = focused(self.root, check, self.tests_for(paths))
        result = self.run(narrow, cancel) if narrow else None
        outcome = _outcome_of(check, result)
        return outcome if outcome.failing else None

    def _preexisting_failures(self, check: Check, now: CheckOutcome, cancel: Cancel) -> list[str] | None:
        """Return the tests that also failed before the agent's work, or None if that cannot be known."""
        if check.command not in self._outcomes_at_start:
            result = self.run_at_start(check, cancel)
            self._outcomes_at_start[check.command] = (
                _outcome_of(check, result) if result and result.returncode >= 0 else None
            )
        before = self._outcomes_at_start[check.command]
        if before is None or before.state == "blocked":
            return None
        if before.state == "failed" and not (before.failing or now.failing):
            return [check.label]
        return [name for name in now.failing if name in before.failing]


def _outcome_of(check: Check, result: Result | None) -> CheckOutcome:
    if result is None:
        return CheckOutcome("blocked", summary="The user declined to run it.")
    outcome = read_outcome(check, result.returncode, result.output)
    if result.returncode < 0 or (result.exception and outcome.state == "failed"):
        return CheckOutcome("failed", outcome.failing, f"{result.exception}\n{outcome.summary}")
    return outcome
