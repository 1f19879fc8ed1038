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
        """Make a session with an unused id. It is not stored until something is written to it."""
        while self.database.rows("SELECT 1 FROM sessions WHERE id = ?", session_id := secrets.token_hex(4)):
            pass
        return Session(self.database, Header(id=session_id, workspace=workspace))

    def header(self, session: str) -> Header | None:
        for (header,) in self.database.rows("SELECT header FROM sessions WHERE id = ?", session):
            return Header.model_validate(json.loads(header))
        return None

    def headers(self, *, scratch: bool = False) -> Iterator[Header]:
        for session_id in self.updated(scratch=scratch):
            if header := self.header(session_id):
                yield header
            else:
                with suppress(UsageError):  # A damaged file is skipped here, and explained when it is opened.
                    yield trajectory.read(self.file(session_id))[0]

    def load(self, name: str, *, counts_as_use: bool = True) -> Session:
        """Open a session by any name that `resolve` takes. One that exists only as an `astra-1` file is imported."""
        session_id = self.resolve(name)
        if not (header := self.header(session_id)):
            header, messages = trajectory.read(self.file(session_id))
            Session(self.database, header).append(*messages)
        return Session(self.database, header, counts_as_use=counts_as_use)

    def write_file(self, session: Session) -> None:
        """Save the session as an `astra-1` file, beside its copy in the database."""
        write_atomically(self.file(session.id), trajectory.dump(session))
