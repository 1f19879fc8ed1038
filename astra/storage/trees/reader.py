"""Reading a folder's files into the store. A file is recorded only if it did not change while it was read."""

import errno
import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from astra.cancel import Cancel
from astra.storage.trees import objects, sqlite
from astra.storage.trees.objects import CHUNK_SIZE, Entry, Put
from astra.storage.trees.rules import Filter, TreeLimits
from astra.storage.trees.stamps import is_settled, stamp

BEING_WRITTEN = "still being written"
_OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ATTEMPTS = 3


class _NotReadError(Exception):
    """Its message says why the file was not read."""


@dataclass(slots=True)
class ReadResult:
    """The outcome of reading some names in one folder. A name that no longer exists is in none of the fields."""

    entries: dict[str, Entry] = field(default_factory=dict)
    stamps: dict[str, bytes] = field(default_factory=dict)
    """The stamps that can be relied on. A file that changed within the last clock tick has none."""
    unread: dict[str, str] = field(default_factory=dict)
    """The names that could not be read, each with the reason."""
    plain: set[str] = field(default_factory=set)
    """The names that the filter vetted and found `plain`."""
    hidden: list[str] = field(default_factory=list)
    """The names that the filter vetted and refused."""
    databases: set[str] = field(default_factory=set)
    """The names of the SQLite databases."""


class Reader:
    def __init__(self, put: Put, rules: Filter, limits: TreeLimits, cancel: Cancel) -> None:
        self._put, self._filter, self._limits, self._cancel = put, rules, limits, cancel
        self._sparse_bytes_left = limits.total_bytes

    def read(
        self, folder: int | None, prefix: str, to_read: Mapping[str, bool], listed: Mapping[str, bytes]
    ) -> ReadResult:
        """Read the names in `to_read`, which says of each whether the filter must vet it.

        `listed` has the stamps from the folder's listing. `folder` is None if the folder has moved since then.
        """
        result = ReadResult()
        if folder is None:
            result.unread = dict.fromkeys(to_read, BEING_WRITTEN)
            return result
        for name, needs_vetting in to_read.items():
            self._cancel.check()
            for _ in range(_ATTEMPTS):
                if (reason := self._attempt(folder, prefix, name, needs_vetting, result)) != BEING_WRITTEN:
                    break
            if reason:
                result.unread[name] = reason
        # A database and its journals are recorded together or not at all.
        for database in result.databases | {
            sqlite.database_of(name) for name in to_read if sqlite.database_of(name) != name
        }:
            names = sqlite.members(database)
            if any(_stamp_now(folder, name) != listed.get(name) or name in result.unread for name in names):
                for name in names:
                    result.entries.pop(name, None)
                    result.stamps.pop(name, None)
                    result.unread.setdefault(name, BEING_WRITTEN)
        result.plain &= result.entries.keys()
        return result

    def _attempt(self, folder: int, prefix: str, name: str, needs_vetting: bool, result: ReadResult) -> str:
        """Try once to read a file or link into `result`. Returns the reason for a failure, or ""."""
        try:
            try:
                descriptor = os.open(name, _OPEN_FLAGS, dir_fd=folder)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
                self._read_link(folder, prefix, name, needs_vetting, result)
                return ""
            try:
                self._read_file(descriptor, prefix, name, needs_vetting, result)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            pass
        except _NotReadError as error:
            return str(error)
        except OSError as error:
            return BEING_WRITTEN if error.errno == errno.EINVAL else f"unreadable ({error.strerror})"
        return ""

    def _read_link(self, folder: int, prefix: str, name: str, needs_vetting: bool, result: ReadResult) -> None:
        now, status = time.time_ns(), os.lstat(name, dir_fd=folder)
        target = os.fsencode(os.readlink(name, dir_fd=folder))
        if not needs_vetting or self._vet(prefix, name, target, result):
            result.entries[name] = Entry(objects.LINK_MODE, len(target), self._put(objects.BYTES, target))
            if is_settled(status, now):
                result.stamps[name] = stamp(status)

    def _read_file(self, descriptor: int, prefix: str, name: str, needs_vetting: bool, result: ReadResult) -> None:
        now, status = time.time_ns(), os.fstat(descriptor)
        size, before = status.st_size, stamp(status)
        if not stat.S_ISREG(status.st_mode):
            raise _NotReadError(BEING_WRITTEN)
        head = os.read(descriptor, min(size, CHUNK_SIZE))
        if needs_vetting and not self._vet(prefix, name, head, result):
            return
        if size <= CHUNK_SIZE:
            length, id = len(head), self._put(objects.BYTES, head)
        else:
            self._check_limits(status)
            length, id = objects.put_content(self._put, partial(self._next_chunk, descriptor, [head]), size)
        if length != size or stamp(os.fstat(descriptor)) != before:
            raise _NotReadError(BEING_WRITTEN)
        result.entries[name] = Entry(objects.kept_mode(status.st_mode), size, id)
        if head.startswith(sqlite.MAGIC):
            result.databases.add(name)
        if is_settled(status, now):
            result.stamps[name] = before

    def _vet(self, prefix: str, name: str, head: bytes, result: ReadResult) -> bool:
        """Have the filter judge a file, note its verdict in `result`, and return whether to record the file."""
        verdict = self._filter.vet(prefix + name, head)
        (result.plain.add if verdict == "plain" else result.plain.discard)(name)
        if verdict == "hidden":
            result.hidden.append(name)
        return verdict != "hidden"

    def _check_limits(self, status: os.stat_result) -> None:
        """Refuse a file that is too large, or sparse and past the scan's allowance.

        Holes cost the sandbox no disk but take time to read, so one scan reads only so many of them.
        """
        if reason := self._limits.objection(status.st_size):
            raise _NotReadError(reason)
        if status.st_blocks * 512 < status.st_size // 16:
            if status.st_size > self._sparse_bytes_left:
                raise _NotReadError("one of too many sparse files")
            self._sparse_bytes_left -= status.st_size

    def _next_chunk(self, descriptor: int, already_read: list[bytes], count: int) -> bytes:
        self._cancel.check()
        return already_read.pop() if already_read else os.read(descriptor, count)


def _stamp_now(folder: int, name: str) -> bytes | None:
    with suppress(OSError):
        return None if stat.S_ISDIR((status := os.lstat(name, dir_fd=folder)).st_mode) else stamp(status)
    return None
