"""Syncing the session's copy with the user's folder. A change belongs to the side on which it happened."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from astra.storage.trees.changes import Change, between, reverse
from astra.storage.trees.copies import with_changes, with_entries
from astra.storage.trees.merge import merge_trees
from astra.storage.trees.objects import EMPTY_FILE, Entry
from astra.storage.trees.rules import is_within
from astra.storage.trees.writer import COLLIDES, OCCUPIED
from astra.workbench.guard.auto_run import held_paths
from astra.workbench.history.timeline import Checkpoint, Sides, Timeline
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.journal import Journal, Transition

Hold = Callable[[Sequence[Change]], Set[str]]
"""Given the changes that are ready to come out, returns the paths that must stay in the session."""


@dataclass
class SyncOutcome:
    """What one sync did."""

    came_in: list[Change] = field(default_factory=list)
    """The user's changes that went into the copy."""
    clashes: list[str] = field(default_factory=list)
    unwritten: dict[str, str] = field(default_factory=dict)
    """The agent's changes that could not be written to the user's folder, with the reasons."""
    delayed: dict[str, str] = field(default_factory=dict)
    """The user's changes that could not be written to the copy."""


class Sync:
    """Merges the two sides as trees, and leaves all writing to the journal. The caller must scan both sides first."""

    def __init__(self, timeline: Timeline, user_folder: UserFolder, journal: Journal) -> None:
        self._timeline, self._store, self._owner = timeline, timeline.trees, timeline.session.id
        self._user_folder, self._journal = user_folder, journal

    def run(self, stand_ins: Set[str], *, syncs_in: bool, syncs_out: bool) -> SyncOutcome:
        """Set clashes aside, write the agent's changes out, and bring the user's in.

        `stand_ins` are the paths at which the copy must have an empty file in place of the user's.
        """
        outcome, sides = SyncOutcome(), self._timeline.sides
        if syncs_in and sides.base != sides.work:
            clashes = merge_trees(self._store, self._owner, sides.base, self._user_folder.tree, sides.work)[1]
            outcome.clashes += self._set_aside_at(clashes.keys() | self._edited_secrets(stand_ins))
        if syncs_out and self._timeline.sides.base != self._timeline.sides.work:
            self._bring_out(outcome)
        self._bring_in(self._user_folder.tree if syncs_in else self._timeline.sides.base, stand_ins, outcome)
        return outcome

    def plan_outgoing(self, sides: Sides, hold: Hold) -> tuple[Transition, dict[str, str]]:
        """Plan to merge `sides.work` into the user's folder. Also returns the clashes, with their reasons."""
        pending, user = between(self._store, sides.base, sides.work), self._user_folder.tree
        held = hold(pending)
        due = [change for change in pending if change.path not in held]
        theirs = self._changed(sides.base, due) if held else sides.work
        wanted, clashes = merge_trees(self._store, self._owner, sides.base, user, theirs)
        if clashes:
            theirs = self._changed(sides.base, [c for c in due if not is_within(c.path, clashes.keys())])
        return Transition(sides=sides.replace(base=theirs), found=user, wanted=wanted), clashes

    def auto_run_paths(self, work: str, changes: Sequence[Change]) -> set[str]:
        """Return the paths among `changes` that the host could run unasked. `work` is the tree after the changes."""
        return held_paths(self._store, work, changes, self._user_folder.listings, self._user_folder.checkouts)

    def rewrite(self, edits: Mapping[str, Entry | None], set_aside: Sequence[Change] = ()) -> None:
        """Make `edits` in the copy as if the agent had, and record the changes in `set_aside` as clashes."""
        sides, files = self._timeline.sides, [change for change in set_aside if not change.is_folder]
        paths = [change.path for change in files]
        new = sides.replace(
            work=with_entries(self._store, self._owner, sides.work, edits),
            sandbox=with_entries(self._store, self._owner, sides.sandbox, edits),
            clashes=[change for change in sides.set_aside if change.path not in paths] + files,
            unresolved=sorted({*sides.unresolved, *paths}),
        )
        checkpoint = Checkpoint(step=self._timeline.checkpoints[-1].step, before=sides.work, after=new.work)
        self._journal.carry_out(Transition(sides=new, checkpoint=checkpoint))

    def _set_aside_at(self, places: Set[str]) -> list[str]:
        """Take the agent's changes at or under `places` out of the copy, and return the files' paths.

        The user's version then comes in like any other change.
        """
        sides = self._timeline.sides
        changes = (
            [c for c in between(self._store, sides.base, sides.work) if is_within(c.path, places)] if places else []
        )
        if changes:
            self.rewrite({change.path: change.after for change in reverse(changes)}, changes)
        return [change.path for change in changes if not change.is_folder]

    def _edited_secrets(self, stand_ins: Set[str]) -> set[str]:
        """Return the hidden files that the agent has changed. The user's tree lacks them, so a merge sees no clash."""
        sides = self._timeline.sides
        found = ((path, self._store.find(sides.work, path)) for path in stand_ins)
        return {path for path, entry in found if entry and entry != self._store.find(sides.base, path)}

    def _bring_out(self, outcome: SyncOutcome) -> None:
        sides = self._timeline.sides
        transition, _ = self.plan_outgoing(sides, lambda changes: self.auto_run_paths(sides.work, changes))
        if transition.sides.base == sides.base:
            return
        failures = self._journal.carry_out(transition)
        lasting = {path for path, reason in failures.items() if reason in (COLLIDES, OCCUPIED)}
        outcome.clashes += self._set_aside_at(lasting)
        outcome.unwritten = {path: reason for path, reason in failures.items() if path not in lasting}
        # Until the next scan, the old tree would make it seem that the user had reverted what was just written.
        kept = {path: self._store.find(transition.found, path) for path in failures}
        self._user_folder.tree = with_entries(self._store, self._owner, transition.wanted, kept)

    def _bring_in(self, user: str, stand_ins: Set[str], outcome: SyncOutcome) -> None:
        old = new = self._timeline.sides
        if user != old.base:
            work = merge_trees(self._store, self._owner, old.base, user, old.work)[0]
            if not self._timeline.has_sides:
                new = old.replace(base=user, work=work, sandbox=work)
            else:
                outcome.came_in = between(self._store, old.work, work)
                new = old.replace(base=user, work=work, sandbox=self._changed(old.sandbox, outcome.came_in))
        new = self._with_stand_ins(new, stand_ins)
        if new != old or not self._timeline.has_sides:
            outcome.delayed = self._journal.carry_out(Transition(sides=new))

    def _with_stand_ins(self, sides: Sides, stand_ins: Set[str]) -> Sides:
        """Return `sides` with a stand-in at each of these paths, and with no outdated ones.

        A file that was copied in before it became a credential is emptied too, unless the agent wrote it.
        """
        find = self._store.find
        copied_in = {path for path in stand_ins if find(sides.work, path) and path not in self._timeline.agents_paths}
        hidden = {path for path in stand_ins if path in copied_in or not find(sides.work, path)}
        edits: dict[str, Entry | None] = {
            path: None
            for path in set(sides.hidden) - stand_ins
            if find(sides.sandbox, path) == EMPTY_FILE and not find(sides.work, path)
        }
        for path in hidden:
            parent = path.rpartition("/")[0]
            has_room = not parent or ((folder := find(sides.work, parent)) and folder.is_folder)
            if path in copied_in or (has_room and not find(sides.sandbox, path)):
                edits[path] = EMPTY_FILE
        return sides.replace(
            base=with_entries(self._store, self._owner, sides.base, dict.fromkeys(copied_in)),
            work=with_entries(self._store, self._owner, sides.work, dict.fromkeys(copied_in)),
            sandbox=with_entries(self._store, self._owner, sides.sandbox, edits),
            hidden=sorted(hidden),
        )

    def _changed(self, tree: str, changes: Sequence[Change]) -> str:
        return with_changes(self._store, self._owner, tree, changes)
