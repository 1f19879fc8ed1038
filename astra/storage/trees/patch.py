"""Changes as git shows them. git has no word for empty folders, or for modes other than the executable bit."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import git_folder, parents_and_self
from astra.storage.trees.scratch import scratch_git
from astra.storage.trees.store import Store

_BATCH_BYTES = 16 << 20
_PATCH = ("--patch", "--binary")


class LineCount(NamedTuple):
    path: str
    added: int
    removed: int
    binary: bool


def patch(store: Store, changes: Iterable[Change]) -> Iterator[bytes]:
    """A patch for `git apply`, in pieces. It leaves out what lies in any `.git`, and what was not recorded."""
    return (_diff(store, [batch], *_PATCH)[0] for batch in _batches(changes))


def patch_each(store: Store, groups: Sequence[Iterable[Change]]) -> list[bytes]:
    """A patch for each group. git is slow to start, so it gets many at once."""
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
        for (number, _), text in zip(numbered, _diff(store, [batch for _, batch in numbered], *_PATCH), strict=True):
            patches[number] += text
    return patches


def line_counts(store: Store, changes: Iterable[Change]) -> list[LineCount]:
    """One count for each file in the patch."""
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
    """Groups of files that fit in memory, and in one git tree: no path is there twice, or beneath another."""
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
    script: list[bytes] = []
    for batch in batches:
        script += _commit(store, ((change.path, change.before) for change in batch))
        script += _commit(store, ((change.path, change.after) for change in batch))
        script.append(b"\nget-mark :1\n")
    end = b"end-%s\n" % os.urandom(16).hex().encode()  # git repeats a line that names no commit.
    with scratch_git() as git:
        commits = git("fast-import", "--quiet", "--depth=0", stdin=b"".join(script)).splitlines(keepends=True)
        question = b"".join(commit + end for commit in commits)
        answer = git("diff-tree", "--stdin", "--no-commit-id", "-r", *options, stdin=question, timeout=300)
    return answer.split(end)[:-1]


def _commit(store: Store, files: Iterable[tuple[str, Entry | None]]) -> Iterator[bytes]:
    """The next commit, with only these files, in the language of git fast-import."""
    yield b"commit refs/heads/all\nmark :1\ncommitter astra <> 0 +0000\ndata 0\ndeleteall\n"
    for path, entry in files:
        if entry:
            mode = b"120000" if entry.is_link else b"100755" if entry.mode & 0o100 else b"100644"
            quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            yield b'M %s inline "%s"\ndata %d\n' % (mode, quoted, entry.size)
            yield from store.chunks(entry.id)
            yield b"\n"
