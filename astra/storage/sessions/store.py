"""Making and loading the sessions of one home."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress

from astra.base.files import write_atomically
from astra.errors import UsageError
from astra.storage.sessions import trajectory
from astra.storage.sessions.catalogue import Catalogue
from astra.storage.sessions.session import Header, Session


class SessionStore(Catalogue):
    def new(self, workspace: str | None) -> Session:
        """It is stored once something is written to it."""
        while self.database.rows("SELECT 1 FROM sessions WHERE id = ?", identity := secrets.token_hex(4)):
            pass
        return Session(self.database, Header(id=identity, workspace=workspace))

    def header(self, session: str) -> Header | None:
        for (header,) in self.database.rows("SELECT header FROM sessions WHERE id = ?", session):
            return Header.model_validate(json.loads(header))
        return None

    def headers(self, *, scratch: bool = False) -> Iterator[Header]:
        for identity in self.updated(scratch=scratch):
            if header := self.header(identity):
                yield header
            else:
                with suppress(UsageError):  # Opening it says what is wrong with it.
                    yield trajectory.read(self.file(identity))[0]

    def load(self, name: str, *, counts_as_use: bool = True) -> Session:
        """Open a session by any name that `resolve` takes. One that exists only as an `astra-1` file is imported."""
        identity = self.resolve(name)
        if not (header := self.header(identity)):
            header, messages = trajectory.read(self.file(identity))
            Session(self.database, header).append(*messages)
        return Session(self.database, header, counts_as_use=counts_as_use)

    def write_file(self, session: Session) -> None:
        write_atomically(self.file(session.id), trajectory.dump(session))
