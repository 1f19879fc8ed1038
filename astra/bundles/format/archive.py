"""Reads and writes a bundle's zip file. Members are read as streams, and never unpacked under their own names."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from astra.base.text import size
from astra.bundles.format import manifest
from astra.bundles.format.manifest import BadBundleError
from astra.errors import UsageError
from astra.storage.trees.rules import TreeLimits
from astra.storage.trees.store import Store
from astra.storage.trees.tar import read_tar

MANIFEST, FILES = "manifest.json", "files.tar"
_MAX_BYTES = {MANIFEST: 64 << 20, FILES: 5 << 30}
_MAX_TOTAL = 32 << 30
_MAX_DIRECTORY = 4 << 20
_MAX_RATIO = 300
"""The highest compression ratio that is accepted. At the level that astra writes, even zeros shrink less."""
_PIECE = 1 << 18
_DAMAGE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError, OverflowError)


def write(file: IO[bytes], members: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in members:
            # A tar of small files comes in small pieces, and zipfile is slow to take each.
            with io.BufferedWriter(cast(io.RawIOBase, archive.open(name, "w", force_zip64=True)), _PIECE) as member:
                member.writelines(pieces)
        if fault := _size_problem(archive.infolist(), file.tell()):
            raise UsageError(f"No replay would take this bundle: {fault}. Record a smaller run.")


class Bundle:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.names = frozenset(archive.namelist())
        self.manifest = manifest.parse(self.read(MANIFEST, _MAX_BYTES[MANIFEST]))

    def size(self, name: str) -> int:
        if name not in self.names:
            raise BadBundleError(f"it has no {name}", "Make one with `astra export`.")
        return self._archive.getinfo(name).file_size

    def pieces(self, name: str) -> Iterator[bytes]:
        """Stream a member, and raise unless it has the size that it claims. The checksum is checked at its end."""
        left = self.size(name)
        with _reading(), self._archive.open(name) as member:
            while piece := member.read(_PIECE):
                left -= len(piece)
                yield piece
        if left:
            raise BadBundleError(f"its {name} is cut short")

    def read(self, name: str, limit: int) -> bytes:
        if self.size(name) > limit:
            raise BadBundleError(f"its {name} is larger than {size(limit)}")
        return b"".join(self.pieces(name))

    def unpack_files(self, store: Store, owner: str) -> str:
        """Unpack `files.tar` into the store, pin it under `owner`, and return the tree's id."""
        pieces = self.pieces(FILES)
        tree = read_tar(store, owner, pieces, TreeLimits())
        for _ in pieces:  # Read past the end of the tar, so that the member's checksum is checked.
            pass
        return tree


@contextmanager
def opened(path: Path) -> Iterator[Bundle]:
    """Open a bundle, after checking that its table of contents is within the limits."""
    try:
        if not path.is_file():
            raise UsageError(f"There is no file {path}. Give a bundle that `astra export` wrote.")
        file = _LimitedReads(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    with file:
        with _reading():
            archive = zipfile.ZipFile(file)
        with archive:
            members = archive.infolist()
            if len({member.filename for member in members}) < len(members):
                raise BadBundleError("a part is there twice")
            # Other compression methods can be made to fill the memory in one read.
            if any(
                m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or m.flag_bits & 1 for m in members
            ):
                raise BadBundleError("it is encrypted, or packed in a way that astra does not use")
            if fault := _size_problem(members, path.stat().st_size):
                raise BadBundleError(fault, "Ask for a smaller one.")
            yield Bundle(archive)


def _size_problem(members: list[zipfile.ZipInfo], packed: int) -> str:
    """Describe the size limit that these members exceed, or return "" if they exceed none."""
    for member in members:
        if member.file_size > (limit := _MAX_BYTES.get(member.filename, _MAX_TOTAL)):
            return f"its {member.filename[:100]} is larger than {size(limit)}"
    total = sum(member.file_size for member in members)
    if total > min(_MAX_TOTAL, _MAX_BYTES[MANIFEST] + packed * _MAX_RATIO):
        return f"its {size(packed)} would unpack to {size(total)}, which is too large"
    return ""


class _LimitedReads(io.FileIO):
    """A file that refuses large reads, since zipfile reads the table of contents whole, whatever size it claims."""

    def read(self, count: int | None = -1, /) -> bytes:
        if count and count > _MAX_DIRECTORY:
            raise BadBundleError("it has too many parts")
        return super().read(count)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGE_ERRORS as error:
        raise BadBundleError(f"it is damaged, cut short or not a bundle ({str(error)[:200]})") from error
