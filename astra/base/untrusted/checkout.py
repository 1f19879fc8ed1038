"""Finding the git repository of a workspace, without believing what its files claim."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from astra.base.untrusted import paths


@dataclass(frozen=True)
class Checkout:
    top: Path
    """The root of the working tree: the workspace, or a folder above it."""
    git_dir: Path
    """The folder that holds HEAD and the index."""
    common_dir: Path
    """The folder that holds objects, refs and config. It differs from `git_dir` in a linked worktree."""

    @property
    def is_partial(self) -> bool:
        """Whether it is a partial clone, which fetches some objects only when it needs them."""
        return any(self.common_dir.glob("objects/pack/*.promisor"))


def find_checkout(workspace: Path) -> Checkout | None:
    """Find the checkout that holds `workspace`, which must be a resolved path.

    Returns None if there is none, or if its `.git` is incomplete or may lead to another repository.
    """
    top = next((folder for folder in (workspace, *workspace.parents) if _has_git_entry(folder)), None)
    if top is None or (top / ".git").is_symlink():
        return None
    found = Checkout(top, top / ".git", top / ".git") if (top / ".git").is_dir() else _follow_gitfile(top)
    if found is None or None in (paths.read(found.git_dir, "HEAD"), paths.read(found.common_dir, "HEAD")):
        return None
    if found.git_dir.is_relative_to(top) and not found.common_dir.is_relative_to(top):
        return None
    objects = found.common_dir / "objects"
    return found if objects.is_dir() and not objects.is_symlink() else None


def read_git_config(folder: Path) -> dict[str, str]:
    """Read a git directory's `config` as plain data.

    Section and key names are in lower case, and includes are not followed.
    """
    return dict(git_config_entries(paths.read(folder, "config") or b""))


@lru_cache(maxsize=64)
def git_config_entries(text: bytes) -> tuple[tuple[str, str], ...]:
    """Return the keys and values in the text of a config file."""
    command = ["git", "config", "--file", "-", "--no-includes", "-z", "--list"]
    try:
        listed = subprocess.run(command, input=text, capture_output=True, cwd="/")
    except FileNotFoundError:
        return ()
    entries = (entry.partition("\n") for entry in os.fsdecode(listed.stdout).split("\0") if entry)
    return tuple((key, value) for key, _, value in entries)


def _has_git_entry(folder: Path) -> bool:
    """Return whether the folder has a `.git`.

    An empty one does not count, here or for git: it is the mount point of a running sandbox.
    """
    with suppress(OSError):
        return bool(os.listdir(folder / ".git"))
    return os.path.lexists(folder / ".git")


def _follow_gitfile(top: Path) -> Checkout | None:
    """Follow a `.git` file to its git directory.

    The file can name any folder, so it is believed only if that folder names this checkout in return.
    """
    git_dir = _read_path_from(top, ".git", prefix="gitdir: ")
    if git_dir is None:
        return None
    if git_dir.parent.name == "worktrees" and _read_path_from(git_dir, "gitdir") == top / ".git":
        return Checkout(top, git_dir, git_dir.parent.parent)
    worktree = read_git_config(git_dir).get("core.worktree")
    if worktree and Path(os.path.realpath(git_dir / worktree)) == top:
        return Checkout(top, git_dir, git_dir)
    return None


def _read_path_from(folder: Path, name: str, prefix: str = "") -> Path | None:
    """Resolve the path that a small file holds after `prefix`, or return None if it holds none."""
    text = os.fsdecode(paths.read(folder, name, limit=4096) or b"").rstrip("\r\n")
    if not text or not text.startswith(prefix) or "\0" in text:
        return None
    return Path(os.path.realpath(folder / text.removeprefix(prefix)))
