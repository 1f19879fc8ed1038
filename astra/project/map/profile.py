"""The stored profile: an append-only log of metadata about a workspace's files.

Each entry is whole and carries the size and time that it describes. So processes may append in any order, and the
worst that a lost write costs is reading a file again.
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
"""Raise it whenever entries, words or outlines change their meaning."""
LISTED, SCANNED, PARSED = range(3)
EXCLUDED = "excluded"
"""The role of a file that proved binary or generated. Its entry only saves reading it again."""


class FileProfile(NamedTuple):
    size: int
    time: int
    role: str
    stage: int = LISTED
    """How far this version of the file has been read. Until then, the fields below describe an earlier one."""
    words: str = ""
    symbols: str = ""
    imports: str = ""


class Profile:
    """One thread writes. Others may read a copy of `entries`."""

    def __init__(self, workspace: Path, cache_folder: Path) -> None:
        self.file = cache_folder / f"{zlib.crc32(bytes(workspace)):08x}-{VERSION}.profile"
        self.entries: dict[str, FileProfile] = {}
        self.facts: ProjectFacts | None = None
        self._header = (VERSION, str(workspace))
        self._logged = 0

    def load(self) -> None:
        """Take in what is sound, and cut off the rest so that later appends can be read."""
        sound = False
        with suppress(OSError, EOFError), open(self.file, "rb") as log:
            if frames.unpack(log) == self._header:
                while log.peek(1):
                    facts, rows, removed = frames.unpack(log)
                    self._apply(
                        facts and ProjectFacts(*facts),
                        {path: FileProfile._make(row) for path, row in rows.items()},
                        removed,
                    )
                sound = True
        if not sound:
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
        """Drop superseded entries from the log once they are a fair part of it."""
        if self._logged > 1.2 * len(self.entries) + 200:
            self._rewrite()

    def _apply(self, facts: ProjectFacts | None, entries: Mapping[str, FileProfile], removed: list[str]) -> None:
        self.entries.update(entries)
        for path in removed:
            self.entries.pop(path, None)
        self.facts = facts or self.facts
        self._logged += len(entries) + len(removed)

    def _rewrite(self) -> None:
        # Source first: if loading runs late, ranking uses what has been loaded.
        items = sorted(self.entries.items(), key=lambda item: item[1].role != "source")
        parts = (_frame(self.facts, items[start : start + 1000], []) for start in range(0, len(items), 1000))
        with suppress(StorageError):
            write_atomically(self.file, b"".join([frames.pack(self._header), *parts]))
        self._logged = len(items)


def _frame(facts: ProjectFacts | None, entries: Iterable[tuple[str, FileProfile]], removed: list[str]) -> bytes:
    return frames.pack((facts and tuple(facts), {path: tuple(entry) for path, entry in entries}, removed))
