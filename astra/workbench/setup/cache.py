"""Finished setups, kept as stopped sandboxes that sessions start from."""

import hashlib
import itertools
import json
import os
import secrets
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress

from pydantic import Field

from astra.base.files import locked, write_atomically
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit, Notice
from astra.messages import Record
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.spec import SessionIdentity
from astra.storage.sessions.catalogue import InUseError
from astra.storage.sessions.session import to_json
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home

_ENTRY_FILE = "setup.json"


class CachedSetup(Record):
    """It is written last, so a setup that has none is half-made."""

    name: str = Field(alias="owner")
    fingerprints: list[str]
    """From before and after, as a command may write a lock file. None fits if a manifest changed during the fetch."""
    env: dict[str, str]
    snapshot: bool
    files: str | None = None
    """The tree of the dependency folders and the untracked files that it made. Version 0.1 kept volumes instead."""
    edits: dict[str, str | None] = {}
    """The content's id for each of the project's files that it changed, or None if it removed that one."""
    unfinished: list[str]
    """A sentence for each offline step that failed."""

    def has_edits_in(self, timeline: Timeline) -> bool:
        """Whether the project has its edits. A cache cannot supply those, as it replaces no file of the user's."""
        found = {path: timeline.trees.find(timeline.sides.work, path) for path in self.edits}
        return self.edits == {path: entry.id if entry else None for path, entry in found.items()}


class Cache:
    """An entry is never changed or replaced, since sessions stand on it. Housekeeping removes those out of use."""

    def __init__(self, home: Home, engine: Engine) -> None:
        self._home, self._engine = home, engine

    @staticmethod
    def key(*identity: object) -> str:
        return f"setup-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"

    @contextmanager
    def lock(self, key: str, emit: Emit, cancel: Cancel) -> Iterator[None]:
        """Runs that want the same setup take turns, so the later ones find it done."""
        with ExitStack() as held:
            for attempt in itertools.count():
                with suppress(BlockingIOError):
                    held.enter_context(locked(self._home.folder / "locks" / key, wait=False))
                    break
                if attempt == 25:
                    emit(Notice("Waiting for another astra, which is running the same setup"))
                cancel.sleep(0.02)
            yield

    def find(self, key: str, fingerprint: str) -> Generator[CachedSetup, None, None]:
        """Each is claimed while the caller looks at it, and then counts as used."""
        for folder in sorted(self._home.identity().folder.glob(f"{key}-*")):
            identity = self._home.identity(folder.name)
            with suppress(InUseError), self._home.sessions.claim(identity.session):
                if not (folder / _ENTRY_FILE).exists():
                    self._remove(identity)  # Its maker was killed.
                elif (entry := self.read(identity)) and entry.files and fingerprint in entry.fingerprints:
                    os.utime(folder)
                    yield from [entry] if self.has_its_snapshot(entry) else []

    def read(self, identity: SessionIdentity) -> CachedSetup | None:
        with suppress(OSError, ValueError):
            return CachedSetup.model_validate(json.loads((identity.folder / _ENTRY_FILE).read_bytes()))
        return None

    def has_its_snapshot(self, entry: CachedSetup) -> bool:
        """The user may have pruned the engine."""
        return not entry.snapshot or bool(Snapshots(self._engine, self._home.identity(entry.name)).latest())

    @contextmanager
    def draft(self, key: str) -> Iterator[SessionIdentity]:
        """An owner for a new setup. Unless the block ends well, all that it has is removed."""
        identity = self._home.identity(f"{key}-{secrets.token_hex(3)}")
        with self._home.sessions.claim(identity.session):
            identity.folder.mkdir(parents=True)
            try:
                yield identity
            except BaseException:
                with suppress(SandboxError):  # What is left, the next attempt takes.
                    self._remove(identity)
                raise

    def add(self, entry: CachedSetup) -> None:
        write_atomically(self._home.identity(entry.name).folder / _ENTRY_FILE, to_json(entry).encode())

    def _remove(self, identity: SessionIdentity) -> None:
        Snapshots(self._engine, identity).purge()
        self._home.forget(identity.session)
