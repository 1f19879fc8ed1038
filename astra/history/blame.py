"""Which of the changes between two looks at the workspace are not the agent's."""

from pathlib import Path

from astra.history.shift import Shift
from astra.history.timeline import Timeline
from astra.trees.changes import Change
from astra.trees.rules import lineage


def not_the_agents(changes: list[Change], root: Path, shift: Shift, timeline: Timeline) -> set[Change]:
    """The user's, and those of paths that have only come into view or gone out of it, as a secret does."""
    back, left_out = timeline.take_returned(), timeline.rules.leave_out
    returned = {change for change in changes if not back.isdisjoint(lineage(change.path))}
    hidden = {change for change in changes if not left_out.isdisjoint(lineage(change.path))}
    untouched = {change for change in hidden if shift.left_alone(root / change.path)}
    return {*shift.users(root, changes), *returned, *untouched}
