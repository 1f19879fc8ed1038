"""The cache of finished setups. Each is a snapshot and a tree of files that sessions start from."""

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
    """The record of one cached setup. It is written last, so a setup without one was never finished."""

    name: str = Field(alias="owner")
    fingerprints: list[str]
    """The manifests' fingerprints before and after the setup, which may write a lock file.

    The list is empty if the setup must not be reused, as when a manifest changed during the fetch.
    """
    env: dict[str, str]
    snapshot: bool
    """Whether the engine was given an image for it."""
    files: str | None = None
    """The tree of the dependency folders and the untracked files that it made. Version 0.1 kept volumes instead."""
    edits: dict[str, str | None] = {}
    """Maps each project file that the setup changed to its new content's id, or to None if it removed the file."""
    unfinished: list[str]
    """Has a sentence for each offline step that failed."""
    skipped: list[str] = []
    """Has a sentence for each part that could not be fetched, and that the setup went on without."""
    toolchains: list[str] = []
    """Has a sentence for each toolchain, which says what version it has and why."""

    @property
    def notes(self) -> list[str]:
        """What the model is told of the fetch."""
        return self.toolchains + self.skipped

    def has_edits_in(self, timeline: Timeline) -> bool:
        """Say whether the project already has the setup's edits. The cache never replaces a file of the user's."""
        found = {path: timeline.trees.find(timeline.sides.work, path) for path in self.edits}
        return self.edits == {path: entry.id if entry else None for path, entry in found.items()}


class Cache:
    """An entry is never changed or replaced, since sessions are built on it. Housekeeping removes unused ones."""

    def __init__(self, home: Home, engine: Engine) -> None:
        self._home, self._engine = home, engine

    @staticmethod
    def key(*identity: object) -> str:
        return f"setup-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"

    @contextmanager
    def lock(self, key: str, emit: Emit, cancel: Cancel) -> Iterator[None]:
        """Make runs that want the same setup take turns, so that the later ones find it done."""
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
        """Yield the setups that fit. Each is claimed while the caller looks at it, and is marked as recently used."""
        for folder in sorted(self._home.identity().folder.glob(f"{key}-*")):
            identity = self._home.identity(folder.name)
            with suppress(InUseError), self._home.sessions.claim(identity.session):
                if not (folder / _ENTRY_FILE).exists():
                    self._remove(identity)  # The run that was making it was killed.
                elif (entry := self.read(identity)) and entry.files and fingerprint in entry.fingerprints:
                    os.utime(folder)
                    yield from [entry] if self.has_its_snapshot(entry) else []

    def read(self, identity: SessionIdentity) -> CachedSetup | None:
        with suppress(OSError, ValueError):
            return CachedSetup.model_validate(json.loads((identity.folder / _ENTRY_FILE).read_bytes()))
        return None

    def has_its_snapshot(self, entry: CachedSetup) -> bool:
        """Say whether the engine still has the setup's image, if it had one. The user may have pruned it."""
        return not entry.snapshot or bool(Snapshots(self._engine, self._home.identity(entry.name)).latest())

    @contextmanager
    def draft(self, key: str) -> Iterator[SessionIdentity]:
        """Give the identity under which a new setup is made. If the block raises, all that it has made is removed."""
        identity = self._home.identity(f"{key}-{secrets.token_hex(3)}")
        with self._home.sessions.claim(identity.session):
            identity.folder.mkdir(parents=True)
            try:
                yield identity
            except BaseException:
                with suppress(SandboxError):  # The next attempt removes whatever is left.
                    self._remove(identity)
                raise

    def add(self, entry: CachedSetup) -> None:
        write_atomically(self._home.identity(entry.name).folder / _ENTRY_FILE, to_json(entry).encode())

    def _remove(self, identity: SessionIdentity) -> None:
        Snapshots(self._engine, identity).purge()
        self._home.forget(identity.session)
