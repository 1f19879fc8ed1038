"""The usual workspace: the container mounts the session's copy, and nothing of the user's folder is writable."""

import os
from collections.abc import Callable
from contextlib import suppress

from astra.base.mounts import WORKSPACE
from astra.base.text import counted
from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit, Notice
from astra.info import SandboxInfo
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.spec import SessionIdentity
from astra.storage.trees.changes import between
from astra.storage.trees.objects import EMPTY_FILE
from astra.storage.trees.writer import JUST_CHANGED, OPEN
from astra.workbench.history.timeline import Author, ContainerDelta, Timeline
from astra.workbench.workspace import notices
from astra.workbench.workspace.copy import Copy
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.large import mountable
from astra.workbench.workspace.new_repositories import bring_out_new_repositories
from astra.workbench.workspace.recording import CopyRecorder, take_checkpoint
from astra.workbench.workspace.slots import Slot
from astra.workbench.workspace.volume import Volume

_ROUNDS = 3
"""How many times a sync is tried in a row, if the user saves a file just as it is about to be replaced."""


class CopiedWorkspace(HostWorkspace):
    """Syncs the copy with the user's folder.

    With `--copy`, the agent's changes stay in the copy until `astra apply`. A fork or a batch task is also `detached`,
    so the user's changes do not go in either.
    """

    def __init__(self, timeline: Timeline, identity: SessionIdentity, emit: Emit) -> None:
        super().__init__(timeline, identity, emit)
        self.syncs_out = timeline.syncs_out
        if not self.syncs_out:
            self.source = Slot(identity.folder).root
        self._copy: Copy | None = None
        self._volume: Volume | None = None
        self._user = (0, 0)
        self._read_only: set[str] = set()
        """The user's oversized files that are mounted read-only instead of being copied."""
        self._recorder = CopyRecorder(timeline, self.user_folder, self.journal, self._reporter)
        self._synced: object = None
        """The inputs of the last sync that left nothing undone. A sync with the same inputs is skipped."""
        self._unannounced: set[str] = set()
        """The paths that the last checkpoint changed. They are added to `changed` once they have been synced."""

    @property
    def syncs_in(self) -> bool:
        return not self.session.state.detached

    def default_user(self) -> str:
        """Only root can give the copy to the folder's owner."""
        return super().default_user() if os.geteuid() == 0 else f"{os.geteuid()}:{os.getegid()}"

    def open(self, user: str, cancel: Cancel, *, rootless: bool) -> None:
        super().open(user, cancel, rootless=rootless)
        uid, gid = map(int, user.split(":"))
        self._user = uid, gid
        # If the sandbox runs as another user, astra could not change the files that it makes in a host folder.
        if uid != (0 if rootless else os.geteuid() or uid):
            self._volume = Volume(self.timeline, uid, gid)
        self._read_only = set() if self._volume else mountable(self.user_folder, self.timeline)
        self.bring_in()
        self.notes = self._reporter.at_start(self._read_only)
        if not self.syncs_out:
            self.fill(cancel)

    def bring_in(self) -> None:
        self._sync(syncs_out=False)

    def fill(self, cancel: Cancel) -> None:
        """Claim a folder for the copy and write the session's files there, unless it has them already."""
        self._copy = copy = self._copy or Copy(
            Slot.claim(self.data.folder / "copies", self.identity.folder), self.timeline, self.user_folder
        )
        self.root = copy.root
        if not copy.is_live or copy.slot.status.owner != str(self._user):
            with notices.showing_progress(self.emit, lambda: f"Copying the workspace: {counted(copy.written, 'file')}"):
                copy.fill(self.timeline.sides.sandbox, self._user, cancel)

    def prepare_mounts(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        self.fill(cancel)
        if self._volume:
            return [self._volume.prepare_mount(is_restart=is_restart), self._repositories.prepare_mount(carried=True)]
        # The engine follows links, and by a restart the agent may have put one where a large file's folder was.
        there = (path for path in sorted(self._read_only) if paths.read(self.folder, path, 0) is not None)
        large = (Mount(f"{WORKSPACE}/{path}", self.folder / path, read_only=True) for path in there)
        return [Mount(WORKSPACE, self.root), *large, self._repositories.prepare_mount(carried=False)]

    def use_volume(self, cause: SandboxError) -> None:
        if self._volume:
            raise cause
        self.emit(Notice("The engine cannot use this machine's files, so they are copied in and written back."))
        self._volume, self._read_only = Volume(self.timeline, *self._user), set()
        self.bring_in()
        self.notes = self._reporter.at_start(self._read_only)

    def attach(self, sandbox: Sandbox) -> None:
        if self._volume:
            self._volume.attach(sandbox)
        super().attach(sandbox)

    def before_action(self, command: str, author: Author, cancel: Cancel) -> str:
        self._exchange(None, cancel, background=True)
        self._follow_git()
        self._set_author(author)
        return command

    def after_action(self) -> None:
        """If the user has changed files too, sync now, so that the model hears of a clash with this action's result."""
        assert self._copy
        if self._volume:
            self._volume.pull(self._copy)
        self.changed += self._copy.refresh(Cancel())
        if self.syncs_in and not self._copy.is_recorded and self.user_folder.refresh(Cancel()):
            self._step = self.session.info.n_steps
            self._exchange(None, Cancel(), background=False)

    def end_turn(self) -> str:
        super().end_turn()
        if self.syncs_out and not self.plan_mode:
            bring_out_new_repositories(self.timeline, self.user_folder, self.journal, self._step, self.emit)
        reason = self._reporter.at_end_of_turn(self.sync if self.syncs_out else None)
        if self.timeline.sides.unresolved:
            self.timeline.advance(self.timeline.sides.replace(unresolved=[]))
        return reason

    def end_turn_at_rest(self) -> str:
        """Sync and end a turn whose work was done in another session's sandbox. Returns what `end_turn` returns."""
        self.recover(Cancel())
        if self.syncs_in:
            edits = between(self._store, self.timeline.sides.base, self.user_folder.tree)
            self._reporter.changed_by_user.update(change.path for change in edits if not change.is_folder)
        self._sync_until_settled(Cancel())
        if not self.syncs_out:  # The user is told where the copy is, and may look there.
            uid, gid = map(int, self.default_user().split(":"))
            self._user = uid, gid
            self.fill(Cancel())
        return self.end_turn()

    def describe(self, info: SandboxInfo) -> SandboxInfo:
        sides = self.timeline.sides
        pending = between(self._store, sides.base, sides.work) if self.syncs_out else []
        news = {
            "copy_folder": None if self.syncs_out else str(self.source),
            "changed_by_user": sorted(self._reporter.changed_by_user)[:100],
            "held": [change.path for change in pending if not change.is_folder][:100],
            "clashes": [change.path for change in sides.set_aside][:100],
        }
        return super().describe(info).model_copy(update=news)

    def stopped(self) -> None:
        self._sandbox = None
        if self._volume:
            self._volume.detach()
        if self._copy and self._copy.is_live:
            self._record(None, background=True, everything=False)
        self.release_copy()

    def release_copy(self) -> None:
        if self._copy and self.syncs_out:
            self._copy.mark_idle()

    def close(self) -> None:
        super().close()
        if copy := self._copy:
            self._copy = None
            copy.close()

    def _find_copy(self) -> None:
        if not self._copy:
            slot = Slot.held_by(self.session.id, self.identity.folder) if self.syncs_out else Slot(self.identity.folder)
            self._copy = Copy(slot, self.timeline, self.user_folder) if slot else None

    def _write_copy(self, old: str, new: str, draft: str) -> dict[str, str]:
        """Only a live copy is written to. Any other is brought up to date when it is next filled."""
        if not (self._copy and self._copy.is_live and (changes := between(self._store, old, new))):
            return {}
        failures = self._copy.write(changes, draft)
        if self._volume:
            self._volume.push([change for change in changes if change.path not in failures])
        return failures

    def _record_leftovers(self, cancel: Cancel, is_private: Callable[[str], bool]) -> None:
        if self._copy and self._copy.is_live:
            self._take_changes(None, cancel, background=False, everything=True, is_private=is_private)
            if self.syncs_out:
                self._sync(syncs_out=True)
        if self.timeline.has_sides:
            self._set_author("agent")

    def _refresh(self) -> tuple[bool, object]:
        assert self._copy
        self._pull()
        self._copy.refresh(Cancel())
        has_changed = not self._copy.is_recorded or self._copy.tree != self.timeline.sides.sandbox
        is_due = (self.syncs_in and self.user_folder.refresh(Cancel())) or has_changed
        return is_due or self._reporter.is_due_to_retry(), (self.user_folder.revision, self._copy.revision)

    def _record(self, delta: ContainerDelta | None, *, background: bool, everything: bool) -> None:
        self.journal.recover()
        self._pull()
        self._exchange(delta, Cancel(), background=background, everything=everything)

    def _exchange(
        self, delta: ContainerDelta | None, cancel: Cancel, *, background: bool, everything: bool = False
    ) -> None:
        """Scan both sides, take a checkpoint of the copy, and sync the changes."""
        self.journal.recover()
        is_for_a_verdict = everything and bool(self.timeline.agents_paths)
        if self.syncs_in and self.user_folder.refresh(cancel, everything=is_for_a_verdict):
            with notices.showing_progress(self.emit, lambda: "Reading what has changed in your folder"):
                self.user_folder.scan(cancel)
        self._take_changes(delta, cancel, background=background, everything=everything)
        self._set_author("plan" if self.plan_mode else "agent")
        self._sync_until_settled(cancel)

    def _sync_until_settled(self, cancel: Cancel) -> None:
        for _ in range(_ROUNDS):
            if {JUST_CHANGED, OPEN}.isdisjoint(self._sync(syncs_out=self.syncs_out and not self.plan_mode).values()):
                break
            self.user_folder.scan(cancel)

    def _take_changes(
        self,
        delta: ContainerDelta | None,
        cancel: Cancel,
        *,
        background: bool,
        everything: bool,
        is_private: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """Scan the copy and take a checkpoint of it."""
        assert self._copy
        self._copy.scan(self.timeline.sides.sandbox, cancel, everything=everything)
        sides, touched = self._recorder.sides_after_scan(self._copy, is_private, background=background)
        take_checkpoint(self.timeline, sides, self._step, delta, background=background)
        self._unannounced = touched

    def _sync(self, *, syncs_out: bool) -> dict[str, str]:
        """Run one sync and report on it.

        Returns the paths that could not be written to the user's folder, with reasons.
        """
        stand_ins, before = self.user_folder.hidden | self._read_only, self.timeline.sides
        if self._synced == (before, self.user_folder.tree, stand_ins, syncs_out):
            return {}
        outcome = self.sync.run(stand_ins, syncs_in=self.syncs_in or not self.timeline.has_sides, syncs_out=syncs_out)
        sides = self.timeline.sides
        self._synced = (
            None if outcome.unwritten or outcome.delayed else (sides, self.user_folder.tree, stand_ins, syncs_out)
        )
        if self._copy and self._copy.is_live and sides.sandbox != before.sandbox:
            new = (path for path in sides.hidden if self._store.find(before.sandbox, path) != EMPTY_FILE)
            self._copy.date_stand_ins(new)
        self._reporter.synced(outcome, is_running=bool(self._sandbox), has_tried=syncs_out)
        if self._sandbox:
            self.changed += [*self._unannounced, *(change.path for change in outcome.came_in)]
        self._unannounced = set()
        return outcome.unwritten

    def _pull(self) -> None:
        with suppress(SandboxError):  # The volume outlasts its container, and the next pull reads all of it.
            if self._volume and self._copy:
                self._volume.pull(self._copy)

    def _set_author(self, author: Author) -> None:
        if author != self.timeline.sides.author:
            self.timeline.advance(self.timeline.sides.replace(author=author))

    def _trees_in_use(self) -> list[str]:
        return [self.user_folder.tree, *([self._copy.tree] if self._copy else [])]
