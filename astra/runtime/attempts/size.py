"""Measuring an attempt's change."""

from collections.abc import Sequence

from astra.agent.submission import as_edit, with_old_tests
from astra.info import AttemptInfo
from astra.project.checks.suite_edits import read_edits
from astra.project.roles import is_test
from astra.storage.trees.changes import Change
from astra.storage.trees.patch import line_counts
from astra.workbench.history.timeline import Timeline


def measure(result: AttemptInfo, timeline: Timeline, changes: Sequence[Change]) -> None:
    """Fill in the size of these changes. The tests that a Rust file has beside its code count as tests."""
    trees, counts = timeline.trees, line_counts(timeline.trees, changes)
    result.files = len(counts)
    result.added, result.removed = sum(each.added for each in counts), sum(each.removed for each in counts)
    code = [change for change in changes if not is_test(change.path)]
    inline = read_edits([as_edit(trees, change) for change in code if change.path.endswith(".rs")], (), ())
    tree = with_old_tests(trees, timeline.session.id, timeline.sides.work, code, inline)
    code = [each._replace(after=trees.find(tree, each.path)) if each.path in inline.spliced else each for each in code]
    lines_of_code = sum(each.added + each.removed for each in line_counts(trees, code))
    result.test_lines = max(0, result.added + result.removed - lines_of_code)
