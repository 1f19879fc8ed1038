"""All that astra has stored for one user."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Self

from astra import config
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import Emit
from astra.files import remove_tree
from astra.history.timeline import Timeline
from astra.sandbox.spec import Owner
from astra.sessions.catalogue import InUseError
from astra.sessions.session import Header, Session
from astra.sessions.store import SessionStore
from astra.trees.store import Store
from astra.workbench.workspace import journal
from astra.workbench.workspace.copied import CopiedWorkspace
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.mounted import MountedWorkspace


class Home:
    def __init__(self) -> None:
        self.folder = config.home()
        self.sessions = SessionStore(self.folder)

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

    def owner(self, session: str = "") -> Owner:
        return Owner(self.folder, self.sessions.id, session)

    def forget(self, session: str) -> None:
        """Drop all that the host keeps for a session. The checkpoints' space comes back at the next collection."""
        remove_tree(self.owner(session).folder)
        self.trees.release(session)
        self.sessions.delete(session)

    @contextmanager
    def throwaway(self, workspace: str | None = None) -> Iterator[Session]:
        """A claimed session that lasts as long as the block."""
        session = self.sessions.new(workspace)
        session.state.scratch = True
        with self.sessions.claim(session.id):
            try:
                yield session
            finally:
                self.forget(session.id)

    def workspace(self, session: Session, emit: Emit) -> HostWorkspace:
        """The caller holds the session's claim, and closes the workspace."""
        kind = MountedWorkspace if session.header.options.get("mount") else CopiedWorkspace
        return kind(Timeline(session, self.trees), self.owner(session.id), emit)

    @contextmanager
    def at_rest(self, session: Session, emit: Emit) -> Iterator[HostWorkspace]:
        """The workspace of a claimed session that has no sandbox running."""
        with closing(self.workspace(session, emit)) as workspace:
            yield workspace
            workspace.leave_idle()

    def recorded(self, name: str, emit: Emit) -> Timeline:
        """For reading a session's checkpoints, even while it runs. After a crash they are brought up to date first."""
        identity = self.sessions.resolve(name)
        with suppress(InUseError), self.sessions.claim(identity):
            session = self.sessions.load(identity)
            if session.state.container == "open" or session.entries(journal.KIND):
                with self.at_rest(session, emit) as workspace:
                    workspace.recover(Cancel())
        return Timeline(self.sessions.load(identity), self.trees)

    def finish_cut_off_writes(self, emit: Emit, is_due: Callable[[Header], bool]) -> None:
        """Finish, for the sessions that `is_due` picks, what a kill has left half written in a user's folder."""
        unswept = [path.parent.name for path in self.owner().folder.glob("*/armed.json")]  # Left by version 0.1.
        for identity in {*self.sessions.having(journal.KIND), *unswept}:
            if (header := self.sessions.header(identity)) and is_due(header):
                with suppress(AstraError, OSError), self.sessions.claim(identity):
                    session = self.sessions.load(identity)
                    session.counts_as_use = False
                    with self.at_rest(session, emit) as workspace:
                        workspace.recover(Cancel())
