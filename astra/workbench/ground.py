"""A session's side of the host: its workspace or copy, the shield over it, and its checkpoints."""

import os
import posixpath
from functools import partial
from pathlib import Path

from astra.errors import UsageError
from astra.events import Emit, Notice
from astra.files import remove_tree
from astra.guard.copy import CopyShield
from astra.guard.shield import Shield
from astra.history.recorder import Recorder
from astra.history.timeline import Timeline
from astra.sandbox.spec import Owner
from astra.sessions.session import Session
from astra.text import listed
from astra.trees.copies import amended, materialise
from astra.trees.live import owner_of
from astra.trees.objects import EMPTY
from astra.trees.rules import Rules, git_folder
from astra.trees.store import Store
from astra.trees.survey import Surveyed, survey


class Ground:
    """Needs no engine, so the commands that only read or restore files use it too."""

    def __init__(self, session: Session, owner: Owner, trees: Store, emit: Emit) -> None:
        if not session.header.workspace:
            raise UsageError(f"Session {session.id} has no workspace yet. Resume it with -C FOLDER.")
        self.session, self.owner, self.trees = session, owner, trees
        self.on_copy, expose = bool(session.header.options.get("on_copy")), session.header.options.get("expose", ())
        self.workspace = Path(session.header.workspace)
        self.timeline = Timeline(session, trees)
        kind = CopyShield if self.on_copy else Shield
        self.shield = kind(self.workspace, owner.home, owner.folder, emit, {self._inside(path) for path in expose})
        self.shield.surveyed = self._take_stock
        self.root = self.shield.root
        self.recorder = Recorder(self.timeline, self.root, owner.folder, emit, self.shield.covered_now)
        self.shield.sweep_leftovers = self._sweep_leftovers
        self.emit = emit

    def sweep(self) -> None:
        """Hold back what the host could run. Nothing may be running."""
        self.recorder.for_the_agent(self.shield.sweep)

    @property
    def is_at_rest(self) -> bool:
        """Whether the last run ended in good order, so that there is nothing to recover."""
        is_there = self.workspace.is_dir() and self.root.is_dir()
        return is_there and self.recorder.is_up_to_date and not self.shield.is_armed

    def recover(self) -> None:
        """With no sandbox running: record the files as they are, and finish what a crash left undone."""
        if not self.workspace.is_dir():
            raise UsageError(f"The workspace {self.workspace} is gone. If it has moved, resume the session with -C.")
        self.shield.look()
        self.recorder.catch_up()
        self.shield.disarm()
        self.shield.leave()

    def _sweep_leftovers(self) -> None:
        sweep = partial(self.shield.sweep, until=self.recorder.last_active())
        if self.recorder.has_started:
            self.recorder.for_the_agent(sweep)
        else:
            sweep()

    def _take_stock(self) -> list[str]:
        """Settle what checkpoints leave out, and make the copy if there is to be one. Returns what is too large."""
        state = self.session.state
        caches = set(state.tracked_caches)

        def is_tracked(folder: str) -> bool:
            if self.shield.survey.tracked(folder):
                caches.add(folder)
            return folder in caches

        surveyed = survey(self.workspace, Rules(self.shield.covered | {".git"}, is_tracked))
        too_large = surveyed.unfit
        state.tracked_caches = sorted(caches)
        # What has grown too large since the last checkpoint stays in view, so that its old self can be put back.
        last = self.timeline.checkpoints[-1].after if self.timeline.checkpoints else EMPTY
        unseen = {path for path in too_large if not self.trees.find(last, path)}
        self.timeline.cover({*self.shield.covered, *self.shield.survey.git_entries, *unseen, self.owner.mark})
        state.irreplaceable = sorted(
            {*state.irreplaceable, *(os.lstat(self.workspace / path).st_ino for path in unseen)}
        )
        if too_large:
            paths = listed([f"{path} ({reason})" for path, reason in too_large.items()])
            self.emit(
                Notice(f"{'Not copied' if self.on_copy else 'Read-only'}, as no checkpoint could hold it: {paths}")
            )
        if not self.on_copy:
            self.recorder.take_up(surveyed)
        elif not self.root.exists():
            self._make_copy(surveyed)
        return list(too_large)

    def _make_copy(self, surveyed: Surveyed) -> None:
        if self.timeline.checkpoints:
            # A secret that the user made during a run can be in a checkpoint from before it was hidden.
            hidden, last = self.timeline.rules.leave_out, self.timeline.checkpoints[-1].after
            tree = amended(self.trees, self.session.id, last, {path: None for path in hidden if not git_folder(path)})
        else:
            tree = self.session.state.applied = self.timeline.record(self.workspace, surveyed=surveyed).tree
        draft = self.root.with_name("copy-draft")
        remove_tree(draft)
        draft.mkdir(parents=True)
        if self.workspace.exists() and (owner := owner_of(self.workspace.stat())):
            os.chown(draft, *owner)
        materialise(self.trees, tree, draft)
        draft.rename(self.root)

    def _inside(self, path: str) -> str:
        relative = posixpath.relpath(self.workspace / path, self.workspace)
        if relative == ".." or relative.startswith("../"):
            raise UsageError(f"--expose {path} is outside the workspace. Give a path in it, such as .env.test.")
        return relative
