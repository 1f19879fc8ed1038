"""Telling the agent's lines from the user's, in a file that both have changed.

The checkpoints know who made each change. So the agent's change is merged into the version of the user's HEAD, and what
the user has not committed never gets in.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache

from astra.storage.trees.changes import Change
from astra.storage.trees.merge import Clash
from astra.workbench.history.timeline import Timeline
from astra.workbench.landing.blobs import Blobs
from astra.workbench.landing.repository import Blob


class AgentsLines:
    """All paths are from the top of the repository, in which the workspace lies at `prefix`.

    `steps` has each path's changes, by the position of their checkpoint. `recent` are the paths that have been
    committed since the session began, whose version in `head` may have some of the agent's work already.
    """

    def __init__(
        self,
        timeline: Timeline,
        prefix: str,
        steps: Mapping[str, Mapping[int, Change]],
        blobs: Blobs,
        head: Mapping[str, Blob],
        recent: Set[str],
    ) -> None:
        self._timeline, self._prefix, self._steps = timeline, prefix, steps
        self._blobs, self._head, self._recent = blobs, head, recent
        self._net = cache(self._add_up)

    def prepare(self, paths: Iterable[str]) -> None:
        """Convert at once the versions that `final` nearly always needs."""
        changes = [(path, change) for path in paths for change in self._net(0, None).get(path, ())]
        self._blobs.prepare((path, entry) for path, change in changes for entry in (change.before, change.after))

    def has_changed(self, path: str) -> bool:
        return path in self._net(0, None)

    def final(self, path: str) -> Blob | None:
        """Return HEAD's version with all of the agent's work that it lacks, or raise Clash."""
        committed, later = self._head.get(path), list(self._steps[path])[1:]
        for start in [*reversed(later), 0] if path in self._recent else [0, *later]:
            with suppress(Clash):
                if not start or self._has_all_before(path, start):
                    return self._merged(path, committed, self._net(start, None).get(path, ()))
        raise Clash

    def without_users(self, path: str, version: Blob | None, original: Blob | None) -> Blob | None:
        """Return HEAD's version with the agent's lines of `version`, which is from one of its commits, or raise Clash.

        `original` is the version before those commits. A commit may have swept up the user's edits as they stood early
        or late, or none. Whichever of those starting points is nearest to the result is taken for the true one.
        """
        first = next(iter(self._steps[path].values()))
        users = [self._blobs.of(path, change.before) for change in (*self._net(0, None).get(path, ()), first)]
        starts = list(dict.fromkeys([*users, original]))
        base = min(starts, key=lambda start: self._blobs.distance(start, version)) if starts[1:] else starts[0]
        return self._blobs.merge(base, self._head.get(path), version)

    def _has_all_before(self, path: str, start: int) -> bool:
        """Whether HEAD has all that the agent did to a path before the checkpoint at `start`."""
        committed = self._head.get(path)
        if self._blobs.of(path, self._steps[path][start].before) == committed:
            return True
        earlier = self._net(0, start).get(path, ())
        return bool(earlier) and self._merged(path, committed, earlier) == committed

    def _merged(self, path: str, version: Blob | None, changes: Sequence[Change]) -> Blob | None:
        for _, before, after in changes:
            version = self._blobs.merge(self._blobs.of(path, before), version, self._blobs.of(path, after))
        return version

    def _add_up(self, start: int, end: int | None) -> dict[str, list[Change]]:
        by_path: dict[str, list[Change]] = {}
        for change in self._timeline.changes(self._timeline.checkpoints[start:end]):
            if not change.is_folder:
                by_path.setdefault(self._prefix + change.path, []).append(change)
        return by_path
