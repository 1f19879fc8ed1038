"""The only code that writes to the user's folder. Syncing, `apply`, `undo` and `rewind` all go through it.

Each write is first stored in the session as a pair of trees, so everything that it replaces is already in the store. If
astra is killed during a write, the next command reads that entry and finishes the write.
"""

import logging
import secrets
from collections.abc import Callable, Mapping

from astra.base.callbacks import discard
from astra.messages import Record
from astra.storage.trees import drafts, progress
from astra.storage.trees.changes import between
from astra.storage.trees.copies import with_entries
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.rules import DRAFT
from astra.storage.trees.writer import JUST_CHANGED, write
from astra.workbench.history.timeline import JOURNAL, Checkpoint, Sides, Timeline
from astra.workbench.workspace.folder import UserFolder

WriteCopy = Callable[[str, str, str], dict[str, str]]
"""Changes the copy from one tree to another, given a name for temporary files. Returns the failures by path."""

_log = logging.getLogger(__name__)


class Transition(Record):
    """One write: the user's folder changes from the tree `found` to `wanted`, and the copy to `sides.sandbox`."""

    sides: Sides
    found: str = EMPTY
    wanted: str = EMPTY
    checkpoint: Checkpoint | None = None
    """The checkpoint to add once the write is done."""
    draft: str = ""
    """The name of this write's temporary files, by which they can be removed after a kill."""


class Journal:
    """Carries out transitions, so that a kill at any moment loses nothing."""

    def __init__(self, timeline: Timeline, user_folder: UserFolder, write_copy: WriteCopy) -> None:
        self._timeline, self._session, self._store = timeline, timeline.session, timeline.trees
        self._user_folder, self._write_copy = user_folder, write_copy
        self._drafts = f"{DRAFT}{self._session.id}-"
        self._may_have_entry = True
        """This is False once the journal is known to be empty, which saves a query before each action."""

    def carry_out(self, transition: Transition, also: Callable[[], object] = discard) -> dict[str, str]:
        """Do the write, and return the paths that could not be written, with the reasons.

        What `also` writes to the session is stored in the same transaction as the journal's entry.
        """
        transition = transition.model_copy(update={"draft": self._drafts + secrets.token_hex(4)})
        self._may_have_entry = True
        progress.begin(self._store, transition.draft)
        with self._session.together():
            also()
            self._session.write(JOURNAL, 0, transition)
        return self._finish(transition)

    def recover(self) -> Transition | None:
        """Finish and return a transition that was cut off. Nothing else may change the sides before this is called."""
        entries = self._session.entries(JOURNAL) if self._may_have_entry else []
        transition = Transition.model_validate(entries[0]) if entries else None
        if transition:
            self._finish(transition, was_cut_off=True)
        self._may_have_entry = False
        return transition

    def _finish(self, transition: Transition, *, was_cut_off: bool = False) -> dict[str, str]:
        old, new, checkpoint = self._timeline.sides, transition.sides, transition.checkpoint
        is_empty_undo = bool(checkpoint and checkpoint.undo and checkpoint.before == checkpoint.after)
        outward = between(self._store, transition.found, transition.wanted)
        failures = write(self._store, self._user_folder.root, outward, transition.draft) if outward else {}
        if was_cut_off:
            listings = self._user_folder.listings.folders.items()
            names = (prefix + name for prefix, listing in listings for name in listing.names)
            drafts.sweep(self._user_folder.root, names, outward, transition.draft)
        for path in failures:
            self._user_folder.listings.mark_stale(path)
        # Where the user has just saved, the session keeps its change, so that a later sync can merge the two.
        saved = {path: failures.pop(path) for path, reason in list(failures.items()) if reason == JUST_CHANGED}
        new = new.replace(base=self._reverted_at(new.base, old.base, saved))
        failures |= self._write_copy(
            old.sandbox, self._reverted_at(new.sandbox, old.sandbox, failures), transition.draft
        )
        if failures:
            trees = {
                name: self._reverted_at(getattr(new, name), getattr(old, name), failures)
                for name in ("base", "work", "sandbox")
            }
            new = new.replace(**trees)
            if checkpoint:
                checkpoint = checkpoint.model_copy(
                    update={"after": self._reverted_at(checkpoint.after, checkpoint.before, failures)}
                )
        if checkpoint and checkpoint.before == checkpoint.after and not is_empty_undo:
            checkpoint = None
        with self._session.together():
            self._session.write(JOURNAL, 0)
            self._timeline.advance(new, checkpoint and checkpoint.model_copy(update={"sandbox": new.sandbox}))
        self._may_have_entry = False
        progress.forget(self._store, self._drafts)
        _log.debug("Wrote %d changes to the user's folder; %d paths were left", len(outward), len(failures | saved))
        return failures | saved

    def _reverted_at(self, new: str, old: str, failures: Mapping[str, str]) -> str:
        """Return the tree `new`, with the entry from `old` at each path that could not be written."""
        return with_entries(
            self._store, self._session.id, new, {path: self._store.find(old, path) for path in failures}
        )
