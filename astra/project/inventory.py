"""Listing a workspace's files: by asking git, or failing that by a bounded walk."""

import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout, find_checkout
from astra.base.untrusted.git import GitError, inspecting
from astra.project import roles

MAX_FILES = 200_000
_MAX_DEPTH = 40
_GIT_SECONDS = 10

Stamp = tuple[int, int, str]
"""Size, time of last change in nanoseconds, and role."""


def survey(workspace: Path, hidden: tuple[str, ...], only: Sequence[str] = ()) -> dict[str, Stamp]:
    """The tracked and unignored files, or those among `only`. Each of `hidden` is a folder, ending in a slash."""
    listed = _ask_git(workspace, only)
    if listed is None:
        listed = dict.fromkeys(only or walk(workspace), False)
    folders: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for path, tracked in listed.items():
        if not path.startswith(hidden):
            folders[path.rpartition("/")[0], tracked].append(path)
    wanted = (names for (folder, tracked), names in folders.items() if not roles.is_skipped_folder(folder, tracked))
    return dict(islice((item for names in wanted for item in _stamp_siblings(workspace, names)), MAX_FILES))


def stamps(workspace: Path, listed: Iterable[str]) -> dict[str, Stamp]:
    """Fresh stamps for files that are already known to belong in the inventory. Those that are gone are left out."""
    return dict(item for path in listed for item in _stamp_siblings(workspace, [path]))


def walk(workspace: Path, start: str = "", limit: int = 2 * MAX_FILES, depth: int = _MAX_DEPTH) -> Iterator[str]:
    """Files and links at most `depth` folders below `start`, shallow ones first. It looks at `limit` entries."""
    waiting = deque([(start, 0)])
    while waiting and limit > 0:
        folder, level = waiting.popleft()
        found: list[tuple[str, bool]] = []
        with suppress(OSError), paths.open_folder(workspace, folder) as descriptor, os.scandir(descriptor) as entries:
            found = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in islice(entries, limit))
        limit -= len(found)
        for name, is_folder in found:
            path = f"{folder}/{name}" if folder else name
            if not is_folder:
                yield path
            elif level < depth and not roles.is_skipped_folder(path):
                waiting.append((path, level + 1))


def git_state(workspace: Path, hidden: tuple[str, ...]) -> tuple[str, str, str, list[str]] | None:
    """The checkout's root, branch and HEAD, and the workspace's changed paths. None if git cannot tell."""
    with suppress(GitError, OSError):
        if checkout := find_checkout(workspace):
            options = ("--porcelain=v2", "--branch", "--no-renames", "--ignore-submodules=all", "--untracked-files=all")
            lines = _git(checkout, workspace, "status", *options)
            headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
            fields_before_path = {"1": 8, "u": 10, "?": 1}
            named = (line.split(" ", fields_before_path[line[0]])[-1] for line in lines if line[0] != "#")
            inside = (path.removeprefix(_prefix(checkout, workspace)) for path in named)
            changed = [path for path in inside if not (path.startswith(hidden) or roles.is_skipped_folder(path, True))]
            return str(checkout.top), headers["branch.head"], headers["branch.oid"], changed
    return None


def _ask_git(workspace: Path, only: Sequence[str]) -> dict[str, bool] | None:
    """Each path, and whether it is tracked."""
    with suppress(GitError, OSError):
        if checkout := find_checkout(workspace):
            lines = _git(checkout, workspace, "ls-files", "-t", "--cached", "--others", "--exclude-standard", only=only)
            start = len("? ") + len(_prefix(checkout, workspace))
            # A checkout further up, such as one of dotfiles, may ignore the whole workspace.
            if lines or checkout.top == workspace or (only and _ask_git(workspace, ())):
                return {line[start:]: line[0] != "?" for line in lines}
    return None


def _git(checkout: Checkout, workspace: Path, *words: str, only: Sequence[str] = ()) -> list[str]:
    scope = [_prefix(checkout, workspace) + path for path in only or [""]]
    with inspecting(checkout) as git:
        with open(git.git_dir / "info/exclude", "a") as excluded:
            excluded.writelines(f"\n{name}/" for name in roles.DEPENDENCY_FOLDERS)
        output = git(*words, "-z", "--", *(f":(literal){path}" for path in scope if path), timeout=_GIT_SECONDS)
    return os.fsdecode(output).split("\0")[:-1]


def _prefix(checkout: Checkout, workspace: Path) -> str:
    return "".join(f"{part}/" for part in workspace.relative_to(checkout.top).parts)


def _stamp_siblings(workspace: Path, siblings: list[str]) -> Iterator[tuple[str, Stamp]]:
    with suppress(OSError), paths.open_folder(workspace, siblings[0].rpartition("/")[0]) as folder:
        for path in siblings:
            name = path.rpartition("/")[2]
            try:
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and not roles.is_skipped_name(name):
                yield path, (status.st_size, status.st_mtime_ns, roles.role(path))
