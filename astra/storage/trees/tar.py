"""Trees to and from tar streams. A tar that is read is untrusted, and is never unpacked on a filesystem."""

import os
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Self, cast

from astra.storage.trees.members import BadArchiveError, TreeBuilder
from astra.storage.trees.rules import MAX_PATHS, TreeLimits
from astra.storage.trees.store import Store
from astra.storage.trees.streams import Source, as_file

_MAX_HEADER_BYTES = 24 << 10


def write_tar(
    store: Store, tree: str, *, under: str = "", uid: int = 0, gid: int = 0, mtime: int | None = None
) -> Iterator[bytes]:
    """Yield a tar of `tree` in pieces, with its paths beneath the folder `under`.

    Trees hold no dates, so every member gets `mtime`, which defaults to now.
    """
    mtime = int(time.time()) if mtime is None else mtime
    for path, entry in store.walk(tree, f"{under}/" if under else ""):
        if not entry.id:
            continue
        member = tarfile.TarInfo(path)
        member.mode, member.uid, member.gid, member.mtime = entry.permissions, uid, gid, mtime
        if entry.is_folder:
            member.type = tarfile.DIRTYPE
        elif entry.is_link:
            member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(store.read(entry.id))
        else:
            member.size = entry.size
        yield member.tobuf()
        if member.size:
            yield from store.chunks(entry.id)
        # An empty piece would end a chunked HTTP upload.
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def read_tar(store: Store, owner: str, source: Source, limits: TreeLimits, *, under: str = "") -> str:
    """Pin the tree of an uncompressed tar, whose paths all lie in `under`. Raises BadArchiveError."""
    return _read(store, owner, source, under, limits, lenient=False)


def record_tar(store: Store, owner: str, source: Source, *, under: str = "") -> str:
    """Pin the tree of a tar of a sandbox's folder. Unlike `read_tar`, this leaves out what no tree can hold."""
    return _read(store, owner, source, under, TreeLimits(total_bytes=sys.maxsize, paths=MAX_PATHS), lenient=True)


def members(source: Source) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """Yield each member of an uncompressed tar, in bounded memory. Raises BadArchiveError."""
    reader = _LimitedReader(as_file(source))
    with (
        _refusing_damage(),
        tarfile.open(fileobj=cast(IO[bytes], reader), mode="r|", tarinfo=_StrictTarInfo) as archive,
    ):
        while member := archive.next():
            if member.size < 0 or member.sparse is not None or len(archive.pax_headers) > 16:
                raise BadArchiveError(f"{member.name!r} is sparse or has a damaged header")
            reader.allowance = member.size + _MAX_HEADER_BYTES
            yield archive, member
            # tarfile reads past any unread data to reach the next header. Its list of members must not grow.
            reader.allowance = archive.offset - archive.fileobj.tell() + _MAX_HEADER_BYTES
            archive.members.clear()  # type: ignore[attr-defined]


def _read(store: Store, owner: str, source: Source, under: str, limits: TreeLimits, *, lenient: bool) -> str:
    with store.writing(owner) as batch:
        builder = TreeBuilder(batch.put, under, limits, lenient=lenient)
        with _refusing_damage():
            for archive, member in members(source):
                builder.add(archive, member)
        return batch.pin(builder.finish())


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, ValueError, IndexError, OverflowError) as error:
        raise BadArchiveError(f"it is damaged or cut short ({error})") from error


class _LimitedReader:
    """A file that refuses to be read past `allowance`.

    Without it, tarfile would read a header into memory whatever size it claims.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.allowance = _MAX_HEADER_BYTES

    def read(self, count: int) -> bytes:
        if self.allowance <= 0:
            raise BadArchiveError("one of its headers is too long")
        data = self.file.read(count)
        self.allowance -= len(data)
        return data


class _StrictTarInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """Raise an error for a damaged or missing header.

        Left alone, tarfile takes one for the end of the archive, and the files after it would seem deleted.
        """
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from error
