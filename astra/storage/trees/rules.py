"""What a tree leaves out, and how much it takes."""

from collections.abc import Set
from typing import Literal, NamedTuple

from astra.base import text
from astra.storage.trees.stamps import Listing

MAX_DEPTH = 256
TOO_DEEP = f"nested more than {MAX_DEPTH} folders deep"
MAX_PATHS = 2_000_000
TOO_MANY = f"past the limit of {MAX_PATHS:,} paths"
DRAFT = ".astra-draft-"
"""The start of the name under which a file is written before it takes its place. No tree holds such a name."""

Verdict = Literal["plain", "allowed", "hidden"]
"""Only `plain` is remembered from one look to the next. A file that is `allowed` is vetted again each time."""


class TreeLimits(NamedTuple):
    file_bytes: int = 2 << 30
    total_bytes: int = 4 << 30
    """For one tar, or for the sparse files that one look reads."""
    paths: int = 1_000_000
    """For one tar."""

    def objection(self, size: int) -> str:
        return f"larger than {text.size(self.file_bytes)}" if size > self.file_bytes else ""

    @property
    def over_total(self) -> str:
        return f"past the limit of {text.size(self.total_bytes)} or {self.paths:,} paths in all"


class Filter:
    """Decides what a look at a folder takes in. This one takes everything. Paths are relative, with `/` in them."""

    def skips(self, path: str, parent: Listing) -> bool:
        """Whether to leave out a folder without opening it."""
        return False

    def enters(self, prefix: str, listing: Listing, parent: Listing) -> bool:
        """Whether to take in a folder that has just been listed."""
        return True

    def left_out(self, prefix: str, listing: Listing) -> Set[str]:
        """The names of the files and links that are not to be read at all."""
        return frozenset()

    def doubtful(self, prefix: str, listing: Listing) -> Set[str]:
        """The names that `vet` must pass."""
        return frozenset()

    def vet(self, path: str, head: bytes) -> Verdict:
        """Judge a file by the very bytes that would be recorded, before any of them is stored."""
        return "plain"


def git_folder(path: str) -> str:
    """The outermost `.git` that `path` is or lies in, or "". Some filesystems ignore letter case."""
    names = path.split("/") if ".git" in path.lower() else []
    return next(("/".join(names[: depth + 1]) for depth, name in enumerate(names) if name.lower() == ".git"), "")


def parents_and_self(path: str) -> list[str]:
    """`a/b/c` gives `a`, `a/b` and `a/b/c`."""
    paths = [path]
    while path := path.rpartition("/")[0]:
        paths.append(path)
    return paths[::-1]


def is_within(path: str, places: Set[str]) -> bool:
    """Whether `path` is one of `places`, or lies beneath one."""
    return bool(places) and not places.isdisjoint(parents_and_self(path))
