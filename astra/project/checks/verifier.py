"""Running the project's checks when the agent says that it is done, and summing up their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from astra.info import Verification
from astra.project.checks.check import Check, applicable
from astra.project.checks.comparison import has_only_old_failures, is_doubtful_pass, old_failures, ran_fewer_tests
from astra.project.checks.definition import edits
from astra.project.checks.extent import runs_every_test
from astra.project.checks.failures import CheckOutcome
from astra.project.checks.focus import focused
from astra.project.checks.suite_edits import Edit, SuiteEdits, may_concern_tests, read_edits
from astra.project.checks.weakening import hidden_failures, missing_since
from astra.project.inventory import walk
from astra.project.roles import is_code, is_test
from astra.storage.trees.changes import Change

_GRAVITY = ("unchecked", "passed", "no_new_failures", "weakened")
_TEST_HELPERS = ("conftest.py", "__init__.py")
_DID_NOT_RUN = (
    "It exited with 0, but did not run all the tests that it ran at the start. "
    "The changed code may end the process, or fail to import so that tests skip themselves."
)


class Work(Protocol):
    """The agent's work as it was submitted. A run that gives None could not be made."""

    changes: list[Change]

    def read(self, change: Change) -> Edit: ...

    def run(self, check: Check) -> CheckOutcome: ...

    def run_at_start(self, check: Check) -> CheckOutcome | None:
        """Run the check on the files as they were before the agent began."""

    def run_with_old_tests(self, check: Check, suite: SuiteEdits) -> CheckOutcome | None:
        """Run the check on the agent's code, with these edits to the tests taken back."""


@dataclass
class Verifier:
    """Decides whether the agent's changes pass the checks."""

    root: Path
    checks: Sequence[Check]
    tests_for: Callable[[Sequence[str]], Sequence[str]]

    def verify(self, work: Work, *, narrow_first: bool) -> Verification:
        """Run the checks that apply to the work, and stop at the first that fails or is blocked.

        With `narrow_first`, the tests nearest the change run first, and a new failure among them saves the full run.
        """
        files = [change for change in work.changes if not change.is_folder]
        paths = [change.path for change in files]
        if not files:
            return Verification(state="unchanged")
        touched = [change for change in files if change.before and is_test(change.path)]
        verdict = Verification(
            state="unchecked",
            tests_changed=[change.path for change in touched if change.after],
            tests_deleted=[change.path for change in touched if not change.after],
            definition_edits=sorted({part for check in self.checks for part in self._definition_edits(check, paths)}),
        )
        checks = applicable(self.checks, paths)
        for check in checks:
            found = (narrow_first and self._new_failure_nearby(work, check, paths)) or self._judge(work, check, files)
            if found.state not in _GRAVITY:
                return verdict.model_copy(update=found.model_dump(exclude_unset=True) | {"weakened": []})
            verdict.state = max(verdict.state, found.state, key=_GRAVITY.index)
            verdict.check = "; ".join(check.label for check in checks)
            verdict.detail = "\n\n".join(filter(None, [verdict.detail, found.detail])) or None
            verdict.failures, verdict.weakened = verdict.failures + found.failures, verdict.weakened + found.weakened
            verdict.predating = verdict.failures or None
        return verdict

    def _judge(self, work: Work, check: Check, files: Sequence[Change]) -> Verification:
        now, suite = work.run(check), self._suite_edits(work, check, files)
        if now.state == "blocked":
            return Verification(state="blocked", check=check.label, detail=now.summary, failures=[], predating=None)
        verdict = Verification(state="passed")
        if now.state == "failed":
            before = work.run_at_start(check)
            verdict = _failure(check, now, before)
            are_old = has_only_old_failures(now, before, tests_changed=suite.may_hide)
            if not (are_old and runs_every_test(self.root, check)):
                return verdict
            verdict.state = "no_new_failures"
        elif _is_false_pass(work, check, now, suite):
            return Verification(state="failed", check=check.label, detail=_DID_NOT_RUN, failures=[], predating=None)
        if suite.may_hide:
            restored = work.run_with_old_tests(check, suite)
            hidden = hidden_failures(now, restored, suite)
            # Old tests that no longer build show nothing, so those of the start are counted instead.
            if hidden is None and restored and restored.state != "passed" and not restored.report.tests:
                hidden = missing_since(work.run_at_start(check), now)
            if hidden is not None:
                verdict.state, verdict.weakened = "weakened", hidden
                verdict.detail = restored.summary if restored else None
        return verdict

    def _new_failure_nearby(self, work: Work, check: Check, paths: Sequence[str]) -> Verification | None:
        """Run only the tests nearest to `paths`, and give a verdict if one fails that did not at the start.

        Any other failure is ignored, because a narrowed run can fail for reasons of its own, such as finding no test.
        """
        nearest = self.tests_for(paths)
        narrow = focused(self.root, check, nearest) if nearest and self._has_other_tests(check, nearest) else None
        if not (narrow and (now := work.run(narrow)).failing and now.state == "failed"):
            return None
        verdict = _failure(check, now, work.run_at_start(check))
        return None if verdict.predating == verdict.failures else verdict

    def _has_other_tests(self, check: Check, nearest: Sequence[str]) -> bool:
        """Without other tests, a narrowed run would be the whole check, which would then run twice."""
        files = (path for path in walk(self.root, check.folder) if path not in nearest)
        return any(is_test(path) and is_code(path) and not path.endswith(_TEST_HELPERS) for path in files)

    def _suite_edits(self, work: Work, check: Check, files: Sequence[Change]) -> SuiteEdits:
        defining = {part.partition(": ")[0] for part in self._definition_edits(check, [file.path for file in files])}
        tests = {file.path for file in files if check.covers(file.path) and may_concern_tests(file.path)}
        texts = [work.read(file) for file in files if file.path in defining or file.path in tests]
        return read_edits(texts, defining, [file.path for file in files if not file.before])

    def _definition_edits(self, check: Check, paths: Sequence[str]) -> list[str]:
        """Leave out what the user edited or the check generated."""
        return [part for part in edits(self.root, check) if part.partition(": ")[0] in paths]


def _is_false_pass(work: Work, check: Check, now: CheckOutcome, suite: SuiteEdits) -> bool:
    """Tests that the agent skipped by editing them are left to the run of the old tests."""
    if suite.may_hide and not now.report.is_cut_short:
        return False
    changed = [change.path for change in work.changes]
    return is_doubtful_pass(now, changed) and ran_fewer_tests(now, work.run_at_start(check))


def _failure(check: Check, now: CheckOutcome, before: CheckOutcome | None) -> Verification:
    predating = old_failures(now, before)
    if before and before.state == "failed" and not (before.failing or now.failing):
        predating = [check.label]
    return Verification(
        state="failed", check=check.label, detail=now.summary, failures=list(now.failing), predating=predating
    )
