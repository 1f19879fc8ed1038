"""What the copied and the mounted workspace share: the user's folder, the journal and the private git directories."""

import logging
import posixpath
from abc import abstractmethod
from collections.abc import Callable, Set
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.text import counted
from astra.cancel import Cancel
from astra.errors import SandboxError, UsageError
from astra.events import Emit
from astra.info import SandboxInfo
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.spec import SessionIdentity
from astra.storage.trees.rules import git_folder
from astra.workbench.history.ignored import patch_of
from astra.workbench.history.timeline import ContainerDelta, Timeline
from astra.workbench.workspace import migration, private
from astra.workbench.workspace.data import WorkspaceData
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.interface import Workspace
from astra.workbench.workspace.journal import Journal, Transition
from astra.workbench.workspace.notices import showing_progress
from astra.workbench.workspace.polling import Debouncer, GarbageCollector
from astra.workbench.workspace.recording import take_checkpoint
from astra.workbench.workspace.reporter import Reporter
from astra.workbench.workspace.repositories import Repositories
from astra.workbench.workspace.stashes import put_back_stashed_work
from astra.workbench.workspace.sync import Sync

_log = logging.getLogger(__name__)


class HostWorkspace(Workspace):
    """A workspace that stands for a folder of the user's.

    It needs no engine until a container starts, so `diff`, `undo`, `rewind` and `apply` use it too.
    """

    syncs_out = True
    """Whether the agent's changes reach the user's folder without `astra apply`."""
    holds_back = True
    """Whether changes to files that the host runs unasked, such as editor tasks, wait for `astra apply`."""

    def __init__(self, timeline: Timeline, identity: SessionIdentity, emit: Emit) -> None:
        session = timeline.session
        if not session.header.workspace:
            raise UsageError(f"Session {session.id} has no workspace yet. Resume it with -C FOLDER.")
        super().__init__(timeline, Path(session.header.workspace), emit)
        self.identity, self.data, self.source = identity, WorkspaceData(identity.home, self.folder), self.folder
        home = (
            {identity.home.relative_to(self.folder).as_posix()} if identity.home.is_relative_to(self.folder) else set()
        )
        expose = {self.relative_path(path, "--expose") for path in session.header.options.get("expose", ())}
        self.excluded = home | set(session.state.outputs)
        """The paths of astra's own files in the user's folder, which are never synced."""
        self.user_folder = UserFolder(self.folder, timeline, expose, self.excluded, self._is_by_agent)
        self.journal = Journal(timeline, self.user_folder, self._write_copy)
        self.sync = Sync(timeline, self.user_folder, self.journal)
        self._store = timeline.trees
        self._reporter = Reporter(timeline, self.user_folder, emit, self.news)
        self._repositories = Repositories(session, identity.folder, self.data.folder / "git", emit)
        self._sandbox: Sandbox | None = None
        self._step = session.info.n_steps
        self._git_ignored: set[str] = set()
        """The paths, besides the stand-ins, that the sandbox's git must not add."""
        self._debouncer, self._garbage = Debouncer(), GarbageCollector(timeline)

    @property
    def syncs_in(self) -> bool:
        """Whether the user's changes reach the sandbox."""
        return True

    @property
    def hidden(self) -> Set[str]:
        return frozenset(self.timeline.sides.hidden)

    def default_user(self) -> str:
        status = self.folder.stat()
        return f"{status.st_uid}:{status.st_gid}"

    def recover(self, cancel: Cancel, once_listed: Callable[[], object] = discard) -> Transition | None:
        """Record what a crash left behind. No sandbox may be running.

        `once_listed` is called when the user's folder has been listed, but its files have not been read yet. If the
        crash cut off a write to that folder, the write is finished and returned.
        """
        if not self.folder.is_dir():
            raise UsageError(f"The workspace {self.folder} is gone. If it has moved, resume the session with -C.")
        with showing_progress(self.emit, self._reading_progress):
            is_adopted = migration.adopt(self, cancel)
            self.user_folder.refresh(cancel)
            once_listed()
            self._find_copy()
            finished = self.journal.recover()
            self.user_folder.scan(cancel)
            self._record_leftovers(cancel, migration.was_never_recorded if is_adopted else lambda _: False)
        return finished

    def catch_up(self, *, everything: bool) -> Transition | None:
        """Record all changes on both sides, with or without a running sandbox. Returns what `recover` returns."""
        if not self._sandbox:
            return self.recover(Cancel())
        self._record(None, background=True, everything=everything)
        return None

    def open(self, user: str, cancel: Cancel, *, rootless: bool) -> None:
        self.recover(cancel, self._prepare_git)
        self.bring_in()
        if not self.timeline.checkpoints:
            take_checkpoint(self.timeline, self.timeline.sides, self._step, None)

    @abstractmethod
    def bring_in(self) -> None:
        """Sync the user's changes, as of the last scan, into the session. Nothing is written to their folder."""

    def release_copy(self) -> None:
        """Let another session reuse the copy. The sandbox must have stopped, and its changes must be recorded."""

    def install(self, files: str) -> None:
        sides = self.timeline.sides
        sandbox = private.with_installed(self._store, self.session.id, sides, files)
        self.journal.carry_out(Transition(sides=sides.replace(sandbox=sandbox)))

    def installed_since(self, sandbox: str) -> str:
        return private.installed_since(self._store, self.session.id, self.timeline.sides, sandbox)

    def attach(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._follow_git(restarted=True)

    def record(self, step: int, delta: ContainerDelta | None, *, everything: bool = False) -> None:
        self._step = step
        self._record(delta, background=False, everything=everything)

    def poll(self) -> float:
        def record() -> None:
            self._record(None, background=True, everything=False)
            self._garbage.collect_if_due(self._trees_in_use())

        pause = self._debouncer.poll(self._refresh, record)
        self._follow_git()
        return pause

    def end_turn(self) -> str:
        if self._sandbox and self._sandbox.is_running and not (self.plan_mode or self.session.state.scratch):
            try:
                self._repositories.bring_back(self._sandbox, self.user_folder.hidden)
                if news := put_back_stashed_work(self._repositories, self._sandbox, self.timeline, self.sync):
                    self._reporter.tell(news)
                    self.record(self._step, None)
            except SandboxError as error:
                _log.debug("The sandbox was not asked for its stashes: %s", type(error).__name__)
        if not self.session.state.holds_commits:
            self.release_commits()
        return ""

    def release_commits(self) -> None:
        """Give the commits that an attempt has held their branch in the user's repository."""
        self._repositories.release_held(self.user_folder, self._store, self.timeline.sides.sandbox)

    def patch(self) -> bytes:
        return b"".join(patch_of(self.timeline))

    def describe(self, info: SandboxInfo) -> SandboxInfo:
        changes = self.timeline.changes(self.timeline.checkpoints)
        count = len({change.path for change in changes if not (change.is_folder or git_folder(change.path))})
        branches = sorted({*info.branches, *self.session.state.sandbox.branches})
        stashes, in_repository = self.session.state.sandbox.left_stashes, bool(self.user_folder.index.checkouts.get(""))
        news = {"changed_files": count, "branches": branches, "stashes": stashes, "in_repository": in_repository}
        return info.model_copy(update=news)

    def relative_path(self, path: str, origin: str) -> str:
        """Make a path that the user gave relative to the workspace. `origin` names its source in the error."""
        relative = posixpath.relpath(self.folder / path, self.folder)
        if relative == ".." or relative.startswith("../"):
            raise UsageError(f"{origin} {path} is outside the workspace. Give a path in it, such as config/app.json.")
        return relative

    def close(self) -> None:
        self._repositories.close()
        self.user_folder.close()

    @abstractmethod
    def _find_copy(self) -> None:
        """Open the copy that the session's last run left, if there is one."""

    @abstractmethod
    def _write_copy(self, old: str, new: str, draft: str) -> dict[str, str]: ...

    @abstractmethod
    def _record_leftovers(self, cancel: Cancel, is_private: Callable[[str], bool]) -> None:
        """Record what the last run wrote but did not record. Paths that `is_private` picks stay in the sandbox."""

    @abstractmethod
    def _refresh(self) -> tuple[bool, object]:
        """Return whether there is anything to record, and a revision that differs after each change to the files."""

    @abstractmethod
    def _record(self, delta: ContainerDelta | None, *, background: bool, everything: bool) -> None: ...

    def _prepare_git(self, *, use_gitfiles: bool = False) -> None:
        """Start exporting the user's repositories in the background, as that takes about as long as the scan."""
        sides = self.timeline.sides
        self._git_ignored = {".venv", "node_modules", *private.dependency_folders(self._store, sides), *self.excluded}
        self._repositories.prepare(self.user_folder, self._git_ignored | self.hidden, use_gitfiles=use_gitfiles)

    def _follow_git(self, *, restarted: bool = False) -> None:
        """Pass the user's new commits and branch switches on to the sandbox's git, and tell the model of them."""
        if self._sandbox and self._sandbox.is_running:
            ignored = self._git_ignored | self.hidden
            self.news += self._repositories.follow(
                self._sandbox, self.user_folder, ignored, self.syncs_in, restarted=restarted
            )

    def _reading_progress(self) -> str:
        return f"Reading the workspace: {counted(self.user_folder.listings.paths, 'path')}"

    def _is_by_agent(self, path: str) -> bool:
        """Whether an unrecorded file in the user's folder is the agent's. It can be only if that folder is mounted."""
        return False

    def _trees_in_use(self) -> list[str]:
        """Return the trees that the garbage collector must keep even if no checkpoint refers to them."""
        return [self.user_folder.tree]
