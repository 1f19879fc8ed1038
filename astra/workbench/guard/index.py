"""Which paths of a workspace the user's git repositories track."""

import os
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import Self

from astra.base.untrusted.checkout import Checkout, find_checkout
from astra.base.untrusted.git import GitError, inspecting
from astra.storage.trees.listings import parent_of
from astra.storage.trees.rules import parents_and_self
from astra.storage.trees.stamps import stamp

_Names = dict[str, set[str]]
"""The names of the tracked files, by the prefix of their folder. Every folder above a tracked file has a key."""


class Index:
    """Says whether a path is tracked, going by the nearest repository above it. Each index is read on first use."""

    def __init__(self, workspace: Path) -> None:
        self.checkouts: dict[str, Checkout | None] = {}
        """The repositories by prefix. A value is None where there is a `.git` that cannot be trusted."""
        self._workspace = workspace
        self._read: dict[str, tuple[bytes, _Names]] = {}

    @classmethod
    def for_paths(cls, workspace: Path, paths: Iterable[str]) -> Self:
        """Return an index that can answer for these paths, without listing the workspace."""
        index = cls(workspace)
        for folder in folders_above(paths) if workspace.is_dir() else ():
            index.note(f"{folder}/".lstrip("/"), has_git=(workspace / folder / ".git").exists())
        return index

    def note(self, prefix: str, *, has_git: bool) -> None:
        """Record whether a folder is the top of a repository. Call this for each folder that is listed.

        The workspace itself may lie in a repository further up.
        """
        if has_git or not prefix:
            folder = self._workspace / prefix
            found = self.checkouts.get(prefix) if has_git else None
            found = found or find_checkout(folder)
            if has_git or found:
                self.checkouts[prefix] = found if found and (found.top == folder or not prefix) else None
                return
        self.checkouts.pop(prefix, None)

    def refresh(self, folders: Set[str]) -> set[str]:
        """Forget the repositories that are no longer among `folders`, and return the prefixes whose tracked files
        changed.
        """
        self.checkouts = {prefix: found for prefix, found in self.checkouts.items() if prefix in folders}
        changed: set[str] = set()
        for top in self._read.keys() | self.checkouts.keys():
            seen, old = self._read.get(top, (b"", {}))
            if seen != self._stamp(top):
                self._read.pop(top, None)
                new = self._names(top)
                changed |= {prefix for prefix in old.keys() | new.keys() if old.get(prefix) != new.get(prefix)}
        return changed

    def files_in(self, prefix: str) -> Set[str]:
        return self._names(self._top(prefix)).get(prefix, frozenset())

    def has_folder(self, prefix: str) -> bool:
        """Whether a tracked file lies anywhere under `prefix`."""
        return prefix in self._names(self._top(prefix))

    def has_file(self, path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        return name in self.files_in(folder + slash)

    def _top(self, prefix: str) -> str:
        while prefix and prefix not in self.checkouts:
            prefix = parent_of(prefix)
        return prefix

    def _names(self, top: str) -> _Names:
        if top not in self._read:
            seen, checkout = self._stamp(top), self.checkouts.get(top)
            self._read[top] = seen, _list(checkout, self._workspace / top, top) if checkout and seen else {}
        return self._read[top][1]

    def _stamp(self, top: str) -> bytes:
        with suppress(OSError):
            if checkout := self.checkouts.get(top):
                return stamp(os.lstat(checkout.git_dir / "index"))
        return b""


def folders_above(paths: Iterable[str]) -> list[str]:
    """Return each folder that holds one of the paths at any depth, in order. The top is the empty path."""
    return sorted({"", *(part for path in paths for part in parents_and_self(path)[:-1])})


def _list(checkout: Checkout, folder: Path, top: str) -> _Names:
    inside = "".join(f"{name}/" for name in folder.relative_to(checkout.top).parts)
    listed: _Names = {}
    with suppress(GitError), inspecting(checkout) as git:
        for path in os.fsdecode(git("ls-files", "-z")).split("\0")[:-1]:
            prefix, slash, name = path.rpartition("/")
            listed.setdefault(prefix + slash, set()).add(name)
    names = {top + prefix[len(inside) :]: files for prefix, files in listed.items() if prefix.startswith(inside)}
    for prefix in list(names):
        while prefix != top and (prefix := parent_of(prefix)) not in names:
            names[prefix] = set()
    return names
