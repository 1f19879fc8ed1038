"""Reading a folder's files into the store. A file counts only if it held still while it was read."""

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
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ATTEMPTS = 3


class _UnreadError(Exception):
    """Its message says why the file was not read."""


@dataclass(slots=True)
class Found:
    """What came of reading some names in one folder. A name that has gone is in none of these."""

    entries: dict[str, Entry] = field(default_factory=dict)
    stamps: dict[str, bytes] = field(default_factory=dict)
    """The stamps that can be relied on, which those of very young files cannot."""
    unread: dict[str, str] = field(default_factory=dict)
    plain: set[str] = field(default_factory=set)
    hidden: list[str] = field(default_factory=list)
    databases: set[str] = field(default_factory=set)


class Reader:
    def __init__(self, put: Put, rules: Filter, limits: TreeLimits, cancel: Cancel) -> None:
        self._put, self._filter, self._limits, self._cancel = put, rules, limits, cancel
        self._room_for_holes = limits.total_bytes

    def read(self, folder: int | None, prefix: str, due: Mapping[str, bool], listed: Mapping[str, bytes]) -> Found:
        """`due` says of each name whether to vet it. There is no `folder` if it has moved since it was `listed`."""
        found = Found()
        if folder is None:
            found.unread = dict.fromkeys(due, BEING_WRITTEN)
            return found
        for name, is_doubtful in due.items():
            self._cancel.check()
            for _ in range(_ATTEMPTS):
                if (reason := self._attempt(folder, prefix, name, is_doubtful, found)) != BEING_WRITTEN:
                    break
            if reason:
                found.unread[name] = reason
        for database in found.databases | {
            sqlite.database_of(name) for name in due if sqlite.database_of(name) != name
        }:
            names = sqlite.members(database)
            if any(_stamp_now(folder, name) != listed.get(name) or name in found.unread for name in names):
                for name in names:
                    found.entries.pop(name, None)
                    found.stamps.pop(name, None)
                    found.unread.setdefault(name, BEING_WRITTEN)
        found.plain &= found.entries.keys()
        return found

    def _attempt(self, folder: int, prefix: str, name: str, is_doubtful: bool, found: Found) -> str:
        """Returns why the file could not be read, if it could not."""
        try:
            try:
                descriptor = os.open(name, _OPEN, dir_fd=folder)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
                self._link(folder, prefix, name, is_doubtful, found)
                return ""
            try:
                self._file(descriptor, prefix, name, is_doubtful, found)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            pass
        except _UnreadError as error:
            return str(error)
        except OSError as error:
            return BEING_WRITTEN if error.errno == errno.EINVAL else f"unreadable ({error.strerror})"
        return ""

    def _link(self, folder: int, prefix: str, name: str, is_doubtful: bool, found: Found) -> None:
        now, status = time.time_ns(), os.lstat(name, dir_fd=folder)
        target = os.fsencode(os.readlink(name, dir_fd=folder))
        if not is_doubtful or self._passes(prefix, name, target, found):
            found.entries[name] = Entry(objects.LINK_MODE, len(target), self._put(objects.BYTES, target))
            if is_settled(status, now):
                found.stamps[name] = stamp(status)

    def _file(self, descriptor: int, prefix: str, name: str, is_doubtful: bool, found: Found) -> None:
        now, status = time.time_ns(), os.fstat(descriptor)
        size, before = status.st_size, stamp(status)
        if not stat.S_ISREG(status.st_mode):
            raise _UnreadError(BEING_WRITTEN)
        head = os.read(descriptor, min(size, CHUNK_SIZE))
        if is_doubtful and not self._passes(prefix, name, head, found):
            return
        if size <= CHUNK_SIZE:
            length, id = len(head), self._put(objects.BYTES, head)
        else:
            self._admit(status)
            length, id = objects.put_content(self._put, partial(self._next, descriptor, [head]), size)
        if length != size or stamp(os.fstat(descriptor)) != before:
            raise _UnreadError(BEING_WRITTEN)
        found.entries[name] = Entry(objects.kept_mode(status.st_mode), size, id)
        if head.startswith(sqlite.MAGIC):
            found.databases.add(name)
        if is_settled(status, now):
            found.stamps[name] = before

    def _passes(self, prefix: str, name: str, head: bytes, found: Found) -> bool:
        verdict = self._filter.vet(prefix + name, head)
        (found.plain.add if verdict == "plain" else found.plain.discard)(name)
        if verdict == "hidden":
            found.hidden.append(name)
        return verdict != "hidden"

    def _admit(self, status: os.stat_result) -> None:
        """Holes cost the sandbox no disk but take time to read, so one look reads only so many of them."""
        if reason := self._limits.objection(status.st_size):
            raise _UnreadError(reason)
        if status.st_blocks * 512 < status.st_size // 16:
            if status.st_size > self._room_for_holes:
                raise _UnreadError("one of too many sparse files")
            self._room_for_holes -= status.st_size

    def _next(self, descriptor: int, already_read: list[bytes], count: int) -> bytes:
        self._cancel.check()
        return already_read.pop() if already_read else os.read(descriptor, count)


def _stamp_now(folder: int, name: str) -> bytes | None:
    with suppress(OSError):
        return None if stat.S_ISDIR((status := os.lstat(name, dir_fd=folder)).st_mode) else stamp(status)
    return None
