"""Turning recorded files into the blobs that the user's own `git add` would make of them, and merging such blobs."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from astra.base.files import remove_tree
from astra.base.untrusted.git import Git
from astra.storage.trees.merge import MERGE_BYTES, Clash, merge_text
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store
from astra.workbench.landing.repository import Blob, stage

_LINK = "120000"
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\n(.+\n)*size \d+\n")
_POINTER_BYTES = 1024


class Blobs:
    """Has git convert line endings and encodings, in a temporary working tree. LFS pointers are written here.

    `git` must have a working tree and an index of its own. `head` has the files of the user's HEAD, and `attributes`
    the text of each `.gitattributes`. All paths are from the top of the repository.
    """

    def __init__(self, git: Git, store: Store, head: Mapping[str, Blob], attributes: Mapping[str, bytes]) -> None:
        self.lfs_paths: set[str] = set()
        self.lfs_objects: dict[tuple[str, Blob | None], tuple[str, Entry]] = {}
        """For a path and its pointer, the SHA-256 and the recorded file that the pointer stands for."""
        self._git, self._store, self._head, self._attributes = git, store, head, attributes
        self._made: dict[tuple[str, Entry], Blob] = {}
        self._empty = git("hash-object", "--stdin").decode().strip()
        self._read = cache(lambda id: git("cat-file", "blob", id))

    def of(self, path: str, entry: Entry | None) -> Blob | None:
        if not entry or entry.is_folder:
            return None
        self.prepare([(path, entry)])
        return self._made[path, entry]

    def prepare(self, files: Iterable[tuple[str, Entry | None]]) -> None:
        """Convert many files ahead of `of`, with few runs of git."""
        due = [(path, entry) for path, entry in dict.fromkeys(files) if entry and not entry.is_folder]
        while due := [file for file in due if file not in self._made]:
            # An old version of a `.gitattributes` must not decide how other files are converted.
            self._convert([file for file in due if not file[0].endswith(".gitattributes")] or due[:1])

    def with_attributes(self) -> Git:
        """Return a git whose working tree has only the attribute files, and whose index is empty."""
        git = self._emptied()
        self._write_attributes(git.work_tree)
        return git

    def merge(self, base: Blob | None, ours: Blob | None, theirs: Blob | None) -> Blob | None:
        """Apply the change from `base` to `theirs` to `ours`, or raise Clash."""
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        if not (base and ours and theirs) or not all(blob.mode.startswith("100") for blob in (base, ours, theirs)):
            raise Clash
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if len({base.id, ours.id, theirs.id}) < 3:
            return Blob(mode, theirs.id if ours.id == base.id else ours.id)
        texts = [self._read(blob.id) for blob in (base, ours, theirs)]
        if max(map(len, texts)) > MERGE_BYTES:
            raise Clash
        return Blob(mode, self._hash(merge_text(*texts)))

    def distance(self, one: Blob | None, other: Blob | None) -> int:
        """Count the lines that only one of the two versions has."""
        if one == other:
            return 0
        first, second = (Counter(self._read(blob.id).splitlines() if blob else ()) for blob in (one, other))
        return (first - second).total() + (second - first).total()

    def _convert(self, files: list[tuple[str, Entry]]) -> None:
        """Convert as many of these files as fit in one working tree, which is at least the first."""
        git, written, large = self._emptied(), dict[str, Entry](), dict[str, str]()
        for path, entry in files:
            if entry.is_link:
                self._made[path, entry] = Blob(_LINK, self._hash(self._store.read(entry.id)))
                continue
            pointer, digest = self._pointer(entry) if path in self.lfs_paths else (b"", "")
            try:
                _write(git.work_tree / path, [pointer] if pointer else self._store.chunks(entry.id), entry.mode)
            except (FileExistsError, NotADirectoryError):
                continue
            written[path] = entry
            if digest:
                large[path] = digest
        self._write_attributes(git.work_tree)
        # HEAD's entries tell git which files keep their CRLF, and what mode to use where modes are not trusted.
        stage(git, {path: self._head[path] for path in written if path in self._head}, self._empty)
        names = os.fsencode("".join(f"{path}\0" for path in written))
        git("-c", "core.safecrlf=false", "update-index", "--add", "-z", "--stdin", stdin=names, timeout=600)
        rows = (row.partition("\t") for row in os.fsdecode(git("ls-files", "--stage", "-z")).split("\0")[:-1])
        staged = {path: Blob(*fields.split()[:2]) for fields, _, path in rows}
        for path, entry in written.items():
            blob, committed = staged[path], self._head.get(path)
            # A file that was committed as it is, before its attributes said otherwise, has no change.
            if committed and committed.id != blob.id and committed.id == self._id_without_conversion(entry):
                blob = blob._replace(id=committed.id)
            elif path in large:
                self.lfs_objects[path, blob] = large[path], entry
            self._made[path, entry] = blob

    def _pointer(self, entry: Entry) -> tuple[bytes, str]:
        """Return a file's LFS pointer and digest. Both are empty for a file that is empty or is a pointer already."""
        if not entry.size or (entry.size < _POINTER_BYTES and _POINTER.fullmatch(self._store.read(entry.id))):
            return b"", ""
        digest = self._digest("sha256", b"", entry)
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {entry.size}\n".encode(), digest

    def _id_without_conversion(self, entry: Entry) -> str:
        return self._digest("sha1" if len(self._empty) == 40 else "sha256", b"blob %d\0" % entry.size, entry)

    def _digest(self, algorithm: str, header: bytes, entry: Entry) -> str:
        digest = hashlib.new(algorithm, header)
        for chunk in self._store.chunks(entry.id):
            digest.update(chunk)
        return digest.hexdigest()

    def _hash(self, data: bytes) -> str:
        return self._git("hash-object", "-w", "--stdin", stdin=data).decode().strip()

    def _emptied(self) -> Git:
        git = replace(self._git, work_tree=self._git.work_tree / "files")
        (git.git_dir / "index").unlink(missing_ok=True)
        remove_tree(git.work_tree)
        git.work_tree.mkdir()
        return git

    def _write_attributes(self, folder: Path) -> None:
        for path, text in self._attributes.items():
            with suppress(FileExistsError, NotADirectoryError):
                _write(folder / path, [text], 0)


def _write(path: Path, pieces: Iterable[bytes], mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.writelines(pieces)
    path.chmod(0o700 if mode & 0o100 else 0o600)
