"""astra's home folder, with all that it has stored for one user.

The workspaces are imported late, as they bring in the Docker SDK, which opening a session does not need.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from astra.base import config
from astra.base.files import remove_tree
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import Emit
from astra.sandbox.spec import SessionIdentity
from astra.storage.sessions.catalogue import InUseError
from astra.storage.sessions.session import Header, Session
from astra.storage.sessions.store import SessionStore
from astra.storage.trees.store import Store
from astra.workbench.history.timeline import JOURNAL, Timeline

if TYPE_CHECKING:
    from astra.workbench.workspace.host import HostWorkspace


class Home:
    def __init__(self) -> None:
        self.folder = config.home()
        self.sessions = SessionStore(self.folder)
        self.profiles = self.folder / "cache/profiles"
        """The folder in which the repository map keeps what it has read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.sessions.close()
        if "trees" in vars(self):
            self.trees.close()

    @cached_property
    def trees(self) -> Store:
        return Store(self.folder / "checkpoints")

    def identity(self, session: str = "") -> SessionIdentity:
        return SessionIdentity(self.folder, self.sessions.id, session)

    def forget(self, session: str) -> None:
        """Delete all that the host keeps for a session. The next garbage collection frees its checkpoints."""
        remove_tree(self.identity(session).folder)
        self.trees.release(session)
        self.sessions.delete(session)

    @contextmanager
    def throwaway(self, workspace: str | None = None) -> Iterator[Session]:
        """Give a new, claimed session that is deleted at the end of the block."""
        session = self.sessions.new(workspace)
        session.state.scratch = True
        with self.sessions.claim(session.id):
            try:
                yield session
            finally:
                self.forget(session.id)

    def workspace(self, session: Session, emit: Emit) -> "HostWorkspace":
        """Return a session's workspace. The caller holds the session's claim, and closes the workspace."""
        from astra.workbench.workspace.copied import CopiedWorkspace
        from astra.workbench.workspace.mounted import MountedWorkspace

        kind = MountedWorkspace if session.header.options.get("mount") else CopiedWorkspace
        return kind(Timeline(session, self.trees), self.identity(session.id), emit)

    @contextmanager
    def at_rest(self, session: Session, emit: Emit) -> Iterator["HostWorkspace"]:
        """Give the workspace of a claimed session that has no sandbox running."""
        with closing(self.workspace(session, emit)) as workspace:
            yield workspace
            workspace.release_copy()

    def settled(self, session: Session, emit: Emit) -> Timeline:
        """Return a claimed session's checkpoints, after recovering from a crash or migrating from version 0.1.

        Both need the user's folder. While that is missing, the checkpoints are returned as they are.
        """
        from astra.workbench.workspace import migration

        timeline, folder = Timeline(session, self.trees), session.header.workspace
        has_crashed = (
            session.state.sandbox.container == "open"
            or session.entries(JOURNAL)
            or session.id in self._crashed_under_0_1()
        )
        if not ((has_crashed or migration.awaits_adoption(timeline)) and folder and Path(folder).is_dir()):
            return timeline
        with self.at_rest(session, emit) as workspace:
            workspace.recover(Cancel())
            return workspace.timeline

    def recorded(self, name: str, emit: Emit) -> Timeline:
        """Return a session's checkpoints for reading, even while it runs. It does not count as using the session."""
        session_id = self.sessions.resolve(name)
        with suppress(InUseError), self.sessions.claim(session_id):
            session = self.sessions.load(session_id, counts_as_use=False)
            return self.settled(session, emit)
        return Timeline(self.sessions.load(session_id), self.trees)

    def finish_cut_off_writes(self, emit: Emit, is_due: Callable[[Header], bool]) -> None:
        """Finish the writes to a user's folder that a crash cut off, for the sessions that `is_due` picks."""
        for session_id in {*self.sessions.having(JOURNAL), *self._crashed_under_0_1()}:
            if (header := self.sessions.header(session_id)) and is_due(header):
                with suppress(AstraError, OSError):
                    self.recorded(session_id, emit)

    def _crashed_under_0_1(self) -> list[str]:
        """Return the sessions whose last run, under version 0.1, was killed."""
        from astra.workbench.workspace import migration

        return [path.parent.name for path in self.identity().folder.glob(f"*/{migration.CRASH_MARK}")]
