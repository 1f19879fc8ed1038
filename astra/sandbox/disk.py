"""A watchdog on the disk space that a sandbox takes, since the engine has no quota for a bind mount."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from astra.base.threads import Scope
from astra.errors import SandboxError

_POLL_INTERVAL = 0.2
_JOIN_TIMEOUT = 0.02
_HEADROOM = 16 << 20
"""After a trip, the sandbox may write this much more, so that it can run the commands that tidy up."""
_SHARE_OF_FREE_SPACE = 0.3
"""What the sandbox writes may be stored three times: in its copy, in a checkpoint and in the user's folder."""


class DiskWatch:
    """Calls `trip` when the sandbox has written more than `limit` bytes, as `measure` counts them.

    Measuring is slow, so it is done only once enough free space has gone from `disks`, which are paths on the
    filesystems that the sandbox writes to. A remote disk's free space cannot be read, so that is measured at intervals.
    """

    def __init__(
        self,
        limit: int,
        disks: Iterable[Path],
        measure: Callable[[], int | None],
        trip: Callable[[], object],
        *,
        has_remote_disk: bool,
    ) -> None:
        self._disks = list({os.stat(path).st_dev: path for path in disks}.values())
        self._free = self._read_free()
        self.limit = min(limit, max(int(min(self._free) * _SHARE_OF_FREE_SPACE), _HEADROOM))
        self.trips = 0
        """How many times the limit has been passed."""
        self._measure = measure
        self._trip = trip
        self._has_remote_disk = has_remote_disk
        self._closed = threading.Event()
        self._scope = Scope(on_failure=lambda _: trip())  # A sandbox that nothing watches must not go on.
        self._watching = self._scope.start(self._watch)

    def check(self) -> None:
        """Raise SandboxError if the watchdog's thread has died."""
        if self._watching.done() and (error := self._watching.exception()):
            raise SandboxError(
                f"The disk watchdog failed ({type(error).__name__}), so the sandbox was stopped. --debug logs where."
            )

    def close(self) -> None:
        self._closed.set()
        with suppress(Exception):  # `check` reports it, and the sandbox has to stop all the same.
            self._scope.join(_JOIN_TIMEOUT)

    def _watch(self) -> None:
        ceiling, upper_bound, next_measurement = self.limit, 0, time.monotonic() + 2
        while not self._closed.wait(_POLL_INTERVAL):
            with suppress(SandboxError, OSError):  # The container is restarting. The next tick tries again.
                upper_bound += self._free_space_lost()
                began = time.monotonic()
                if upper_bound <= ceiling and not (self._has_remote_disk and began > next_measurement):
                    continue
                upper_bound = self._measure_or(upper_bound)
                next_measurement = began + max(2, 5 * (time.monotonic() - began))
                if upper_bound > ceiling and not self._closed.is_set():
                    self.trips += 1
                    self._trip()
                    # A stopped container's volumes cannot be measured, so the figure may only go up.
                    upper_bound = max(upper_bound + self._free_space_lost(), self._measure_or(upper_bound))
                    ceiling = upper_bound + _HEADROOM
                elif upper_bound <= self.limit:
                    ceiling = self.limit

    def _measure_or(self, upper_bound: int) -> int:
        """Measure. If some files cannot be read, assume that the sandbox took all the free space that has gone."""
        measured = self._measure()
        return upper_bound if measured is None else measured

    def _free_space_lost(self) -> int:
        """Return how much free space has gone since the last call, whoever has taken it."""
        before, self._free = self._free, self._read_free()
        return sum(max(0, old - new) for old, new in zip(before, self._free, strict=True))

    def _read_free(self) -> list[int]:
        return [shutil.disk_usage(path).free for path in self._disks]


def written_since(folder: Path, moment: float) -> int | None:
    """Return the disk space of what has changed under `folder`, or None if a part of it cannot be read."""
    sizes, pending = {}, [str(folder)]
    while pending:
        try:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        if (status := entry.stat(follow_symlinks=False)).st_ctime >= moment:
                            sizes[status.st_ino] = status.st_blocks * 512
                        pending += [entry.path] if entry.is_dir(follow_symlinks=False) else []
        except OSError:
            return None
    return sum(sizes.values())
