"""The stored format: four kinds of object, each named by the SHA-256 of its kind and its bytes."""

import hashlib
import os
import re
import stat
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

BYTES = b"b"  # A link's target, a small file, or one chunk of a large one.
CHUNKS = b"c"  # The ids of a large file's chunks, so that appending to it stores only the tail again.
ENTRIES = b"e"  # A folder's names and entries.
SHARDS = b"s"  # The ids of a large folder's sixteen parts, so that one edit stores only one part again.

CHUNK_SIZE = 1 << 20
LINK_MODE = stat.S_IFLNK | 0o777
FOLDER_MODE = stat.S_IFDIR | 0o755
_MAX_UNSHARDED = 128
_ENTRY_HEADER = struct.Struct(">HQ32s")
_ROW = re.compile(rb"(.{%d})([^\0]+)\0" % _ENTRY_HEADER.size, re.DOTALL)
_NO_ID = bytes(32)

Put = Callable[[bytes, bytes], str]
"""A function that stores an object, given its kind and bytes, and returns its id."""


class Entry(NamedTuple):
    """A file, link or folder in a tree. An empty `id` means that it existed but its content could not be recorded."""

    mode: int
    size: int = 0
    id: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.mode)


def same(one: Entry | None, other: Entry | None) -> bool:
    """Return whether two entries are equal. Folders are compared by mode alone, without their contents."""
    if one and other and one.is_folder and one.id and other.id:
        return one.mode == other.mode
    return one == other


def kept_mode(mode: int) -> int:
    """Return the mode to record. Setuid and setgid bits are dropped, so that no checkout can restore one."""
    return LINK_MODE if stat.S_ISLNK(mode) else mode & ~(stat.S_ISUID | stat.S_ISGID)


def identify(kind: bytes, data: bytes) -> str:
    """Return the id of an object, without storing it."""
    digest = hashlib.sha256(kind)
    digest.update(data)
    return digest.hexdigest()


EMPTY = identify(ENTRIES, b"")
"""The tree of an empty folder. Every store has it."""
EMPTY_FOLDER = Entry(FOLDER_MODE, 0, EMPTY)
EMPTY_FILE = Entry(stat.S_IFREG | 0o644, 0, identify(BYTES, b""))


def put_content(put: Put, read: Callable[[int], bytes], most: int) -> tuple[int, str]:
    """Store up to `most` bytes from a buffered `read`, and return their count and id."""
    size, ids = 0, []
    while size < most and (chunk := read(min(CHUNK_SIZE, most - size))):
        size += len(chunk)
        ids.append(put(BYTES, chunk))
    if len(ids) > 1:
        return size, put(CHUNKS, _join_ids(ids))
    return size, ids[0] if ids else put(BYTES, b"")


def put_folder(put: Put, entries: Mapping[str, Entry]) -> str:
    return _put_rows(put, sorted((os.fsencode(name), entry) for name, entry in entries.items()), 0)


def _put_rows(put: Put, rows: list[tuple[bytes, Entry]], shift: int) -> str:
    """Store a folder's rows. Too many are split into sixteen shards, by four more bits of each name's hash."""
    if len(rows) <= _MAX_UNSHARDED or shift == 32:
        packed = (_ENTRY_HEADER.pack(mode, size, bytes.fromhex(id)) + name + b"\0" for name, (mode, size, id) in rows)
        return put(ENTRIES, b"".join(packed))
    shards: list[list[tuple[bytes, Entry]]] = [[] for _ in range(16)]
    for row in rows:
        shards[zlib.crc32(row[0]) >> shift & 15].append(row)
    return put(SHARDS, _join_ids(_put_rows(put, shard, shift + 4) for shard in shards))


def parse_entries(data: bytes) -> dict[str, Entry]:
    entries = {}
    for head, name in _ROW.findall(data):
        mode, size, id = _ENTRY_HEADER.unpack(head)
        entries[os.fsdecode(name)] = Entry(mode, size, "" if id == _NO_ID else id.hex())
    return entries


def parse_ids(data: bytes) -> list[str]:
    return [data[start : start + 32].hex() for start in range(0, len(data), 32)]


def _join_ids(ids: Iterable[str]) -> bytes:
    return bytes.fromhex("".join(ids))
