"""The agent's work at one submission, as trees on which a check can be run."""

import io
from collections.abc import Sequence

from astra.agent.check_runs import CheckRuns
from astra.cancel import Cancel
from astra.project.checks.check import Check
from astra.project.checks.failures import CheckOutcome
from astra.project.checks.suite_edits import Edit, SuiteEdits
from astra.storage.trees.changes import Change
from astra.storage.trees.copies import with_entries
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store
from astra.workbench.history.timeline import Checkpoint

_MAX_TEXT = 1 << 20


class Submission:
    """`checkpoints` are those of the task, and `tree` holds the files that were submitted."""

    def __init__(self, runs: CheckRuns, checkpoints: list[Checkpoint], tree: str, cancel: Cancel) -> None:
        self._runs, self._checkpoints, self._tree, self._cancel = runs, checkpoints, tree, cancel
        self._session, self._trees = runs.workbench.session, runs.workbench.timeline.trees
        self.changes = runs.workbench.timeline.changes(checkpoints)

    def read(self, change: Change) -> Edit:
        return as_edit(self._trees, change)

    def run(self, check: Check) -> CheckOutcome:
        return self._runs.here(check, self._tree, self._cancel)

    def run_at_start(self, check: Check) -> CheckOutcome | None:
        """The sandbox is as it was then too, or a failure that the agent caused outside the files would seem old."""
        first, setup = self._checkpoints[0], self._session.state.sandbox.setup
        saved = self._runs.workbench.checkpoints(self._cancel)
        earlier = [point for point in saved if point.step < first.step or (setup and point.step <= setup.step)]
        why = "Running the check on the files as they were, to see what failed before"
        return self._runs.apart(check, earlier or saved[:1], first.before, self._cancel, why=why, baseline=True)

    def run_with_old_tests(self, check: Check, suite: SuiteEdits) -> CheckOutcome | None:
        tree = with_old_tests(self._trees, self._session.id, self._tree, self.changes, suite)
        if tree == self._checkpoints[0].before and not self._runs.installs:
            return self.run_at_start(check)
        saved = self._runs.workbench.checkpoints(self._cancel)
        why = "Running the tests as they were on the new code, to see whether a failure was hidden"
        return self._runs.apart(check, saved, tree, self._cancel, why=why, baseline=False)


def as_edit(trees: Store, change: Change) -> Edit:
    return Edit(change.path, _text(trees, change.before), _text(trees, change.after))


def with_old_tests(trees: Store, owner: str, tree: str, changes: Sequence[Change], suite: SuiteEdits) -> str:
    """Return `tree` with its tests and their configuration as they were before `changes`."""
    paths = {*suite.tests, *suite.configuration}
    old = {change.path: change.before for change in reversed(changes) if change.path in paths}
    for path, text in suite.spliced.items():
        if entry := old[path]:
            stored = trees.put_stream(owner, io.BytesIO(data := text.encode()))
            old[path] = entry._replace(size=len(data), id=stored)
        else:
            del old[path]
    return with_entries(trees, owner, tree, old)


def _text(trees: Store, entry: Entry | None) -> str | None:
    if entry is None:
        return None
    is_readable = entry.is_file and entry.id and entry.size <= _MAX_TEXT
    return trees.read(entry.id).decode("utf-8-sig", "replace") if is_readable else ""
