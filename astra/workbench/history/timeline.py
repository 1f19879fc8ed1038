"""A session's checkpoints, and the trees that say where its workspace stands now."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from astra.errors import UsageError
from astra.messages import Record
from astra.storage.sessions.session import Session
from astra.storage.trees import changes
from astra.storage.trees.changes import Change
from astra.storage.trees.copies import with_changes
from astra.storage.trees.objects import EMPTY, Entry
from astra.storage.trees.rules import parents_and_self
from astra.storage.trees.store import Store

JOURNAL = "journal"
"""The kind of the session's entry that notes a write which has not been finished."""
Author = Literal["agent", "tool", "plan"]
"""Who is at work in the sandbox. `tool` is set-up or astra's own check, and `plan` is the agent in plan mode."""


class ContainerDelta(Record):
    """What changed in the container, as two streams in the store: a tar, and the paths to delete first."""

    base: str
    """The id of the image that the first delta applies to."""
    cached_setup: str | None = Field(default=None, alias="seed")
    """The cached setup that the sandbox stood on."""
    written: str | None = None
    deleted: str | None = None
    size: int = 0
    whole: bool = False
    """It applies to the image directly, and earlier deltas are not needed."""
    lost: bool = False
    """It could not be taken, so later states cannot be rebuilt until there is a whole one."""


class Checkpoint(Record):
    """From `before` to `after` is the agent's doing. From one checkpoint to the next is the user's."""

    step: int
    before: str
    after: str
    sandbox: str | None = None
    """`after`, with the files that only the sandbox has. Version 0.1 kept those in volumes, and has none."""
    kind: Literal["step", "undo"] = "step"
    background: bool = False
    """It was taken between actions, so its changes are those of background jobs."""
    delta: ContainerDelta | None = Field(default=None, alias="patch")
    base: str | None = None
    """For an undo, the part of `before` that the user's folder had. The rest was held back."""


class Sides(Record):
    """Where the user's folder and the session's copy stand. It is a value: each change makes a new one."""

    base: str = EMPTY
    """What the two last agreed on. The user's changes are counted from here, and so are those waiting to come out."""
    work: str = EMPTY
    """The part of the copy that is the project's. Checkpoints are taken of this."""
    sandbox: str = EMPTY
    """The whole copy, with its dependencies, git directories, stand-ins and what only set-up or a check wrote."""
    hidden: list[str] = []
    """The paths at which the copy has an empty stand-in for a file of the user's."""
    clashes: list[Any] = []
    """The agent's changes that were set aside."""
    unresolved: list[str] = []
    """The paths of those that the agent has not changed again, and that have not yet ended a run."""
    author: Author = "agent"
    """Whose the changes in the copy are that have not been recorded yet."""

    def replace(self, **fields: object) -> "Sides":
        return self.model_copy(update=fields)

    @property
    def set_aside(self) -> list[Change]:
        return [Change(path, *(entry and Entry(*entry) for entry in entries)) for path, *entries in self.clashes]

    @property
    def ids(self) -> set[str]:
        entries = (entry for change in self.set_aside for entry in (change.before, change.after) if entry)
        return {self.base, self.work, self.sandbox, *(entry.id for entry in entries)}


class Timeline:
    def __init__(self, session: Session, trees: Store) -> None:
        self.session = session
        self.trees = trees
        self.checkpoints = [Checkpoint.model_validate(entry) for entry in session.entries("checkpoint")]
        stored = session.entries("sides")
        self.sides = Sides.model_validate(stored[0]) if stored else Sides()
        self.has_sides = bool(stored)
        self._agents: set[str] | None = None

    @property
    def agents_paths(self) -> set[str]:
        """The paths that differ now because of the agent."""
        if self._agents is None:
            self._agents = {change.path for change in self.changes(self.checkpoints)}
        return self._agents

    def advance(self, sides: Sides, checkpoint: Checkpoint | None = None) -> None:
        """Store both or neither. Background checkpoints in a row become one, as a job may write all day."""
        kept, last = len(self.checkpoints), self.checkpoints[-1] if self.checkpoints else None
        if checkpoint and last and (before := self._merged_before(last, checkpoint)):
            kept, checkpoint = kept - 1, checkpoint.model_copy(update={"before": before})
        with self.session.together():
            self.session.write("sides", 0, sides)
            if checkpoint:
                self.session.write("checkpoint", kept, checkpoint)
        self.sides, self.has_sides = sides, True
        if checkpoint:
            self.checkpoints, self._agents = [*self.checkpoints[:kept], checkpoint], None

    def replace(self, checkpoints: list[Checkpoint], sides: Sides) -> None:
        """Make these the session's own. The caller has pinned what they name, with `pin`."""
        with self.session.together():
            self.session.write("sides", 0, sides)
            self.session.write("checkpoint", 0, *checkpoints)
        self.checkpoints, self.sides, self.has_sides, self._agents = checkpoints, sides, True, None

    def pin(self, checkpoints: Iterable[Checkpoint], sides: Sides) -> None:
        self.trees.pin(self.session.id, *referenced_ids(checkpoints), *sides.ids)

    def release_unused_trees(self, *in_use: str) -> None:
        """Let go of the trees that were only passed through on the way here. An unfinished write needs its own."""
        if not self.session.entries(JOURNAL):
            self.trees.keep_only(self.session.id, referenced_ids(self.checkpoints) | self.sides.ids | set(in_use))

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
        return kept[: next((at for at in trailing_undos(kept) if kept[at].step == step), None)]

    def changes(self, checkpoints: Iterable[Checkpoint]) -> list[Change]:
        """What the agent's part of these checkpoints adds up to."""
        return changes.net(self.trees, ((checkpoint.before, checkpoint.after) for checkpoint in checkpoints))

    def _merged_before(self, last: Checkpoint, new: Checkpoint) -> str | None:
        """The `before` of one checkpoint that stands for both, if the user has left the jobs' files alone between."""
        if not (last.background and new.background and last.step == new.step) or last.delta:
            return None
        users = changes.between(self.trees, last.after, new.before)
        jobs = {
            part
            for change in changes.between(self.trees, last.before, last.after)
            for part in parents_and_self(change.path)
        }
        if any(change.path in jobs for change in users):
            return None
        return with_changes(self.trees, self.session.id, last.before, users)


def trailing_undos(checkpoints: list[Checkpoint]) -> list[int]:
    """The positions of the undos since an action last changed a file. An action has a later step than they have."""
    found: list[int] = []
    for at, checkpoint in enumerate(checkpoints):
        is_from_action = found and checkpoint.step > checkpoints[found[-1]].step and not checkpoint.background
        if checkpoint.kind == "undo":
            found.append(at)
        elif is_from_action and checkpoint.before != checkpoint.after:
            found = []
    return found


def referenced_ids(checkpoints: Iterable[Checkpoint]) -> set[str]:
    named: set[str | None] = set()
    for checkpoint in checkpoints:
        named |= {checkpoint.before, checkpoint.after, checkpoint.sandbox, checkpoint.base}
        if checkpoint.delta:
            named |= {checkpoint.delta.written, checkpoint.delta.deleted}
    return {identity for identity in named if identity}
