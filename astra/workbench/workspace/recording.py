"""Turning the changes in a session's files into its next `Sides` and checkpoint."""

from collections.abc import Callable

from astra.storage.trees.changes import Change, between, reverse
from astra.storage.trees.copies import with_changes
from astra.workbench.git.filters import is_absent
from astra.workbench.history.timeline import Checkpoint, ContainerDelta, Sides, Timeline
from astra.workbench.workspace import attribution
from astra.workbench.workspace.copy import Copy
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.journal import Journal, Transition
from astra.workbench.workspace.reporter import Reporter


class CopyRecorder:
    """Decides what becomes of the changes in the copy, which depends on who made them."""

    def __init__(self, timeline: Timeline, user_folder: UserFolder, journal: Journal, reporter: Reporter) -> None:
        self._timeline, self._store, self._owner = timeline, timeline.trees, timeline.session.id
        self._user_folder, self._journal, self._reporter = user_folder, journal, reporter

    def sides_after_scan(
        self, copy: Copy, is_private: Callable[[str], bool], *, background: bool
    ) -> tuple[Sides, set[str]]:
        """Return the sides with the changes that the copy's last scan found, and the project's paths that changed.

        Changes to the project that were made in plan mode are reverted in the copy instead.
        """
        sides, scanned = self._timeline.sides, copy.tree
        changes = self._project_changes(copy, is_private, background=background)
        if sides.author == "plan" and changes:
            self._discard(changes, scanned)
            return self._timeline.sides, set()
        if sides.author == "tool":
            changes = attribution.without_by_products(changes, self._timeline, self._user_folder)
        touched = {change.path for change in changes}
        if changes or scanned != sides.sandbox:
            sides = sides.replace(
                work=with_changes(self._store, self._owner, sides.work, changes),
                sandbox=scanned,
                clashes=[clash for clash in sides.clashes if clash[0] not in touched],
                unresolved=[path for path in sides.unresolved if path not in touched],
            )
        return sides, touched

    def _project_changes(self, copy: Copy, is_private: Callable[[str], bool], *, background: bool) -> list[Change]:
        """Return the changes to the project's files, and report those that stay in the sandbox."""
        sides = self._timeline.sides
        found = between(self._store, sides.sandbox, copy.tree)
        if sides.author == "agent" and not background:
            found += attribution.rewritten_by_products(self._timeline, copy)
        found = [change for change in found if not is_absent(self._store, change.after)]
        candidates = [change for change in found if not is_private(change.path)]
        changes = attribution.project_changes(candidates, self._timeline, self._user_folder, copy)
        if sides.author == "agent":
            self._reporter.kept_in(set(found) - set(changes), copy.is_private)
        self._reporter.copy_scanned(copy.unread)
        return changes

    def _discard(self, changes: list[Change], scanned: str) -> None:
        self._timeline.advance(self._timeline.sides.replace(sandbox=scanned))
        restored = with_changes(self._store, self._owner, scanned, reverse(changes))
        self._journal.carry_out(Transition(sides=self._timeline.sides.replace(sandbox=restored)))
        self._reporter.plan_changes_discarded([change.path for change in changes])


def take_checkpoint(
    timeline: Timeline, sides: Sides, step: int, delta: ContainerDelta | None, *, background: bool = False
) -> None:
    """Store `sides`, with a checkpoint if one is needed. Any change in the `work` tree counts as the agent's."""
    old, last = timeline.sides, timeline.checkpoints[-1:]
    # The user's edits and the private files need a checkpoint only as part of the state after a step.
    is_new_state = not (background or (last and (last[0].after, last[0].sandbox) == (sides.work, sides.sandbox)))
    if delta or is_new_state or sides.work != old.work:
        checkpoint = Checkpoint(
            step=step, before=old.work, after=sides.work, sandbox=sides.sandbox, background=background
        )
        checkpoint.delta = delta
        timeline.advance(sides, checkpoint)
    elif sides != old:
        timeline.advance(sides)
