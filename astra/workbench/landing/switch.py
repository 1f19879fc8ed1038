"""The only part of a landing that writes to the user's repository.

It goes in an order that leaves a sound repository after a kill at any point: objects, the branch, the index, and HEAD.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from astra.base.files import write_atomically
from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git, GitError
from astra.base.untrusted.user_config import UserConfig, inspecting_as_user
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store
from astra.workbench.git import lfs
from astra.workbench.git.writing import writing_to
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
    shared = ["objects/pack", "reftable", f"logs/{ref}", *([] if (common / "reftable").is_dir() else [ref])]
    with (
        writing_to(common, shared),
        writing_to(own, ["index", "HEAD", "logs/HEAD", "reftable"]),
        _locked(own / "index.lock", session),
        _locked(own / "HEAD.lock", session),
        inspecting_as_user(config) as git,
    ):
        if read_position(git, checkout) != switch.start:
            raise GitError("HEAD or the index has changed since the plan was made. Land again.")
        index = _new_index(git, switch)
        if int.from_bytes(switch.pack[8:12]):  # This is the pack's count of objects.
            git("index-pack", "--stdin", stdin=switch.pack, timeout=600)
        for oid, entry in switch.lfs_objects.items():
            lfs.import_object(config, lfs.Pointer(oid, entry.size), partial(_read_out, store, entry))
        _link_reflogs(git, checkout)
        git("update-ref", "--no-deref", "-m", f"astra land {session}", ref, switch.tip, switch.old_tip)
        _replace(own / "index", index)
        if switch.branch != switch.start.branch:
            # `git switch -` finds the way back by these very words.
            moving = f"checkout: moving from {switch.start.branch or switch.start.commit} to {switch.branch}"
            git("symbolic-ref", "-m", moving, "HEAD", ref)
            _replace(own / "HEAD", (git.git_dir / "HEAD").read_bytes())


def _read_out(store: Store, entry: Entry, _: lfs.Pointer, sink: Callable[[bytes], None]) -> None:
    for chunk in store.chunks(entry.id):
        sink(chunk)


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
