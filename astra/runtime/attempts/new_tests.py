"""Running the tests that one attempt has added against another attempt's code."""

from collections.abc import Sequence
from dataclasses import dataclass

from astra.agent.check_runs import CheckRuns
from astra.agent.submission import as_edit, with_old_tests
from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.events import Emit
from astra.project.checks.check import Check, applicable
from astra.project.checks.failures import CheckOutcome
from astra.project.checks.reports.report import merged
from astra.project.checks.suite_edits import SuiteEdits, may_concern_tests, read_edits
from astra.project.checks.weakening import naming
from astra.project.roles import is_test
from astra.runtime.attempts.attempt import Attempt
from astra.storage.trees.changes import Change, between, reverse
from astra.storage.trees.store import Store


@dataclass(frozen=True)
class Suite:
    """The project's tests as one attempt has left them."""

    author: Attempt
    paths: list[str]
    """The files of tests that it changed."""
    names: list[str]
    """The tests that it added, as far as their source shows them."""

    @property
    def size(self) -> int:
        """Changes with no new name count as one test, which passes if the check does."""
        return len(self.names) or 1

    def failures(self, candidate: Attempt, emit: Emit, cancel: Cancel) -> int:
        """Check the candidate's code with these tests in place of its own, and count the new ones that do not pass."""
        run, timeline, task = candidate.run, candidate.timeline, candidate.session.state.conversation.task
        trees, work = timeline.trees, timeline.sides.work
        changes = between(trees, self.author.timeline.sides.work, work)
        tree = with_old_tests(trees, candidate.session.id, work, changes, _suite_edits(trees, changes))
        checks = applicable([Check(**check) for check in (task and task.checks) or ()], self.paths)
        why = f"Running the tests of attempt {self.author.result.number} on attempt {candidate.result.number}"
        runs = CheckRuns(run.workbench, discard, run.scratch, emit)
        outcomes = [runs.apart(check, timeline.checkpoints, tree, cancel, why=why, baseline=False) for check in checks]
        return self.size - (count_passed(self.names, [*filter(None, outcomes)]) if all(outcomes) else 0)


def suite_of(attempt: Attempt) -> Suite | None:
    """Return None if the attempt has neither added nor changed a test."""
    trees, kept = attempt.timeline.trees, {change.path for change in attempt.changes if change.after}
    if not (paths := sorted(kept.intersection(_suite_edits(trees, attempt.changes).tests))):
        return None
    # Read backwards, a test that was added is one that has no successor.
    successors = _suite_edits(trees, reverse(attempt.changes)).successors
    return Suite(attempt, paths, [name for name, successor in successors.items() if successor is None])


def count_passed(names: Sequence[str], outcomes: Sequence[CheckOutcome]) -> int:
    if all(outcome.state == "passed" for outcome in outcomes):
        return len(names) or 1
    report = merged([outcome.report for outcome in outcomes])
    not_failing = [name for name in names if not naming(name, report.failing)]
    if report.passing:
        return sum(1 for name in not_failing if naming(name, report.passing))
    # This runner names only failures. A test that it does not name has passed only if all the tests were run.
    return len(not_failing) if report.is_complete and report.n_passed and not report.symptoms else 0


def _suite_edits(trees: Store, changes: Sequence[Change]) -> SuiteEdits:
    """A build file that has only gained the names of new source files belongs with the code, and not the tests."""
    sources = [change.path for change in changes if not (change.before or is_test(change.path))]
    concerned = (change for change in changes if not change.is_folder and may_concern_tests(change.path))
    return read_edits([as_edit(trees, change) for change in concerned], (), sources)
