"""The stored profile: an append-only log of metadata about a workspace's files.

Each entry is self-contained, and carries the size and time of the file that it describes. So processes may append in
any order, and the worst that a lost write costs is reading a file again.
"""

import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from astra.base.files import write_atomically
from astra.errors import StorageError
from astra.project.map import frames
from astra.project.map.facts import ProjectFacts

VERSION = 1
"""Raise this whenever entries, words or outlines change their meaning, so that older caches are ignored."""
LISTED, SCANNED, PARSED = range(3)
EXCLUDED = "excluded"
"""The role of a file that turned out to be binary or generated. Its entry exists only to save reading it again."""


class FileProfile(NamedTuple):
    size: int
    time: int
    role: str
    stage: int = LISTED
    """How far this version of the file has been read. Fields of a later stage still describe an earlier version."""
    words: str = ""
    symbols: str = ""
    imports: str = ""


class Profile:
    """What is known of each file in a workspace. One thread writes it, and others may read a copy of `entries`."""

    def __init__(self, workspace: Path, cache_folder: Path) -> None:
        self.file = cache_folder / f"{zlib.crc32(bytes(workspace)):08x}-{VERSION}.profile"
        self.entries: dict[str, FileProfile] = {}
        self.facts: ProjectFacts | None = None
        self._header = (VERSION, str(workspace))
        self._entries_in_log = 0

    def load(self) -> None:
        """Load the log up to any damage, and cut off the rest so that later appends can be read."""
        is_intact = False
        with suppress(OSError, EOFError), open(self.file, "rb") as log:
            if frames.unpack(log) == self._header:
                while log.peek(1):
                    facts, rows, removed = frames.unpack(log)
                    self._apply(
                        facts and ProjectFacts(*facts),
                        {path: FileProfile._make(row) for path, row in rows.items()},
                        removed,
                    )
                is_intact = True
        if not is_intact:
            self._rewrite()

    def update(
        self, entries: Mapping[str, FileProfile], removed: Iterable[str] = (), facts: ProjectFacts | None = None
    ) -> None:
        removed = list(removed)
        if entries or removed or (facts and facts != self.facts):
            self._apply(facts, entries, removed)
            # The profile is only a cache: without it, the next run starts cold.
            with suppress(OSError), open(os.open(self.file, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as log:
                log.write(_frame(facts, entries.items(), removed))

    def tidy(self) -> None:
        """Rewrite the log without its superseded entries, once those are about a sixth of it."""
        if self._entries_in_log > 1.2 * len(self.entries) + 200:
            self._rewrite()

    def _apply(self, facts: ProjectFacts | None, entries: Mapping[str, FileProfile], removed: list[str]) -> None:
        self.entries.update(entries)
        for path in removed:
            self.entries.pop(path, None)
        self.facts = facts or self.facts
        self._entries_in_log += len(entries) + len(removed)

    def _rewrite(self) -> None:
        # Source files come first, because ranking uses what has been loaded if loading runs late.
        items = sorted(self.entries.items(), key=lambda item: item[1].role != "source")
        parts = (_frame(self.facts, items[start : start + 1000], []) for start in range(0, len(items), 1000))
        with suppress(StorageError):
            write_atomically(self.file, b"".join([frames.pack(self._header), *parts]))
        self._entries_in_log = len(items)


def _frame(facts: ProjectFacts | None, entries: Iterable[tuple[str, FileProfile]], removed: list[str]) -> bytes:
    return frames.pack((facts and tuple(facts), {path: tuple(entry) for path, entry in entries}, removed))
