"""Listings of a container's files, and what differs between two of them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from astra.sandbox.exec.shell import Shell

Listing = dict[bytes, bytes]
"""Maps each path to the text "CTIME MTIME SIZE MODE:UID:GID". The times are the change and modification times."""

_ROW = re.compile(rb"(?:^|(?<=\0))(\S+ -?\d+ \d+ \S+) (/[^\0]*)\0")


@dataclass(frozen=True)
class ChangedPaths:
    written: list[bytes] = field(default_factory=list)
    deleted: list[bytes] = field(default_factory=list)
    size: int = 0
    """The total size of the written files. A sparse file counts in full, since a commit would fill its holes."""

    def __bool__(self) -> bool:
        return bool(self.written or self.deleted)

    def __add__(self, other: "ChangedPaths") -> "ChangedPaths":
        return ChangedPaths(self.written + other.written, self.deleted + other.deleted, self.size + other.size)


def list_files(root_shell: Shell, roots: Iterable[str], skip: Iterable[str], *tests: str) -> bytes:
    """Return a listing for `parse`. It raises ShellCallError if the image has no `find` that can print change times."""
    return root_shell.call("list", *roots, *pruning(skip), *tests, timeout=600)


def pruning(skip: Iterable[str]) -> list[str]:
    """Return the start of an expression for `find` that leaves out these paths."""
    return [word for path in skip for word in ("-path", re.sub(r"[][*?\\]", r"\\\g<0>", path), "-prune", "-o")]


def parse(listed: bytes) -> Listing:
    return {path: entry for entry, path in _ROW.findall(listed)}


def change_time(entry: bytes) -> bytes:
    return entry.partition(b" ")[0]


def compare(before: Listing, after: Listing, since: bytes) -> ChangedPaths:
    """Return the differences that were made after the change time `since`."""

    def is_newer(path: bytes) -> bool:
        # `before` may come from another container, whose start changed other files. A real change, even a rename
        # or a deletion, leaves a new change time on the path or on a folder above it.
        times = [change_time(after[part]) for part in _self_and_parents(path) if part in after]
        return not times or max(times) > since

    differing = (path for path, entry in after.items() if before.get(path) != entry and is_newer(path))
    return _changed_paths(before, after, differing, filter(is_newer, before.keys() - after.keys()))


def compare_across_images(before: Listing, after: Listing) -> ChangedPaths:
    """Compare by everything except the change times, which a commit renews for every file."""
    differing = (path for path, entry in after.items() if before.get(path, b"").split()[1:] != entry.split()[1:])
    return _changed_paths(before, after, differing, before.keys() - after.keys())


def within(listing: Listing, roots: Iterable[str]) -> Listing:
    """Return the part of a listing that lies at or under `roots`."""
    tops = [os.fsencode(root) for root in roots]
    prefixes = tuple(top.rstrip(b"/") + b"/" for top in tops)
    return {path: entry for path, entry in listing.items() if path.startswith(prefixes) or path in tops}


def _changed_paths(
    before: Listing, after: Listing, differing: Iterable[bytes], deleted: Iterable[bytes]
) -> ChangedPaths:
    def is_only_touched(path: bytes) -> bool:
        """A folder's times change with its content, which is no reason to record the folder itself."""
        attributes = after[path].split()[-1]
        return attributes.startswith(b"d") and before.get(path, b"").endswith(b" " + attributes)

    written = sorted(path for path in differing if not is_only_touched(path))
    # What has changed kind, such as a folder that is now a link, has to go before the new one can be restored.
    replaced = (path for path in written if path in before and _kind(before[path]) != _kind(after[path]))
    return ChangedPaths(written, sorted({*deleted, *replaced}), sum(int(after[path].split()[2]) for path in written))


def _kind(entry: bytes) -> bytes:
    return entry.split()[-1][:1]


def _self_and_parents(path: bytes) -> Iterator[bytes]:
    while path:
        yield path
        path = path.rpartition(b"/")[0]
    yield b"/"
