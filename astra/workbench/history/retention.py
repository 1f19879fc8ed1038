"""Dropping the middle of a session's checkpoints. Diff, undo, resume and a fork from either end still work."""

from astra.workbench.history import deltas
from astra.workbench.history.timeline import Checkpoint, Timeline


def thin(timeline: Timeline) -> None:
    """Merge neighbouring checkpoints after the start, and squash their container deltas into one."""
    session, trees = timeline.session, timeline.trees
    start = [checkpoint for checkpoint in timeline.checkpoints if checkpoint.step == 0]
    joined: list[Checkpoint] = []
    for checkpoint in timeline.checkpoints[len(start) :]:
        before = checkpoint.before
        # Where the user changed something in between, the gap is what keeps their work apart from the agent's.
        if joined and joined[-1].after == before and joined[-1].is_agents and checkpoint.is_agents:
            before = joined.pop().before
        joined.append(checkpoint.model_copy(update={"before": before, "delta": None}))
    if steps := [checkpoint for checkpoint in joined if checkpoint.kind == "step"]:
        needed = deltas.needed(timeline.checkpoints)
        last = next((saved.delta for saved in reversed(timeline.checkpoints) if saved.delta), None)
        steps[-1].delta = (
            deltas.squash(trees, session.id, needed) if needed else last and last.model_copy(update={"lost": True})
        )
    session.state.thinned_until = session.info.n_steps
    timeline.replace(start + joined, timeline.sides)
    timeline.release_unused_trees()
