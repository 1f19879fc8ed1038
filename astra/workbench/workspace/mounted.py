"""`--mount`: the container mounts the user's folder itself, so every change during the run counts as the agent's."""

import os
import posixpath
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from astra.base.files import locked
from astra.base.mounts import WORKSPACE
from astra.base.text import listed
from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.errors import SandboxError, UsageError
from astra.events import Emit, Notice
from astra.sandbox.mounts import Mount
from astra.sandbox.spec import SessionIdentity
from astra.storage.trees import live
from astra.storage.trees.changes import between
from astra.storage.trees.copies import with_changes, with_entries, with_subtrees
from astra.storage.trees.objects import EMPTY, EMPTY_FOLDER
from astra.workbench.history.timeline import Author, ContainerDelta, Timeline
from astra.workbench.workspace import notices, private
from astra.workbench.workspace.copy import Copy
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.recording import take_checkpoint
from astra.workbench.workspace.slots import Slot

_EDITORS_ENDINGS = ("~", "#", ".swp", ".swo", ".tmp", "___")
"""The endings of the temporary files that editors write while they save."""


class MountedWorkspace(HostWorkspace):
    """Mounts the user's folder, with the private git directories and dependencies mounted over it from a small copy."""

    holds_back = False

    def __init__(self, timeline: Timeline, identity: SessionIdentity, emit: Emit) -> None:
        super().__init__(timeline, identity, emit)
        self.root = self.folder
        self._copy = Copy(Slot(identity.folder), timeline, self.user_folder)
        self._mounts: list[Mount] = []
        self._private: list[str] = []
        self._user = (0, 0)
        self._exit = ExitStack()

    def open(self, user: str, cancel: Cancel, *, rootless: bool) -> None:
        self._exit.close()  # An earlier start may have failed.
        try:
            self._exit.enter_context(locked(self.data.folder / "mounted", wait=False))
        except BlockingIOError:
            raise UsageError(f"Another session has {self.folder} mounted. Leave out --mount.") from None
        super().open(user, cancel, rootless=rootless)
        uid, gid = map(int, user.split(":"))
        self._user = uid, gid
        if hidden := sorted(self.user_folder.hidden):
            self.emit(Notice(notices.hidden(hidden)))
        if omitted := sorted(self.user_folder.budget.omitted):
            self.notes = [f"Read-only, as no checkpoint could hold it: {listed(omitted)}."]
            self.emit(Notice(self.notes[0], "warning"))
        self._prepare_git(use_gitfiles=True)

    def bring_in(self) -> None:
        self.sync.run(self.user_folder.hidden, syncs_in=True, syncs_out=False)

    def prepare_mounts(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        sides, gits = self.timeline.sides, self._repositories.found
        self._private = [*private.dependency_folders(self._store, sides), *(git.dot_git for git in gits)]
        if not is_restart:
            folders = {path: self._store.find(sides.sandbox, path) or EMPTY_FOLDER for path in self._private}
            self._copy.fill(with_subtrees(self._store, self.session.id, EMPTY, folders), self._user, cancel)
        self._repositories.wait()
        targets = {path: f"{WORKSPACE}/{path}" for path in self._private} | {git.dot_git: git.git_dir for git in gits}
        covers = {git.dot_git: git.export / "gitfile" for git in gits if git.uses_gitfile}
        for path in set(self._private) - covers.keys():
            self._make_mount_point(path)
        listings = self.user_folder.listings.folders
        sockets = {prefix + name for prefix, listing in listings.items() for name in listing.special}
        covers |= {path: self.folder / path for path in self.user_folder.budget.omitted}
        covers |= dict.fromkeys(self.user_folder.hidden | sockets, self._make_blank("file"))
        covers |= {path: self._make_blank("folder") for path in self.excluded if (self.folder / path).is_dir()}
        self._mounts = [
            Mount(WORKSPACE, self.folder, read_only=self.plan_mode),
            self._repositories.prepare_mount(carried=False),
            *(Mount(target, self._copy.root / path) for path, target in targets.items()),
            *(Mount(f"{WORKSPACE}/{p}", covers[p], True) for p in sorted(covers) if not (self.folder / p).is_symlink()),
        ]
        return self._mounts

    def use_volume(self, cause: SandboxError) -> None:
        raise UsageError(f"{cause} Leave out --mount, and astra copies the files in.") from cause

    def needs_restart(self) -> bool:
        return self._mounts[0].read_only != self.plan_mode

    def before_action(self, command: str, author: Author, cancel: Cancel) -> str:
        self._check_mounts()
        self._follow_git()
        return command

    def after_action(self) -> None:
        """If a mount came off during the action, its output may hold a credential, and must not reach the model."""
        self._check_mounts()
        self.user_folder.refresh(Cancel())
        self.changed += self.user_folder.changed

    def stopped(self) -> None:
        self._sandbox = None
        if self._copy.is_live:
            self._record(None, background=True, everything=False)
            self._copy.mark_idle()

    def close(self) -> None:
        with self._exit:
            super().close()
            self._copy.close()

    def _find_copy(self) -> None:
        self._private = [*private.git_directories(self._store, self.timeline.sides)]
        self._private += private.dependency_folders(self._store, self.timeline.sides)

    def _write_copy(self, old: str, new: str, draft: str) -> dict[str, str]:
        return {}

    def _record_leftovers(self, cancel: Cancel, is_private: Callable[[str], bool]) -> None:
        self.stopped()

    def _refresh(self) -> tuple[bool, object]:
        return self.user_folder.refresh(Cancel()), self.user_folder.revision

    def _record(self, delta: ContainerDelta | None, *, background: bool, everything: bool) -> None:
        self.journal.recover()
        self.user_folder.scan(Cancel(), everything=everything)
        if self.timeline.sides.work != self.timeline.sides.base:  # The user's stashed work has yet to be written back.
            self.journal.carry_out(self.sync.plan_outgoing(self.timeline.sides, lambda _: set())[0])
        store, owner, sides, tree = self._store, self.session.id, self.timeline.sides, self.user_folder.scan(Cancel())
        # A file that has turned into a credential has not been deleted.
        work = with_entries(
            store, owner, tree, {path: store.find(sides.work, path) for path in self.user_folder.hidden}
        )
        changes, own = between(store, sides.work, work), self._copy.scan(EMPTY, Cancel())
        folders = {path: store.find(own, path) for path in self._private}
        sandbox = with_subtrees(store, owner, with_changes(store, owner, sides.sandbox, changes), folders)
        take_checkpoint(
            self.timeline,
            sides.replace(base=work, work=work, sandbox=sandbox),
            self._step,
            delta,
            background=background,
        )
        self.changed += [change.path for change in changes]

    def _trees_in_use(self) -> list[str]:
        return [self.user_folder.tree, self._copy.tree]

    def _is_by_agent(self, path: str) -> bool:
        """Count a new credential as the agent's, unless it may be a hidden one that was moved or is being edited."""
        name = posixpath.basename(path)
        is_known = any(posixpath.basename(hidden) == name for hidden in self.timeline.sides.hidden)
        return self._copy.is_live and not (is_known or name.endswith(_EDITORS_ENDINGS))

    def _check_mounts(self) -> None:
        """Raise if a mount inside /workspace is gone.

        Some engines drop them, as does an editor that saves by renaming.
        """
        inside = f"{WORKSPACE}/"
        expected = sum(mount.target.startswith(inside) for mount in self._mounts)
        if not (expected and self._sandbox):
            return
        table = self._sandbox.running.root_shell.call("mount_points").split(b"\n")
        if sum(line.startswith(inside.encode()) for line in table) < expected:
            raise SandboxError(
                "A mount that hides a credential or your git directory has come off, so the sandbox was stopped. "
                "If you have just saved such a file, resume. Otherwise this engine drops mounts: leave out --mount."
            )

    def _make_mount_point(self, path: str) -> None:
        """Make the folder until the workspace closes. The engine would make it as root, and never remove it."""
        parent, _, name = path.rpartition("/")
        with suppress(OSError), paths.open_folder(self.folder, parent) as folder:
            os.mkdir(name, dir_fd=folder)
            self._exit.callback(self._remove_mount_point, path)
            if owner := live.owner_of(os.fstat(folder)):
                os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)

    def _remove_mount_point(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        with suppress(OSError), paths.open_folder(self.folder, parent) as folder:
            os.rmdir(name, dir_fd=folder)

    def _make_blank(self, kind: str) -> Path:
        """Make an empty file or folder to mount over a hidden path, and return it."""
        blank = self.identity.folder / f"empty-{kind}"
        (blank.mkdir if kind == "folder" else blank.touch)(exist_ok=True)
        blank.chmod(0o755 if kind == "folder" else 0o644)
        return blank
