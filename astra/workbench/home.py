"""All that astra has stored for one user."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Self

from astra import config
from astra.events import Emit
from astra.files import remove_tree
from astra.sandbox.spec import Owner
from astra.sessions.catalogue import InUseError
from astra.sessions.session import Session
from astra.sessions.store import SessionStore
from astra.trees.store import Store
from astra.workbench.ground import Ground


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

    def recorded_ground(self, name: str, emit: Emit) -> Ground:
        """For reading a session's checkpoints, even while it runs. After a crash they are brought up to date first."""
        session = self.sessions.load(name)
        with suppress(InUseError), self.sessions.claim(session.id):
            if session.state.container == "open":
                self.ground(session, emit).recover()
        return self.ground(session, emit)

    def ground(self, session: Session, emit: Emit) -> Ground:
        return Ground(session, self.owner(session.id), self.trees, emit)
