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
"""A file's size, its modification time in nanoseconds, and its role."""


def survey(
    workspace: Path, hidden: tuple[str, ...], only: Sequence[str] = (), also: tuple[str, ...] = ()
) -> dict[str, Stamp]:
    """Stamp the files that git tracks or does not ignore, or just those of them that are in `only`.

    `hidden` has the folders to leave out, each ending in a slash. Binary files are left out unless their names end
    as one of `also` does.
    """
    listed = _list_with_git(workspace, only)
    if listed is None:
        listed = dict.fromkeys(only or walk(workspace), False)
    folders: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for path, tracked in listed.items():
        if not path.startswith(hidden):
            folders[path.rpartition("/")[0], tracked].append(path)
    wanted = (names for (folder, tracked), names in folders.items() if not roles.is_skipped_folder(folder, tracked))
    return dict(islice((item for names in wanted for item in _stamp_siblings(workspace, names, also)), MAX_FILES))


def stamps(workspace: Path, listed: Iterable[str]) -> dict[str, Stamp]:
    """Stamp again some files that are known to belong in the inventory. Those that are gone are left out."""
    return dict(item for path in listed for item in _stamp_siblings(workspace, [path]))


def walk(workspace: Path, start: str = "", limit: int = 2 * MAX_FILES, depth: int = _MAX_DEPTH) -> Iterator[str]:
    """Yield the files and links at most `depth` folders below `start`, shallow ones first.

    It stops after looking at `limit` entries.
    """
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
    """Return the checkout's root, branch and HEAD, and the workspace's changed paths, or None if git cannot tell."""
    with suppress(GitError, OSError):
        if checkout := find_checkout(workspace):
            options = ("--porcelain=v2", "--branch", "--no-renames", "--ignore-submodules=all", "--untracked-files=all")
            lines = _git(checkout, workspace, "status", *options)
            headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
            fields_before_path = {"1": 8, "u": 10, "?": 1}
            named = (line.split(" ", fields_before_path[line[0]])[-1] for line in lines if line[0] != "#")
            inside = (path.removeprefix(_prefix_in_checkout(checkout, workspace)) for path in named)
            changed = [path for path in inside if not (path.startswith(hidden) or roles.is_skipped_folder(path, True))]
            return str(checkout.top), headers["branch.head"], headers["branch.oid"], changed
    return None


def _list_with_git(workspace: Path, only: Sequence[str]) -> dict[str, bool] | None:
    """Map each path that git lists to whether it is tracked. Returns None if git cannot list the workspace."""
    with suppress(GitError, OSError):
        if checkout := find_checkout(workspace):
            lines = _git(checkout, workspace, "ls-files", "-t", "--cached", "--others", "--exclude-standard", only=only)
            start = len("? ") + len(_prefix_in_checkout(checkout, workspace))
            # A checkout further up, such as one of dotfiles, may ignore the whole workspace.
            if lines or checkout.top == workspace or (only and _list_with_git(workspace, ())):
                return {line[start:]: line[0] != "?" for line in lines}
    return None


def _git(checkout: Checkout, workspace: Path, *words: str, only: Sequence[str] = ()) -> list[str]:
    scope = [_prefix_in_checkout(checkout, workspace) + path for path in only or [""]]
    with inspecting(checkout) as git:
        with open(git.git_dir / "info/exclude", "a") as excluded:
            excluded.writelines(f"\n{name}/" for name in roles.DEPENDENCY_FOLDERS)
        output = git(*words, "-z", "--", *(f":(literal){path}" for path in scope if path), timeout=_GIT_SECONDS)
    return os.fsdecode(output).split("\0")[:-1]


def _prefix_in_checkout(checkout: Checkout, workspace: Path) -> str:
    return "".join(f"{part}/" for part in workspace.relative_to(checkout.top).parts)


def _stamp_siblings(workspace: Path, siblings: list[str], also: tuple[str, ...] = ()) -> Iterator[tuple[str, Stamp]]:
    """Stamp the regular files among `siblings`, which must all be in the same folder."""
    with suppress(OSError), paths.open_folder(workspace, siblings[0].rpartition("/")[0]) as folder:
        for path in siblings:
            name = path.rpartition("/")[2]
            try:
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and (name.lower().endswith(also) or not roles.is_skipped_name(name)):
                yield path, (status.st_size, status.st_mtime_ns, roles.role(path))
