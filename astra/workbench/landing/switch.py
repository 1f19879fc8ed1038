"""The only part of a landing that writes to the user's repository.

It goes in an order that leaves a sound repository after a kill at any point: objects, the branch, the index, and HEAD.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from astra.base.files import write_atomically
from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git, GitError
from astra.base.untrusted.user_config import UserConfig, inspecting_as_user
from astra.storage.trees import live
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import parents_and_self
from astra.storage.trees.store import Store
from astra.workbench.landing.repository import Edits, Position, read_position, stage


@dataclass(frozen=True)
class Switch:
    """A move from `start` to `branch`, which is at `old_tip` or does not exist yet, and will be at `tip`."""

    start: Position
    branch: str
    old_tip: str
    tip: str
    pack: bytes
    lfs_objects: Mapping[str, Entry]
    """The files that the new LFS pointers stand for, by their SHA-256."""
    index: Edits


def carry_out(switch: Switch, config: UserConfig, store: Store, session: str) -> None:
    checkout, ref = config.checkout, f"refs/heads/{switch.branch}"
    common, own = checkout.common_dir, checkout.git_dir
    large = {f"lfs/objects/{name[:2]}/{name[2:4]}/{name}": entry for name, entry in switch.lfs_objects.items()}
    shared = ["objects/pack", "reftable", f"logs/{ref}", *large, *([] if (common / "reftable").is_dir() else [ref])]
    with (
        _handed_to_owner(common, shared),
        _handed_to_owner(own, ["index", "HEAD", "logs/HEAD", "reftable"]),
        _locked(own / "index.lock", session),
        _locked(own / "HEAD.lock", session),
        inspecting_as_user(config) as git,
    ):
        if read_position(git, checkout) != switch.start:
            raise GitError("HEAD or the index has changed since the plan was made. Land again.")
        index = _new_index(git, switch)
        if int.from_bytes(switch.pack[8:12]):  # This is the pack's count of objects.
            git("index-pack", "--stdin", stdin=switch.pack, timeout=600)
        for name, entry in large.items():
            if not (common / name).exists():
                write_atomically(common / name, store.chunks(entry.id), 0o644)
        _link_reflogs(git, checkout)
        git("update-ref", "--no-deref", "-m", f"astra land {session}", ref, switch.tip, switch.old_tip)
        _replace(own / "index", index)
        if switch.branch != switch.start.branch:
            # `git switch -` finds the way back by these very words.
            moving = f"checkout: moving from {switch.start.branch or switch.start.commit} to {switch.branch}"
            git("symbolic-ref", "-m", moving, "HEAD", ref)
            _replace(own / "HEAD", (git.git_dir / "HEAD").read_bytes())


def _new_index(git: Git, switch: Switch) -> bytes:
    """Return the user's index with the landing's edits. Entries keep their skip-worktree and assume-unchanged flags."""
    index = git.git_dir / "index"
    if index.is_symlink():
        data, status = index.read_bytes(), index.stat()
        index.unlink()
        index.write_bytes(data)
        os.utime(index, ns=(status.st_atime_ns, status.st_mtime_ns))  # git distrusts entries as new as the index.
    rows = [row for row in os.fsdecode(git("ls-files", "-vz")).split("\0") if switch.index.get(row[2:])]
    stage(git, switch.index, switch.tip)
    for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        if names := "".join(f"{row[2:]}\0" for row in rows if row[0] in tags):
            git("update-index", option, "-z", "--stdin", stdin=os.fsencode(names))
    return index.read_bytes() if index.exists() else b""


def _link_reflogs(git: Git, checkout: Checkout) -> None:
    """Let the throwaway git directory write to the user's reflogs, if they have any."""
    for folder, name in ((checkout.git_dir, "logs/HEAD"), (checkout.common_dir, "logs/refs")):
        if (folder / name).exists():
            (git.git_dir / "logs").mkdir(exist_ok=True)
            (git.git_dir / name).symlink_to(folder / name)


def _replace(path: Path, data: bytes) -> None:
    if data:
        write_atomically(path, data, path.with_name("HEAD").stat().st_mode & 0o666)


def remove_stale_locks(checkout: Checkout, session: str) -> None:
    """Remove the lock files that a killed landing left. The caller holds the session, so no other is running."""
    for name in ("index.lock", "HEAD.lock"):
        if paths.read(checkout.git_dir, name) == _lock_text(session):
            (checkout.git_dir / name).unlink()


def _lock_text(session: str) -> bytes:
    return f"astra land {session}\n".encode()


@contextmanager
def _locked(lock: Path, session: str) -> Iterator[None]:
    """Hold one of git's lock files, so that the user's git and editor keep off."""
    try:
        with lock.open("xb", buffering=0) as file:
            file.write(_lock_text(session))
    except FileExistsError:
        raise GitError(f"{lock} exists, so git seems to be running. Wait for it, or remove that file.") from None
    except OSError as error:
        raise GitError(f"Cannot write in {lock.parent}: {error.strerror}. Check its owner and the disk.") from error
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


@contextmanager
def _handed_to_owner(folder: Path, names: list[str]) -> Iterator[None]:
    """Refuse to write at these paths if a link is on the way. Afterwards, root gives them to the folder's owner."""
    places = [folder / part for name in names for part in parents_and_self(name)]
    if link := next(filter(os.path.islink, places), None):
        raise GitError(f"{link} is a link, and astra writes through none. Put what it leads to in its place.")
    try:
        yield
    finally:
        if owner := live.owner_of(folder.stat()):
            for path in (*places, *(inner for name in names for inner in (folder / name).glob("*"))):
                with suppress(FileNotFoundError, NotADirectoryError):
                    if (status := path.lstat()).st_uid == 0 and (status.st_nlink == 1 or path.is_dir()):
                        os.lchown(path, *owner)
