"""When the sandbox was at work, which tells the agent's changes from the user's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from astra.trees.changes import Change
from astra.trees.rules import lineage

_SECOND = 10**9
_UNSEEN_AFTER_A_CRASH = 2 * _SECOND


class Shift:
    """Kept as the times of a few empty files. They compare with the workspace's, and outlive a crash."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._began, self._ended, self._looked = folder / "began", folder / "ended", folder / "looked"
        self._pulse = folder / "pulse"
        self._only_astra_works = False

    @property
    def is_open(self) -> bool:
        return self._began.exists() and not self._ended.exists()

    @property
    def is_recorded(self) -> bool:
        return not self._began.exists()

    def begin(self) -> None:
        if not self._began.exists():
            self._began.touch()
        self._ended.unlink(missing_ok=True)
        self.pulse()

    @contextmanager
    def reopened(self) -> Iterator[None]:
        """For astra's own work on the agent's files, which does not move the sandbox's `last_active`."""
        self._only_astra_works = was_closed = not self.is_open
        try:
            self.begin()
            yield
        finally:
            if was_closed:
                self.end()
            self._only_astra_works = False

    def pulse(self) -> None:
        if not self._only_astra_works:
            self._pulse.touch()

    def end(self) -> None:
        if self.is_open:
            self._ended.touch()
            self.pulse()

    def last_active(self) -> float:
        return (_time(self._pulse) + (_UNSEEN_AFTER_A_CRASH if self.is_open else 0)) / _SECOND

    def recorded(self, looked: float) -> None:
        """All that happened before that moment is in a checkpoint. What came later, the look may have missed."""
        self._looked.touch()
        os.utime(self._looked, (looked, looked))
        if not self.is_open:
            self.forget()

    def forget(self) -> None:
        self._began.unlink(missing_ok=True)
        self._ended.unlink(missing_ok=True)

    def left_alone(self, path: Path) -> bool:
        """Whether it is there, and as it was before the shift began."""
        return 0 < _time(path) < _time(self._began)

    def users(self, root: Path, changes: Iterable[Change]) -> list[Change]:
        """The changes that were made while nothing ran in the sandbox."""
        if not (began := _time(self._began)):
            return list(changes)
        ended = _time(self._ended) or _time(self._pulse) + _UNSEEN_AFTER_A_CRASH
        look_began, look_ended = self._looked.stat().st_mtime_ns if self._looked.exists() else 0, _time(self._looked)

        def is_users(path: str) -> bool:
            # A path that is gone, or came along with a renamed folder, shows its time on a folder above it.
            if (moment := _time(root / path)) < look_began or not moment:
                above = (_time(root / part) for part in reversed(["", *lineage(path)[:-1]]))
                moment = next((moment for moment in above if moment >= look_ended), began)
            slack = 0 if moment % _SECOND else 2 * _SECOND  # Some filesystems count in whole seconds.
            # A folder's later time may hide an earlier change of the agent's, as when astra makes a mount point in it.
            return moment + slack < began or _time(root / path) > ended

        return [change for change in changes if is_users(change.path)]


def _time(path: Path) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return 0
