"""Which of a session's undos are in force. That is read from the checkpoints, so it survives a rewind and a fork."""

from collections.abc import Sequence
from typing import NamedTuple

from astra.workbench.history.timeline import Checkpoint, Timeline, Undo, trailing_undos


class UndoInForce(NamedTuple):
    position: int
    checkpoint: Checkpoint
    undo: Undo

    def covers(self, step: int) -> bool:
        return self.undo.since <= step <= self.checkpoint.step


def in_force(checkpoints: Sequence[Checkpoint]) -> list[UndoInForce]:
    """Return the undos that have not been taken back, oldest first. A redo takes back the last of them."""
    stack: list[UndoInForce] = []
    for at, checkpoint in enumerate(checkpoints):
        if checkpoint.kind == "undo":
            # Earlier versions stored no details, as each undo was `astra undo`.
            undo = checkpoint.undo or Undo(scope="redo" if _toggles(stack, checkpoints[:at]) else "session")
            stack = stack[:-1] if undo.scope == "redo" else [*stack, UndoInForce(at, checkpoint, undo)]
    return stack


def is_just_undone(checkpoints: Sequence[Checkpoint]) -> bool:
    """Say whether more than a request was undone, and no action has changed a file since."""
    return _toggles(in_force(checkpoints), checkpoints)


def standing(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Return the checkpoints of the agent's work that no undo has taken back."""
    undos = in_force(checkpoints)
    return [
        checkpoint
        for at, checkpoint in enumerate(checkpoints)
        if checkpoint.is_agents and not any(at < undo.position and undo.covers(checkpoint.step) for undo in undos)
    ]


def latest(timeline: Timeline) -> list[Checkpoint]:
    """Return the checkpoints for a diff or a fork. Right after `astra undo`, they end with the work that it undid."""
    checkpoints = timeline.until(None)
    for at, checkpoint, undo in in_force(checkpoints)[-1:]:
        if undo.scope in ("session", "rewind") and checkpoint.step == timeline.session.info.n_steps:
            return checkpoints[:at]
    return checkpoints


def _toggles(stack: list[UndoInForce], checkpoints: Sequence[Checkpoint]) -> bool:
    return bool(stack) and stack[-1].undo.scope != "request" and stack[-1].position in trailing_undos(checkpoints)
