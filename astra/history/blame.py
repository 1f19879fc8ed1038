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
    if hidden := {change for change in hidden if shift.left_alone(root / change.path)}:
        # A secret that the user saved during an action passed for the agent's. Its going has to cancel that.
        made = {change.path for change in timeline.changes(timeline.checkpoints) if not change.before}
        hidden = {change for change in hidden if change.path not in made}
    return {*shift.users(root, changes), *returned, *hidden}
