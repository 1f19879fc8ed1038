"""Finding, claiming and deleting a home's sessions. This loads no session, so it avoids the slow import of pydantic."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from astra.base.files import locked
from astra.errors import UsageError
from astra.storage.sessions.database import SessionDatabase

_USABLE_ID = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
"""Ids are restricted because they become part of the names of containers, images and branches."""


class InUseError(UsageError):
    pass


class Catalogue:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.database = SessionDatabase(home)

    @cached_property
    def id(self) -> str:
        """A random id that tells this home's database from any other."""
        return str(self.database.rows("SELECT id FROM store")[0][0])

    def file(self, session: str) -> Path:
        """Return the path of the session's `astra-1` file."""
        return self.home / "sessions" / f"{session}.json"

    def updated(self, *, scratch: bool = False) -> dict[str, float]:
        """Return when each session was last used, newest first.

        Sessions that exist only as an `astra-1` file are included, and throwaway ones only with `scratch`.
        """
        query = "SELECT id, updated FROM sessions WHERE ? OR json_extract(header, '$.state.scratch') IS NULL"
        updated = dict(self.database.rows(query, scratch))
        for path in self.file("*").parent.glob("*.json"):
            if path.stem not in updated and _USABLE_ID.fullmatch(path.stem):
                with suppress(OSError):
                    updated[path.stem] = path.stat().st_mtime
        return dict(sorted(updated.items(), key=lambda item: item[1], reverse=True))

    def resolve(self, name: str) -> str:
        """Turn a full id, a unique prefix of one, or `last` into a session's id."""
        ids = list(self.updated())
        found = (
            ids[:1] if name == "last" else [name] if name in ids else [i for i in ids if name and i.startswith(name)]
        )
        if not found:
            raise UsageError(f"There is no session {name!r}. `astra sessions list` shows those that exist.")
        if len(found) > 1:
            raise UsageError(f"{name!r} could be any of {', '.join(found[:5])}. Give more of the id.")
        return found[0]

    @contextmanager
    def claim(self, session: str) -> Iterator[None]:
        """Lock a session, so that no other process runs or changes it.

        The lock is freed even if this process is killed.
        """
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.home / "locks" / f"session-{session}", wait=False))
            except BlockingIOError:
                raise InUseError(f"Session {session} is in use by another astra. Stop that one first.") from None
            yield

    def having(self, kind: str) -> list[str]:
        """Return the ids of the sessions that have an entry of this kind."""
        query = "SELECT id FROM sessions WHERE EXISTS (SELECT 1 FROM entries WHERE session = id AND kind = ?)"
        return [session_id for (session_id,) in self.database.rows(query, kind)]

    def any_in(self, workspace: str) -> bool:
        """Return whether any stored session uses this workspace."""
        query = "SELECT 1 FROM sessions WHERE instr(header, ?) LIMIT 1"
        return bool(self.database.rows(query, f'"workspace": {json.dumps(workspace)}'))

    def is_running(self, session: str) -> bool:
        with suppress(InUseError), self.claim(session):
            return False
        return True

    def delete(self, session: str) -> None:
        self.file(session).unlink(missing_ok=True)
        self.database.rows("DELETE FROM sessions WHERE id = ?", session)
        (self.home / "locks" / f"session-{session}").unlink(missing_ok=True)

    def close(self) -> None:
        self.database.close()
