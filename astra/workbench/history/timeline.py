"""A session's checkpoints, and the trees that say where its workspace stands now."""

from collections.abc import Iterable, Sequence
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
"""The kind of session entry that describes an unfinished write to the user's folder."""
Author = Literal["agent", "tool", "plan"]
"""Who is at work in the sandbox. `tool` is set-up or astra's own check, and `plan` is the agent in plan mode."""


class ContainerDelta(Record):
    """What changed in the container, as two streams in the store: a tar, and the paths to delete first."""

    base: str
    """The id of the image that the first delta applies to."""
    cached_setup: str | None = Field(default=None, alias="seed")
    """The cached setup that the sandbox was started from."""
    written: str | None = None
    deleted: str | None = None
    size: int = 0
    whole: bool = False
    """The delta applies to the image directly, so earlier deltas are not needed."""
    lost: bool = False
    """The delta could not be taken, so later states cannot be rebuilt until there is a whole one."""


class Undo(Record):
    """What an undo was asked to take back."""

    scope: Literal["request", "all", "session", "rewind", "redo"]
    """`request` and `all` are a chat's, and spare the user's own commands. `session` is `astra undo`."""
    since: int = 0
    """The first step that it takes back."""
    messages: int = 0
    """How many messages the session had. The model hears of it with the next request."""
    clashes: list[str] = []


class Checkpoint(Record):
    """The project's files before and after a step, as trees.

    The difference between `before` and `after` is the agent's work. The difference between one checkpoint's `after` and
    the next one's `before` is the user's.
    """

    step: int
    before: str
    after: str
    sandbox: str | None = None
    """The tree `after` plus the files that only the sandbox has. Version 0.1 kept those in volumes, and stored None."""
    kind: Literal["step", "undo"] = "step"
    background: bool = False
    """The checkpoint was taken between actions, so its changes are those of background jobs."""
    delta: ContainerDelta | None = Field(default=None, alias="patch")
    base: str | None = None
    """For an undo, the tree that the user's folder had. Where it differs from `before`, a change was held back."""
    undo: Undo | None = None
    by_user: bool = False
    """The changes are those of the user's own commands in the sandbox."""

    @property
    def is_agents(self) -> bool:
        return self.kind == "step" and not self.by_user


class Sides(Record):
    """The state of the sync between its two sides, the user's folder and the session's copy.

    Treat it as immutable, and use `replace` to get a changed one.
    """

    base: str = EMPTY
    """The tree that both sides last agreed on, which is the base of each three-way merge."""
    work: str = EMPTY
    """The project's files in the copy. Checkpoints are taken of this tree."""
    sandbox: str = EMPTY
    """The whole copy: `work` plus dependencies, git directories, stand-ins and what only set-up or a check wrote."""
    hidden: list[str] = []
    """The paths at which the copy has an empty stand-in for a file of the user's."""
    clashes: list[Any] = []
    """The agent's changes that clashed with the user's and were taken out, as stored. `set_aside` parses them."""
    unresolved: list[str] = []
    """The paths of the clashes that the agent has not redone, and that no end of a turn has reported yet."""
    author: Author = "agent"
    """Who made the changes in the copy that have not been recorded yet."""

    def replace(self, **fields: object) -> "Sides":
        return self.model_copy(update=fields)

    @property
    def set_aside(self) -> list[Change]:
        return [Change(path, *(entry and Entry(*entry) for entry in entries)) for path, *entries in self.clashes]

    @property
    def ids(self) -> set[str]:
        """The ids of the stored objects that must be kept for these sides."""
        entries = (entry for change in self.set_aside for entry in (change.before, change.after) if entry)
        return {self.base, self.work, self.sandbox, *(entry.id for entry in entries)}


