"""One conversation, saved as it grows."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_serializer

from astra.info import Info
from astra.messages import Message, Record
from astra.storage.sessions.database import SessionDatabase
from astra.storage.sessions.state import SessionState

# An entry takes the position after the last, so the positions of one kind always count up from 0 without a gap.
_APPEND = """
INSERT INTO entries SELECT :session, :kind, coalesce(max(position) + 1, 0), :body
FROM entries WHERE session = :session AND kind = :kind
"""


class Header(Record):
    """Everything about a session except its entries. A file from the Node.js astra has no workspace and no options."""

    id: str
    created: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    title: str | None = None
    info: Info = Info()
    workspace: str | None = None
    options: dict[str, Any] = {}
    """The settings to resume with. They hold no API key and no value of `--env`."""
    state: SessionState = Field(default_factory=SessionState)

    @field_serializer("state")
    def _without_defaults(self, state: SessionState) -> dict[str, Any]:
        return state.model_dump(exclude_defaults=True)


def to_json(record: BaseModel) -> str:
    """Serialise a record with `json`, which unlike pydantic can write a path that is not UTF-8."""
    return json.dumps(record.model_dump(exclude_none=True))


class Session:
    """A header, and lists of entries such as messages and checkpoints.

    Only one thread at a time may write each kind of entry, but any thread may `save`.
    """

    def __init__(self, database: SessionDatabase, header: Header, *, counts_as_use: bool = True) -> None:
        """Unless `counts_as_use` is false, each write makes this the most recently used session."""
        self.header = header
        self.redact: Callable[[str], str] = str
        self._counts_as_use = counts_as_use
        self._database = database
        self.messages = [Message.model_validate(entry) for entry in self.entries("message")]

    @property
    def id(self) -> str:
        return self.header.id

    @property
    def info(self) -> Info:
        return self.header.info

    @property
    def state(self) -> SessionState:
        return self.header.state

    @property
    def folder(self) -> Path | None:
        """The user's folder, if the session has one."""
        return Path(self.header.workspace) if self.header.workspace else None

    def append(self, *messages: Message) -> None:
        """Add messages and save the header with them, all or nothing."""
        added = [self._redacted(message) for message in messages]
        self.write("message", len(self.messages), *added)
        self.messages += added

    def replace_last(self, message: Message) -> None:
        message = self._redacted(message)
        self.write("message", len(self.messages) - 1, message)
        self.messages[-1] = message

    def save(self) -> None:
        """Save the header alone."""
        with self._database.transaction() as connection:
            self._save_header(connection)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make the block one transaction: all of its writes, to any session of this home, are stored or none is."""
        with self._database.transaction() as connection:
            self._save_header(connection)
            yield

    def truncate(self, length: int) -> None:
        self.write("message", length)
        del self.messages[length:]

    def _redacted(self, message: Message) -> Message:
        texts: dict[str, Any] = {name: self.redact(text) for name, text in message.extra if isinstance(text, str)}
        if calls := message.extra.tool_calls:
            texts["tool_calls"] = [call.model_copy(update={"arguments": self.redact(call.arguments)}) for call in calls]
        if (state := message.extra.provider_state) and self.redact(text := json.dumps(state)) != text:
            texts["provider_state"] = None  # Signed reasoning cannot be edited, so it is dropped whole.
        return Message(
            role=message.role, content=self.redact(message.content), extra=message.extra.model_copy(update=texts)
        )

    def entries(self, kind: str) -> list[Any]:
        query = "SELECT body FROM entries WHERE session = ? AND kind = ? ORDER BY position"
        return [json.loads(body) for (body,) in self._database.rows(query, self.id, kind)]

    def write(self, kind: str, keep: int, *records: BaseModel) -> None:
        """Keep the first `keep` entries of one kind, and replace the rest with `records`."""
        rows = [{"session": self.id, "kind": kind, "body": to_json(record)} for record in records]
        with self._database.transaction() as connection:
            self._save_header(connection)
            connection.execute(
                "DELETE FROM entries WHERE session = ? AND kind = ? AND position >= ?", (self.id, kind, keep)
            )
            connection.executemany(_APPEND, rows)

    def _save_header(self, connection: sqlite3.Connection) -> None:
        connection.execute(
            "INSERT INTO sessions VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET updated = max(updated, excluded.updated), header = excluded.header",
            (self.id, time.time() if self._counts_as_use else 0, to_json(self.header)),
        )
