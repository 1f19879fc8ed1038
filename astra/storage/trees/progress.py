"""A log of the finished steps of a write to a folder, so that the write can be resumed after a crash.

A file that then holds neither its old nor its new version was edited either before astra wrote it or after. Only this
log can say which, and so whether the file already has astra's change.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from astra.errors import StorageError
from astra.storage.trees.store import Store

Phase = Literal["start", "remove", "put"]


class WriteProgress:
    """The finished steps of one write. They are also logged on disk if `begin` was called with the same `draft`."""

    def __init__(self, store: Store, root: Path, draft: str) -> None:
        self._root, self._descriptor, stored = f"{zlib.crc32(bytes(root)):08x}", None, b""
        with suppress(FileNotFoundError):
            stored = (store.database.folder / draft).read_bytes()
            self._descriptor = os.open(store.database.folder / draft, os.O_WRONLY | os.O_APPEND)
        self._done = set(os.fsdecode(stored).split("\0")[:-1])
        self.is_resumed = self.has("start", "")
        self.note("start", "")

    def has(self, phase: Phase, path: str) -> bool:
        return f"{self._root} {phase} {path}" in self._done

    def note(self, phase: Phase, path: str) -> None:
        if (step := f"{self._root} {phase} {path}") not in self._done:
            self._done.add(step)
            if self._descriptor is not None:
                with suppress(OSError):  # A failed log write is harmless unless astra also crashes.
                    os.write(self._descriptor, os.fsencode(f"{step}\0"))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


def begin(store: Store, draft: str) -> None:
    """Create the log for the write that names its temporary files `draft`."""
    try:
        (store.database.folder / draft).touch(0o600)
    except OSError as error:
        raise StorageError(f"Cannot write in {store.database.folder}: {error.strerror}. Free some space.") from error


def forget(store: Store, start: str) -> None:
    """Delete the logs of the writes whose draft names begin with `start`."""
    for file in store.database.folder.glob(f"{start}*"):
        file.unlink(missing_ok=True)
