"""A session's checkpoints."""

from collections.abc import Iterable, Set
from pathlib import Path
from typing import Literal

from astra.cancel import Cancel
from astra.errors import UsageError
from astra.messages import Record
from astra.sessions.session import Session
from astra.trees import changes
from astra.trees.changes import Change
from astra.trees.record import Recording, record
from astra.trees.rules import Rules
from astra.trees.store import Store
from astra.trees.survey import Surveyed


class Patch(Record):
    """What changed in the container, as two streams in the store: a tar, and the paths to delete first."""

    base: str
    """The id of the image that the first patch applies to."""
    seed: str | None = None
    """The cached setup that the sandbox stood on."""
    written: str | None = None
    deleted: str | None = None
    size: int = 0
    whole: bool = False
    """It applies to the image directly, and earlier patches are not needed."""
    lost: bool = False
    """It could not be taken, so later states cannot be rebuilt until there is a whole one."""


class Checkpoint(Record):
    """From `before` to `after` is the agent's doing. From one checkpoint to the next is the user's."""

    step: int
    before: str
    after: str
    kind: Literal["step", "undo"] = "step"
    patch: Patch | None = None


class Timeline:
    def __init__(self, session: Session, trees: Store) -> None:
        self.session = session
        self.trees = trees
        self._returned: set[str] = set()
        self.checkpoints = [Checkpoint.model_validate(entry) for entry in session.entries("checkpoint")]

    @property
    def ever_left_out(self) -> set[str]:
        """That a tree lacks one of these does not mean that the workspace did."""
        return set(self.session.state.leave_out or [".git"])

    @property
    def rules(self) -> Rules:
        state = self.session.state
        left_out = self.ever_left_out.difference(state.in_view)
        return Rules(left_out, frozenset(state.tracked_caches).__contains__)

    def leave_out(self, paths: Iterable[str]) -> None:
        state, paths = self.session.state, set(paths)
        state.leave_out = sorted({*state.leave_out, *paths})
        state.in_view = [path for path in state.in_view if path not in paths]

    def cover(self, paths: Set[str]) -> None:
        """Leave out what the sandbox cannot change now, and take back in what it could not change before, but can."""
        state = self.session.state
        self._returned |= set(state.covered) - paths
        state.covered, state.in_view = sorted(paths), sorted({*state.in_view, *self._returned})
        self.leave_out(paths)

    def take_returned(self) -> set[str]:
        returned, self._returned = self._returned, set()
        return returned

    def record(self, folder: Path, cancel: Cancel | None = None, surveyed: Surveyed | None = None) -> Recording:
        return record(self.trees, self.session.id, folder, self.rules, cancel, surveyed.listed if surveyed else None)

    def add(self, checkpoint: Checkpoint) -> None:
        self.session.write("checkpoint", len(self.checkpoints), checkpoint)
        self.checkpoints.append(checkpoint)

    def replace(self, checkpoints: list[Checkpoint]) -> None:
        """Make these the session's checkpoints, and keep what they name."""
        self.trees.pin(self.session.id, *streams_and_trees(checkpoints))
        self.session.write("checkpoint", 0, *checkpoints)
        self.checkpoints = checkpoints

    def until(self, step: int | None) -> list[Checkpoint]:
        """The checkpoints up to just after a step, or all of them."""
        session, last = self.session.id, self.session.info.n_steps
        if not self.checkpoints:
            raise UsageError(f"Session {session} has no checkpoints, as it has not run in a sandbox yet.")
        if step is None:
            return self.checkpoints
        if not 0 <= step <= last:
            raise UsageError(f"Session {session} has steps 1 to {last}, and 0 is its start. There is no step {step}.")
        if 0 < step < self.session.state.thinned_until:
            raise UsageError(f"The middle checkpoints of {session} were dropped to save disk. Use step 0 or {last}.")
        kept = [checkpoint for checkpoint in self.checkpoints if checkpoint.step <= step] or self.checkpoints[:1]
        return without_final_undo(kept)

    def changes(self, checkpoints: Iterable[Checkpoint]) -> list[Change]:
        """What the agent's part of these checkpoints adds up to."""
        return changes.net(self.trees, ((checkpoint.before, checkpoint.after) for checkpoint in checkpoints))


def without_final_undo(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    end = max(at for at, checkpoint in enumerate(checkpoints) if checkpoint.kind == "step")
    return checkpoints[: end + 1]


def streams_and_trees(checkpoints: Iterable[Checkpoint]) -> set[str]:
    named: set[str | None] = set()
    for checkpoint in checkpoints:
        named |= {checkpoint.before, checkpoint.after}
        if checkpoint.patch:
            named |= {checkpoint.patch.written, checkpoint.patch.deleted}
    return {identity for identity in named if identity}
