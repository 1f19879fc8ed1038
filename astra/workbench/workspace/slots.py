"""The folders that hold sessions' copies. A workspace's sessions reuse them, so only the first pays for a full copy.

A slot that is not busy holds nothing that the checkpoint store lacks, so its last session can resume in any other slot.
"""

import fcntl
import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from astra.base.files import remove_tree, write_atomically

_POINTER = "slot"
"""The file in a session's folder that holds the path of the slot that it used last."""


class SlotStatus(NamedTuple):
    """Who used a slot last, and how they left it. It is stored as a list, so the order of the fields is fixed."""

    session: str = ""
    busy: bool = False
    """The sandbox may have written files there that are not recorded yet."""
    filled_at: int = 0
    """When that session took the slot, in nanoseconds. It may have touched any file with a later change time."""
    owner: str = ""
    """The user and group that own the files."""


class Slot:
    """A folder with one copy in it, at `root`. A slot from the shared pool is locked until it is released."""

    def __init__(self, folder: Path, lock: IO[str] | None = None) -> None:
        self.folder, self.root = folder, folder / "copy"
        self.status = _read_status(folder)
        self._lock = lock

    @classmethod
    def held_by(cls, session: str, state: Path) -> Self | None:
        """Lock and return the slot that a session used last, unless another has taken it.

        `state` is the session's folder.
        """
        with suppress(OSError):
            folder = Path((state / _POINTER).read_text(errors="surrogateescape"))
            if (status := _read_status(folder)).session == session and (slot := cls._locked(folder, wait=status.busy)):
                if slot.status.session == session:
                    return slot
                slot.release()
        return None

    @classmethod
    def claim(cls, pool: Path, state: Path) -> Self:
        """Lock an idle slot of the pool, or else a new one, and note it in the session's folder `state`."""
        pool.mkdir(mode=0o700, parents=True, exist_ok=True)
        numbered = (pool / str(number) for number in itertools.count())
        slot = next(cls.idle(itertools.chain(sorted(pool.glob("*/")), numbered)))
        write_atomically(state / _POINTER, bytes(slot.folder))
        return slot

    @classmethod
    def idle(cls, folders: Iterator[Path]) -> Iterator[Self]:
        """Lock and yield each of these slots that is idle. The caller must release them."""
        for folder in folders:
            if not _read_status(folder).busy and (slot := cls._locked(folder, wait=False)):
                if slot.status.busy:
                    slot.release()
                else:
                    yield slot

    def mark(self, status: SlotStatus) -> None:
        write_atomically(self.folder / "tenancy.json", json.dumps(status).encode())
        self.status = status

    def remove(self) -> None:
        remove_tree(self.folder)
        self.release()

    def release(self) -> None:
        if self._lock:
            self._lock.close()

    @classmethod
    def _locked(cls, folder: Path, *, wait: bool) -> Self | None:
        lock = folder.with_suffix(".lock").open("a")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            lock.close()
            return None
        return cls(folder, lock)


def _read_status(folder: Path) -> SlotStatus:
    with suppress(OSError, ValueError, TypeError):
        return SlotStatus(*json.loads((folder / "tenancy.json").read_bytes()))
    return SlotStatus()
