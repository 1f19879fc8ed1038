"""Git LFS without git-lfs: its pointers, and moving its objects between the user's store and the sandbox."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from astra.base.files import locked, write_atomically
from astra.base.untrusted import paths
from astra.base.untrusted.git import Git, GitError
from astra.base.untrusted.user_config import UserConfig
from astra.storage.trees import live
from astra.workbench.git import packs

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d{1,15})\n")
_POINTER_SIZES = range(126, 141)
_MAX_HISTORY = 1 << 30
"""The sandbox gets every object of the index, and this many bytes of other versions."""
_MAX_OBJECT = 2 << 30


class Pointer(NamedTuple):
    oid: str
    size: int

    @property
    def path(self) -> str:
        """Where a store keeps the object."""
        return f"objects/{self.oid[:2]}/{self.oid[2:4]}/{self.oid}"


Fetch = Callable[[Pointer, Callable[[bytes], None]], None]
"""Passes the content of an object to a function, piece by piece."""


def is_plain_lfs(config: UserConfig, filter_name: str) -> bool:
    """With an extension, LFS runs further programs on a file, which may encrypt it."""
    return filter_name == "lfs" and not any(key.startswith("lfs.extension.") for key in config.values)


def store_of(config: UserConfig, values: Mapping[str, str]) -> tuple[Path, str]:
    """Return a folder, and the path in it of the LFS store that `values` name. That path must have no link in it."""
    common = config.checkout.common_dir
    store = Path(os.path.normpath(common / (values.get("lfs.storage") or "lfs")))
    return (common, store.relative_to(common).as_posix()) if store.is_relative_to(common) else (store, "")


def pointers_among(git: Git, ids: Iterable[str]) -> dict[str, Pointer]:
    """Return what each of these objects points to, if it is a pointer."""
    rows = map(str.split, git("cat-file", "--batch-check", stdin=packs.lines(ids), timeout=600).decode().splitlines())
    small = [row[0] for row in rows if row[1] == "blob" and int(row[2]) in _POINTER_SIZES]
    matches = {id: _POINTER.fullmatch(data) for id, data in packs.contents(git, small).items()}
    return {id: Pointer(match[1].decode(), int(match[2])) for id, match in matches.items() if match}


def export_objects(
    git: Git, config: UserConfig, export: Path, cache: Path, tracked: Mapping[str, str]
) -> dict[str, Path]:
    """Give the export the LFS objects that its history points to, as far as the user has them.

    `tracked` has the blob of each LFS file in the index, by path. Returns the exported object of each such path.
    Each object is copied once into `cache`, which all sessions of the workspace share.
    """
    git, pointers = replace(git, objects=export / "objects"), dict[str, Pointer]()
    root, store = store_of(config, config.personal)
    with locked(cache / "lock"):
        used = {"lock"}
        for pack in packs.packs_in(export / "objects/pack"):
            pointers |= _pointers_in(git, pack, cache / pack.name)
            used.add(pack.name)
        current = {pointers[blob]: path for path, blob in tracked.items() if blob in pointers}
        room = _MAX_HISTORY
        for pointer in sorted(set(pointers.values()), key=lambda pointer: (pointer.size, pointer.oid)):
            sources = [(root, f"{store}/{pointer.path}")]
            if pointer in current:
                sources.append((config.checkout.top, current[pointer]))
            elif pointer.size > room:
                continue
            if (cached := cache / pointer.oid).exists() or any(_copy(*source, pointer, cached) for source in sources):
                (target := export / "lfs" / pointer.path).parent.mkdir(parents=True, exist_ok=True)
                packs.share(cached, target)
                used.add(pointer.oid)
                room -= 0 if pointer in current else pointer.size
        for name in set(os.listdir(cache)) - used:
            (cache / name).unlink()
    found = {path: export / "lfs" / pointers[blob].path for path, blob in tracked.items() if blob in pointers}
    return {path: file for path, file in found.items() if file.exists()}


def import_object(config: UserConfig, pointer: Pointer, fetch: Fetch) -> None:
    """Put an object of the sandbox's into the user's store. Raises GitError unless it has the pointer's hash."""
    root, store = store_of(config, config.values)
    if not store and not (root / "objects").is_dir():
        raise GitError(f"lfs.storage names {root}, which is no LFS store. Make its `objects` folder.")
    if paths.read(root, f"{store}/{pointer.path}", 0) is not None:
        return
    if pointer.size > _MAX_OBJECT:
        raise GitError(f"The LFS object {pointer.oid[:12]} is over 2 GB.")
    try:
        _write_object(root, f"{store}/{pointer.path}".rpartition("/")[0], pointer, fetch)
    except OSError as error:
        raise GitError(f"Your LFS store cannot be written: {error}") from error


def _write_object(root: Path, parent: str, pointer: Pointer, fetch: Fetch) -> None:
    with ExitStack() as stack:
        folder = _make_folders(stack, root, parent)
        draft, digest = f"astra-{secrets.token_hex(8)}", hashlib.sha256()
        file = stack.enter_context(
            open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "wb")
        )

        def write(data: bytes) -> None:
            digest.update(data)
            file.write(data[: pointer.size - file.tell()])

        try:
            fetch(pointer, write)
            file.flush()
            if Pointer(digest.hexdigest(), file.tell()) != pointer:
                raise GitError(f"The sandbox's LFS object {pointer.oid[:12]} does not match its pointer.")
            _give_to_owner(folder, draft)
            os.rename(draft, pointer.oid, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise


def _pointers_in(git: Git, pack: Path, memo: Path) -> dict[str, Pointer]:
    """Return the pointers in a pack. A pack never changes, so the answer is kept in the file `memo`."""
    if not memo.exists():
        found = pointers_among(git, packs.ids_of(pack, len(git("hash-object", "--stdin").strip())))
        write_atomically(memo, packs.lines(f"{blob} {oid} {size}" for blob, (oid, size) in found.items()))
    return {blob: Pointer(oid, int(size)) for blob, oid, size in map(str.split, memo.read_text().splitlines())}


def _copy(root: Path, path: str, pointer: Pointer, target: Path) -> bool:
    """Copy a file to `target` if it is the object that `pointer` names, and return whether it is."""
    parent, _, name = path.rpartition("/")
    with ExitStack() as stack:
        try:
            source: BinaryIO = stack.enter_context(
                paths.open_file(stack.enter_context(paths.open_folder(root, parent)), name)
            )
        except OSError:
            return False
        if os.fstat(source.fileno()).st_size != pointer.size:
            return False
        draft = stack.enter_context(target.with_name("draft").open("w+b"))
        shutil.copyfileobj(source, draft)
        draft.seek(0)
        if is_right := hashlib.file_digest(draft, "sha256").hexdigest() == pointer.oid:
            os.replace(draft.name, target)
        return is_right


def _make_folders(stack: ExitStack, root: Path, path: str) -> int:
    """Open the folder `path` in `root`, making what is missing and following no link."""
    folder = stack.enter_context(paths.open_folder(root))
    for name in filter(None, path.split("/")):
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
            _give_to_owner(folder, name)
        folder = os.open(name, paths.FOLDER, dir_fd=folder)
        stack.callback(os.close, folder)
    return folder


def _give_to_owner(folder: int, name: str) -> None:
    if owner := live.owner_of(os.fstat(folder)):
        os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)
