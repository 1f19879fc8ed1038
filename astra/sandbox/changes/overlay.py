"""Finding where an overlay filesystem has been written to, without looking at the rest of the image.

Before an overlay changes a file, it copies each folder above that file to its upper layer, and the copy has a new
change time. So a folder that is older than the container holds no change, and a walk can skip it.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from astra.sandbox.changes import listing
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.shell import Shell, ShellCallError

_PATHS_A_CALL = 200
_MARGIN_SECONDS = 2
"""File times lag behind the clock by which the engine dates a container, and some filesystems round them."""


@dataclass(frozen=True)
class Overlay:
    before_creation: int
    """A time, in seconds, that lies before the container was made."""
    is_fuse: bool

    @classmethod
    def find(cls, root_shell: Shell, created: str) -> Self | None:
        """Return None if the root filesystem is no overlay, or the image lacks the tools to walk one."""
        try:
            kind = root_shell.call("overlay_kind").strip()
        except ShellCallError:
            return None
        return cls(int(datetime.fromisoformat(created).timestamp()) - _MARGIN_SECONDS, kind != b"overlay")

    def fingerprints(self, root_shell: Shell, skip: Sequence[str]) -> dict[str, int]:
        """Return a number for each top-level path, which changes when anything at or under that path does."""
        if self.is_fuse:
            root_shell.call("refresh_folders", str(self.before_creation), *listing.pruning(skip), timeout=600)
        new_or_top_level = f"( -newerct @{self.before_creation} -o -prune ! -path /*/* )".split()
        found = listing.parse(listing.list_files(root_shell, ["/", "-mindepth", "1"], skip, *new_or_top_level))
        return _by_top_level(found)


@dataclass(frozen=True)
class EngineDiff:
    """Stands in for `Overlay` under a runtime with a kernel of its own, so the engine has to say where to look.

    Such a kernel never learns that the host has copied a folder up, and takes long to list a whole image.
    """

    container: Container

    def fingerprints(self, root_shell: Shell, skip: Sequence[str]) -> dict[str, int]:
        found = dict.fromkeys(map(os.fsencode, self.container.differing_paths()), b"absent")
        # JSON cannot carry a name that is not UTF-8, so each folder is listed with all that lies directly in it.
        paths = [os.fsdecode(path) for path in sorted(found.keys() - listing.within(found, skip).keys())]
        found = {os.fsencode(path): b"absent" for path in paths}
        for start in range(0, len(paths), _PATHS_A_CALL):
            roots = [*paths[start : start + _PATHS_A_CALL], "-maxdepth", "1"]
            found |= listing.parse(listing.list_files(root_shell, roots, skip))
        return _by_top_level(found)


def _by_top_level(found: listing.Listing) -> dict[str, int]:
    rows = defaultdict(set)
    for path, entry in found.items():
        rows[path.split(b"/", 2)[1]].add((path, entry))
    return {f"/{os.fsdecode(name)}": hash(frozenset(entries)) for name, entries in rows.items()}
