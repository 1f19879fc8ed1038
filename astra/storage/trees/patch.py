"""Turning changes into git patches. Those cannot express empty folders, or modes other than the executable bit."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import git_folder, parents_and_self
from astra.storage.trees.scratch import scratch_git
from astra.storage.trees.store import Store

_BATCH_BYTES = 16 << 20
_PATCH_OPTIONS = ("--patch", "--binary")


class LineCount(NamedTuple):
    path: str
    added: int
    removed: int
    binary: bool


def patch(store: Store, changes: Iterable[Change]) -> Iterator[bytes]:
    """Yield a patch for `git apply` in pieces. It leaves out any `.git` folder, and unrecorded files."""
    return (_diff(store, [batch], *_PATCH_OPTIONS)[0] for batch in _batches(changes))


def patch_each(store: Store, groups: Sequence[Iterable[Change]]) -> list[bytes]:
    """Return one patch for each group. git is slow to start, so each run of it is given many groups."""
    rounds: list[list[tuple[int, list[Change]]]] = []
    size = _BATCH_BYTES
    for number, group in enumerate(groups):
        for batch in _batches(group):
            if size >= _BATCH_BYTES:
                rounds.append([])
                size = 0
            rounds[-1].append((number, batch))
            size += sum(change.size for change in batch)
    patches = [b""] * len(groups)
    for numbered in rounds:
        for (number, _), text in zip(
            numbered, _diff(store, [batch for _, batch in numbered], *_PATCH_OPTIONS), strict=True
        ):
            patches[number] += text
    return patches


def line_counts(store: Store, changes: Iterable[Change]) -> list[LineCount]:
    """Count the added and removed lines of each file in the patch."""
    counts: dict[str, LineCount] = {}
    for batch in _batches(changes):
        for row in _diff(store, [batch], "--numstat", "-z")[0].split(b"\0")[:-1]:
            added, removed, path = os.fsdecode(row).split("\t", 2)
            count = counts.get(path, LineCount(path, 0, 0, False))
            if added == "-":
                counts[path] = count._replace(binary=True)
            else:
                counts[path] = count._replace(added=count.added + int(added), removed=count.removed + int(removed))
    return list(counts.values())


def _batches(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """Split the changed files into batches that fit in memory.

    Each batch must also fit in one git tree, so no path is in it twice or beneath another.
    """
    batch: dict[str, Change] = {}
    size = 0
    for change in changes:
        before, after = (None if entry and entry.is_folder else entry for entry in (change.before, change.after))
        if not (before or after) or not change.recorded or git_folder(change.path):
            continue
        if size > _BATCH_BYTES or not batch.keys().isdisjoint(parents_and_self(change.path)):
            yield list(batch.values())
            batch, size = {}, 0
        batch[change.path] = Change(change.path, before, after)
        size += batch[change.path].size
    if batch:
        yield list(batch.values())


def _diff(store: Store, batches: list[list[Change]], *options: str) -> list[bytes]:
    """Return git's diff of each batch, by importing its old and new files as two commits of a scratch repository."""
    script: list[bytes] = []
    for batch in batches:
        script += _commit(store, ((change.path, change.before) for change in batch))
        script += _commit(store, ((change.path, change.after) for change in batch))
        script.append(b"\nget-mark :1\n")
    separator = b"end-%s\n" % os.urandom(16).hex().encode()  # git echoes any line that names no commit.
    with scratch_git() as git:
        commits = git("fast-import", "--quiet", "--depth=0", stdin=b"".join(script)).splitlines(keepends=True)
        requests = b"".join(commit + separator for commit in commits)
        output = git("diff-tree", "--stdin", "--no-commit-id", "-r", *options, stdin=requests, timeout=300)
    return output.split(separator)[:-1]


def _commit(store: Store, files: Iterable[tuple[str, Entry | None]]) -> Iterator[bytes]:
    """Yield the `git fast-import` commands for a commit that holds only these files."""
    yield b"commit refs/heads/all\nmark :1\ncommitter astra <> 0 +0000\ndata 0\ndeleteall\n"
    for path, entry in files:
        if entry:
            mode = b"120000" if entry.is_link else b"100755" if entry.mode & 0o100 else b"100644"
            quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            yield b'M %s inline "%s"\ndata %d\n' % (mode, quoted, entry.size)
            yield from store.chunks(entry.id)
            yield b"\n"
