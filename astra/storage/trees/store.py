"""The objects that all sessions share, and the pins that keep them from garbage collection.

An object is written with or after all that it refers to, and garbage is deleted in one transaction. So whenever a
process is killed, each stored object is complete, down to its last leaf.
"""

import fcntl
import sys
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Self

from astra.errors import StorageError
from astra.storage.trees import objects
from astra.storage.trees.database import TreeDatabase
from astra.storage.trees.objects import Entry
from astra.storage.trees.streams import Source, as_file

_MAX_IDS_PER_QUERY = 500
_BATCH_BYTES = 4 << 20
_ROW_BYTES = 256  # What a pending row costs in memory besides its data.


class Store:
    """Stores files, folders and byte streams by their content.

    Threads may share a store, and processes may share its folder. Every function that makes a tree or a stream also
    pins it.
    """

    def __init__(self, folder: Path) -> None:
        self.database = TreeDatabase(folder)
        self._in_memory = {objects.EMPTY: (objects.ENTRIES, b""), objects.EMPTY_FILE.id: (objects.BYTES, b"")}
        self._recent_entries = lru_cache(maxsize=256)(self._load_entries)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def put_stream(self, owner: str, source: Source) -> str:
        with self.writing(owner) as batch:
            _, id = objects.put_content(batch.put, as_file(source).read, sys.maxsize)
            return batch.pin(id)

    def chunks(self, id: str) -> Iterator[bytes]:
        """Yield the content of a stream, a file or a link, a megabyte at a time."""
        kind, data = self.load(id)
        if kind == objects.CHUNKS:
            yield from (self.load(part)[1] for part in objects.parse_ids(data))
        else:
            yield data

    def read(self, id: str) -> bytes:
        return b"".join(self.chunks(id))

    def read_all(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Read the first few hundred of these small files in one query. Missing or damaged ones are left out."""
        wanted = [bytes.fromhex(id) for id in islice(ids, _MAX_IDS_PER_QUERY)]
        query = f"SELECT kind, data FROM objects WHERE id IN ({','.join('?' * len(wanted))})"
        return {objects.identify(kind, data): data for kind, data in self.database.rows(query, *wanted)}

    def entries(self, tree: str) -> dict[str, Entry]:
        return dict(self._recent_entries(tree))

    def _load_entries(self, tree: str) -> dict[str, Entry]:
        kind, data = self.load(tree)
        if kind == objects.ENTRIES:
            return objects.parse_entries(data)
        return {name: entry for shard in objects.parse_ids(data) for name, entry in self._load_entries(shard).items()}

    def find(self, tree: str, path: str) -> Entry | None:
        name, _, rest = path.partition("/")
        entry = self._recent_entries(tree).get(name)
        if not rest:
            return entry
        return self.find(entry.id, rest) if entry and entry.is_folder and entry.id else None

    def walk(self, tree: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
        """Yield every path in `tree` with its entry, sorted by name, each folder before its contents."""
        for name, entry in sorted(self.entries(tree).items()):
            yield prefix + name, entry
            if entry.is_folder and entry.id:
                yield from self.walk(entry.id, f"{prefix}{name}/")

    def entries_at(self, tree: str, prefix: str) -> dict[str, Entry]:
        """Return the entries of the folder with this prefix, or none if there is no such folder."""
        folder = self.find(tree, prefix[:-1]) if prefix else Entry(objects.FOLDER_MODE, 0, tree)
        return self.entries(folder.id) if folder and folder.is_folder and folder.id else {}

    def holds_files(self, tree: str, folder: str) -> bool:
        """Whether a file or link lies anywhere beneath `folder`."""
        entry = self.find(tree, folder)
        inside = self.walk(entry.id) if entry and entry.is_folder and entry.id else ()
        return any(not found.is_folder for _, found in inside)

    def pin(self, owner: str, *ids: str) -> None:
        """Keep trees or streams for one more owner, such as a fork. Pinning twice is pinning once."""
        with self.writing(owner) as batch:
            for id in ids:
                self.load(id)
                batch.pin(id)

    def unpin(self, owner: str, id: str) -> None:
        self.database.rows("DELETE FROM pins WHERE owner = ? AND id = ?", owner, id)

    def keep_only(self, owner: str, ids: Set[str]) -> None:
        """Drop all of an owner's pins except those of `ids`."""
        for (id,) in self.database.rows("SELECT id FROM pins WHERE owner = ?", owner):
            if id not in ids:
                self.unpin(owner, id)

    def release(self, owner: str) -> None:
        """Drop all of an owner's pins. The disk is freed when garbage is next collected."""
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM pins WHERE owner = ?", (owner,))
            connection.execute("DELETE FROM usage WHERE owner = ?", (owner,))

    def usage(self) -> dict[str, int]:
        """Return the bytes that each owner added.

        Garbage collection charges a departed owner's shared objects to the next owner that pinned them.
        """
        return dict(self.database.rows("SELECT owner, bytes FROM usage"))

    def usage_of(self, owner: str) -> int:
        return sum(count for (count,) in self.database.rows("SELECT bytes FROM usage WHERE owner = ?", owner))

    def hold(self, kind: bytes, data: bytes) -> str:
        """Make an object readable without writing it, for a merge that may be shown and never applied."""
        id = objects.identify(kind, data)
        self._in_memory[id] = kind, data
        return id

    def load(self, id: str) -> tuple[bytes, bytes]:
        """Return an object's kind and bytes. Raises StorageError if it is missing or does not match its id."""
        if in_memory := self._in_memory.get(id):
            return in_memory
        for kind, data in self.database.rows("SELECT kind, data FROM objects WHERE id = ?", bytes.fromhex(id)):
            if objects.identify(kind, data) == id:
                return kind, data
        raise StorageError(
            f"Checkpoint data {id[:12]} in {self.database.folder} is missing or damaged. "
            "Use another step, or remove the session."
        )

    @contextmanager
    def writing(self, owner: str) -> Iterator["WriteBatch"]:
        """Yield a batch to write with.

        No garbage is collected during the block, so there is time to pin any object that the block finds or stores.
        """
        with ExitStack() as stack:
            with self.database.lock("gate", fcntl.LOCK_SH):
                stack.enter_context(self.database.lock("writers", fcntl.LOCK_SH))
            batch = WriteBatch(self.database, owner)
            yield batch
            batch.flush()


class WriteBatch:
    """Gathers writes into short transactions, so that other processes get their turn."""

    def __init__(self, database: TreeDatabase, owner: str) -> None:
        self._database = database
        self._owner = owner
        self._objects: list[tuple[bytes, bytes, bytes]] = []
        self._stamps: list[tuple[bytes, str, bytes]] = []
        self._pins: list[tuple[str, str]] = []
        self._pending_bytes = 0

    def put(self, kind: bytes, data: bytes) -> str:
        id = objects.identify(kind, data)
        self._objects.append((bytes.fromhex(id), kind, data))
        self._count_and_flush_if_full(len(data))
        return id

    def pin(self, id: str) -> str:
        if not self._database.rows("SELECT 1 FROM pins WHERE owner = ? AND id = ?", self._owner, id):
            self._pins.append((self._owner, id))
        return id

    def recall(self, folder: bytes) -> tuple[str, bytes] | None:
        """Return the tree and stamps last remembered for a folder on the host.

        Both are forgotten when that tree is collected.
        """
        rows = self._database.rows("SELECT tree, stamps FROM stamps WHERE folder = ?", folder)
        return rows[0] if rows else None

    def remember(self, folder: bytes, tree: str, stamps: bytes) -> None:
        self._stamps.append((folder, tree, stamps))
        self._count_and_flush_if_full(len(stamps))

    def _count_and_flush_if_full(self, count: int) -> None:
        self._pending_bytes += count + _ROW_BYTES
        if self._pending_bytes > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if not (self._pending_bytes or self._pins):
            return
        with self._database.transaction() as connection:
            (last,) = connection.execute("SELECT coalesce(max(rowid), 0) FROM objects").fetchone()
            connection.executemany("INSERT OR IGNORE INTO objects VALUES (?, ?, ?)", self._objects)
            connection.executemany("INSERT OR REPLACE INTO stamps VALUES (?, ?, ?)", self._stamps)
            connection.executemany("INSERT OR IGNORE INTO pins VALUES (?, ?)", self._pins)
            connection.execute(
                "INSERT INTO usage SELECT ?, coalesce(sum(length(data)), 0) FROM objects WHERE rowid > ? "
                "ON CONFLICT (owner) DO UPDATE SET bytes = bytes + excluded.bytes",
                (self._owner, last),
            )
        self._objects, self._stamps, self._pins, self._pending_bytes = [], [], [], 0
