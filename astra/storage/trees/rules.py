"""The filters and limits that decide what a tree holds, and helpers for the relative paths in it."""

from collections.abc import Set
from typing import Literal, NamedTuple

from astra.base import text
from astra.storage.trees.stamps import Listing

MAX_DEPTH = 256
TOO_DEEP = f"nested more than {MAX_DEPTH} folders deep"
MAX_PATHS = 2_000_000
TOO_MANY = f"past the limit of {MAX_PATHS:,} paths"
DRAFT = ".astra-draft-"
"""The start of the temporary name under which a file is written. No tree holds such a name."""

Verdict = Literal["plain", "allowed", "hidden"]
"""What `Filter.vet` says of a file.

A `hidden` file is not recorded, and the other two kinds are. Only `plain` is remembered between scans, so an `allowed`
file is vetted again each time.
"""


class TreeLimits(NamedTuple):
    file_bytes: int = 2 << 30
    total_bytes: int = 4 << 30
    """The most bytes in one tar, or in the sparse files that one scan reads."""
    paths: int = 1_000_000
    """The most paths in one tar."""

    def objection(self, size: int) -> str:
        """Return why a file of this size is too large, or "" if it is not."""
        return f"larger than {text.size(self.file_bytes)}" if size > self.file_bytes else ""

    @property
    def over_total(self) -> str:
        return f"past the limit of {text.size(self.total_bytes)} or {self.paths:,} paths in all"


class Filter:
    """Decides what a scan records. This default takes everything. Paths are relative, and are separated by `/`."""

    def skips(self, path: str, parent: Listing) -> bool:
        """Return whether to leave out a folder without opening it."""
        return False

    def enters(self, prefix: str, listing: Listing, parent: Listing) -> bool:
        """Return whether to record a folder, now that its listing is known."""
        return True

    def left_out(self, prefix: str, listing: Listing) -> Set[str]:
        """Return the names of the files and links in a folder that must not be read at all."""
        return frozenset()

    def doubtful(self, prefix: str, listing: Listing) -> Set[str]:
        """Return the names in a folder that may be recorded only if `vet` accepts their content."""
        return frozenset()

    def vet(self, path: str, head: bytes) -> Verdict:
        """Judge a file by its first megabyte, before any of it is stored. These same bytes are then recorded."""
        return "plain"


def git_folder(path: str) -> str:
    """Return the outermost `.git` that `path` is or lies in, or "". Case is ignored, as some filesystems ignore it."""
    names = path.split("/") if ".git" in path.lower() else []
    return next(("/".join(names[: depth + 1]) for depth, name in enumerate(names) if name.lower() == ".git"), "")


def parents_and_self(path: str) -> list[str]:
    """List a path's parent folders and then the path itself: `a/b/c` gives `a`, `a/b` and `a/b/c`."""
    paths = [path]
    while path := path.rpartition("/")[0]:
        paths.append(path)
    return paths[::-1]


def is_within(path: str, places: Set[str]) -> bool:
    """Whether `path` is one of `places`, or lies beneath one."""
    return bool(places) and not places.isdisjoint(parents_and_self(path))
