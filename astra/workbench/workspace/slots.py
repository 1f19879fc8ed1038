"""Where a session's copy lies. The sessions of one workspace hand a copy on, so that only the first pays for it.

A copy that is not busy holds nothing that the checkpoint store lacks, so its last session can resume from any other.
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


class SlotStatus(NamedTuple):
    session: str = ""
    busy: bool = False
    """The sandbox may have written things there that are not on record."""
    filled_at: int = 0
    """A file with a later change time, in nanoseconds, may have been touched by that session."""
    owner: str = ""


class Slot:
    def __init__(self, folder: Path, lock: IO[str] | None = None) -> None:
        self.folder, self.root = folder, folder / "copy"
        self.status = _read_status(folder)
        self._lock = lock

    @classmethod
    def held_by(cls, session: str, state: Path) -> Self | None:
        """The slot that a session used last, unless another has taken it over. `state` is the session's folder."""
        with suppress(OSError):
            folder = Path((state / _POINTER).read_text(errors="surrogateescape"))
            if (status := _read_status(folder)).session == session and (slot := cls._locked(folder, wait=status.busy)):
                if slot.status.session == session:
                    return slot
                slot.release()
        return None

    @classmethod
    def claim(cls, pool: Path, state: Path) -> Self:
        """An idle slot of the pool, or else a new one."""
        pool.mkdir(mode=0o700, parents=True, exist_ok=True)
        numbered = (pool / str(number) for number in itertools.count())
        slot = next(cls.idle(itertools.chain(sorted(pool.glob("*/")), numbered)))
        write_atomically(state / _POINTER, bytes(slot.folder))
        return slot

    @classmethod
    def idle(cls, folders: Iterator[Path]) -> Iterator[Self]:
        """Each is locked, and the caller releases it."""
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
