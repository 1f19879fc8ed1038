"""Finding, without reading any file, what a recording could not take."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from astra.errors import UsageError
from astra.trees import live
from astra.trees.rules import MAX_DEPTH, TOO_DEEP, Rules, lineage
from astra.trees.stamps import by_folder, list_folder, size_and_mode
from astra.workspace import paths

_WORTH_A_MOUNT = 1 << 20
_UNREADABLE = "unreadable"


class Surveyed(NamedTuple):
    unfit: dict[str, str]
    """The paths to protect and leave out so that the rest can be recorded, with reasons. None lies in another."""
    listed: dict[str, bytes]
    """What it saw, for a recording that follows at once."""
    began: float
    took: float


class _Load(NamedTuple):
    weight: int
    path: str
    parts: list["_Load"]


def survey(folder: Path, rules: Rules) -> Surveyed:
    began, walk = time.time(), _Survey(rules)
    try:
        with paths.open_folder(folder) as descriptor:
            load = walk.folder(descriptor, "")
    except OSError as error:
        raise UsageError(f"Cannot read {folder}: {error.strerror}. Check the path and its permissions.") from error
    found = walk.found | dict.fromkeys(_shed(load, load.weight - rules.limits.total_bytes), rules.limits.over_total)
    unfit = {path: found[path] for path in sorted(found) if found.keys().isdisjoint(lineage(path)[:-1])}
    return Surveyed(unfit, walk.listed, began, time.time() - began)


def _shed(load: _Load, excess: int) -> list[str]:
    """Few paths that together weigh `excess`: the heaviest first, and only a part of one where a part will do."""
    shed: list[str] = []
    for part in sorted(load.parts, reverse=True) if excess > 0 else []:
        if part.parts and max(part.parts).weight >= excess:
            return shed + _shed(part, excess)
        shed.append(part.path)
        excess -= part.weight
        if excess <= 0:
            break
    return shed


class _Survey:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.found: dict[str, str] = {}
        self.listed: dict[str, bytes] = {}
        self.left_out, self.room = by_folder(rules.leave_out), rules.limits.paths
        self.surely_fit = min(_WORTH_A_MOUNT, rules.limits.file_bytes)
        # With no file lighter than this, whatever is within the limit on bytes is within the limit on paths too.
        self.least = -(-rules.limits.total_bytes // rules.limits.paths)

    def folder(self, descriptor: int, prefix: str) -> _Load:
        listing = list_folder(descriptor)
        if self.room > 0:
            self.listed[prefix] = listing.packed()
            self.room -= len(listing.stamps) + 1
        listing.drop(self.left_out.get(prefix, ()))
        parts = [part for name in listing.folders if (part := self._subfolder(descriptor, name, prefix + name))]
        total = sum(part.weight for part in parts)
        for name, stamp in listing.stamps.items():
            size, mode = size_and_mode(stamp)
            if (size > self.surely_fit or mode & 0o444 != 0o444) and (reason := self._objection(descriptor, name)):
                self.found[prefix + name] = reason
                continue
            total += (weight := size if size > self.least else self.least)
            if weight >= _WORTH_A_MOUNT or not prefix:
                parts.append(_Load(weight, prefix + name, []))
        return _Load(total, prefix[:-1], parts)

    def _subfolder(self, parent: int, name: str, path: str) -> _Load | None:
        if self.rules.is_cache(path):
            return None
        if path.count("/") >= MAX_DEPTH:
            self.found[path] = TOO_DEEP
            return None
        try:
            with live.subfolder(parent, name) as descriptor:
                return self.folder(descriptor, path + "/")
        except PermissionError:
            self.found[path] = _UNREADABLE
        except OSError:
            pass  # It is gone or is now a link, and must not be offered for mounting.
        return None

    def _objection(self, folder: int, name: str) -> str:
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := os.lstat(name, dir_fd=folder)).st_mode):
                is_readable = os.access(name, os.R_OK, dir_fd=folder, effective_ids=True)
                return self.rules.limits.objection_to(status) if is_readable else _UNREADABLE
        return ""