class Timeline:
    """Reads and stores a session's checkpoints and its `Sides`."""

    def __init__(self, session: Session, trees: Store) -> None:
        self.session = session
        self.trees = trees
        self.checkpoints = [Checkpoint.model_validate(entry) for entry in session.entries("checkpoint")]
        stored = session.entries("sides")
        self.sides = Sides.model_validate(stored[0]) if stored else Sides()
        self.has_sides = bool(stored)
        """This is False before the session's first sync, and for a session of version 0.1 that is not migrated yet."""
        self.is_users_turn = False
        """The user is running commands of their own, so new checkpoints are marked as theirs."""
        self._agents: set[str] | None = None

    @property
    def syncs_out(self) -> bool:
        """Whether the agent's changes reach the user's folder without `astra apply`. With `--copy` they do not."""
        return not self.session.header.options.get("on_copy")

    @property
    def agents_paths(self) -> set[str]:
        """The paths at which the agent's changes, taken together, make a difference."""
        if self._agents is None:
            self._agents = {change.path for change in self.changes(self.checkpoints)}
        return self._agents

    def advance(self, sides: Sides, checkpoint: Checkpoint | None = None) -> None:
        """Store the new sides and a checkpoint in one transaction.

        Background checkpoints in a row are merged into one, since a job may write all day.
        """
        kept, last = len(self.checkpoints), self.checkpoints[-1] if self.checkpoints else None
        if checkpoint and last:
            # After an undo in a running sandbox, a job's changes must not be filed under an earlier step than it.
            checkpoint = checkpoint.model_copy(
                update={"step": max(checkpoint.step, last.step), "by_user": self.is_users_turn}
            )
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
        """Replace all the checkpoints and the sides. The caller must first keep their trees with `pin`."""
        with self.session.together():
            self.session.write("sides", 0, sides)
            self.session.write("checkpoint", 0, *checkpoints)
        self.checkpoints, self.sides, self.has_sides, self._agents = checkpoints, sides, True, None

    def pin(self, checkpoints: Iterable[Checkpoint], sides: Sides) -> None:
        """Keep the garbage collector from removing what these checkpoints and sides refer to."""
        self.trees.pin(self.session.id, *referenced_ids(checkpoints), *sides.ids)

    def release_unused_trees(self, *in_use: str) -> None:
        """Unpin all that no checkpoint, side or tree in `in_use` needs.

        This does nothing while a write is unfinished.
        """
        if not self.session.entries(JOURNAL):
            self.trees.keep_only(self.session.id, referenced_ids(self.checkpoints) | self.sides.ids | set(in_use))

    def until(self, step: int | None, message: int | None = None) -> list[Checkpoint]:
        """Return the checkpoints up to just after `step`, or all for None.

        With the position of a `message`, they go on up to that, and so take in any undo that came before it. Raises
        UsageError if that state is not stored.
        """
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
        undos = {at: kept[at].undo for at in trailing_undos(kept) if kept[at].step == step}
        if message is not None:
            return kept[: next((at for at, undo in undos.items() if undo and undo.messages > message), None)]
        # The session that a rewind has kept ends with that rewind, and its last step stands for all before it.
        rewinds = [at for at, undo in undos.items() if undo and undo.scope == "rewind"]
        return kept[: next(iter(rewinds or undos), None)]

    def changes(self, checkpoints: Iterable[Checkpoint]) -> list[Change]:
        """Return the net effect of the agent's changes in these checkpoints."""
        return changes.net(self.trees, ((checkpoint.before, checkpoint.after) for checkpoint in checkpoints))

    def _merged_before(self, last: Checkpoint, new: Checkpoint) -> str | None:
        """Return the `before` tree for one checkpoint that replaces both, or None if they cannot be merged.

        Only background checkpoints of one step can be, and only if the user has not touched the jobs' files between
        them.
        """
        if (
            not (last.background and new.background and (last.step, last.by_user) == (new.step, new.by_user))
            or last.delta
        ):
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


def trailing_undos(checkpoints: Sequence[Checkpoint]) -> list[int]:
    """Return the positions of the undos since an action last changed a file.

    A checkpoint counts as an action's only if its step is later than the last undo's.
    """
    found: list[int] = []
    for at, checkpoint in enumerate(checkpoints):
        is_from_action = found and checkpoint.step > checkpoints[found[-1]].step and not checkpoint.background
        if checkpoint.kind == "undo":
            found.append(at)
        elif is_from_action and checkpoint.before != checkpoint.after:
            found = []
    return found


def referenced_ids(checkpoints: Iterable[Checkpoint]) -> set[str]:
    """Return the ids of the trees and the delta streams that these checkpoints refer to."""
    named: set[str | None] = set()
    for checkpoint in checkpoints:
        named |= {checkpoint.before, checkpoint.after, checkpoint.sandbox, checkpoint.base}
        if checkpoint.delta:
            named |= {checkpoint.delta.written, checkpoint.delta.deleted}
    return {identity for identity in named if identity}
