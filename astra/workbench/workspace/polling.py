"""What happens between actions: when to record the changes of background jobs, and when to free their space."""

import time
from collections.abc import Callable

from astra.storage.trees.garbage import collect
from astra.workbench.history.timeline import Timeline

_SHORTEST_PAUSE = 0.1
_LONGEST_DELAY = 0.5
"""Changes are recorded after this many seconds even if the files keep changing."""
_TOLERATED_GARBAGE = 256 << 20


class Debouncer:
    """Waits for the files to stop changing before they are recorded, since a changing file is often half written."""

    def __init__(self) -> None:
        self._revision: object = None
        self._unrecorded_since = 0.0

    def poll(self, refresh: Callable[[], tuple[bool, object]], record: Callable[[], object]) -> float:
        """Call `record` if it is time to, and return the seconds until the next poll.

        `refresh` returns whether there is anything to record, and a revision that differs after each change.
        """
        began = time.monotonic()
        is_due, revision = refresh()
        is_calm, self._revision, took = revision == self._revision, revision, time.monotonic() - began
        if not is_due:
            self._unrecorded_since = began
        elif is_calm or began > self._unrecorded_since + _LONGEST_DELAY:
            record()
            self._unrecorded_since = time.monotonic()
        # Without a file watcher each poll lists every file, so slow polls are spaced out to leave time for actions.
        return max(_SHORTEST_PAUSE, min(20 * took, 0.4), 4 * took)


class GarbageCollector:
    """Frees the old versions that a log or a database leaves in the store when it changes all day."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._usage_after_last = self._usage()

    def collect_if_due(self, in_use: list[str]) -> None:
        """The trees in `in_use` are kept, although no checkpoint may refer to them."""
        if self._usage() > self._usage_after_last + _TOLERATED_GARBAGE:
            self._timeline.release_unused_trees(*in_use)
            collect(self._timeline.trees)
            self._usage_after_last = self._usage()

    def _usage(self) -> int:
        return self._timeline.trees.usage_of(self._timeline.session.id)
