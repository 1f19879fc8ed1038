"""What in a workspace needs hiding, protecting or replacing before a sandbox may see it."""

import os
from bisect import bisect_left
from collections.abc import Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from astra.guard import names
from astra.guard.hooks import configured_paths
from astra.guard.walk import Folder, Key, key_of, walk
from astra.trees.rules import lineage
from astra.workspace.checkout import Checkout, find_checkout
from astra.workspace.git import GitError, inspecting

_MAX_NEW_DEPENDENCY_FOLDERS = 32
"""Some repositories have thousands of manifests as test fixtures. Those nearest the root are the real ones."""


class Tracked:
    """Which paths the index of the nearest checkout lists. Each index is read when first needed."""

    def __init__(self, workspace: Path, checkouts: dict[str, Checkout | None]) -> None:
        self._workspace = workspace
        self._checkouts = checkouts
        self._indexes: dict[str, list[str]] = {}

    def __call__(self, path: str) -> bool:
        """Whether `path` is a tracked file, or a folder that holds one."""
        folder = next((parent for parent in lineage(path)[-2::-1] if parent in self._checkouts), "")
        if not (checkout := self._checkouts.get(folder)):
            return False
        if folder not in self._indexes:
            self._indexes[folder] = []
            with suppress(GitError), inspecting(checkout) as git:
                self._indexes[folder] = sorted(os.fsdecode(git("ls-files", "-z")).split("\0"))
        index, name = self._indexes[folder], (self._workspace / path).relative_to(checkout.top).as_posix()
        exact, beneath = bisect_left(index, name), bisect_left(index, name + "/")
        return name in index[exact : exact + 1] or "".join(index[beneath : beneath + 1]).startswith(name + "/")


class Survey:
    """Paths are relative. `agents` are files that the agent wrote, which are no secret from it.

    `once_hidden` stay hidden wherever they have been moved, and whatever an index says of them now.
    """

    def __init__(
        self, workspace: Path, skip: Set[str], expose: Set[str], agents: Set[str], once_hidden: Set[Key]
    ) -> None:
        self.workspace = workspace
        self.checkouts: dict[str, Checkout | None] = {}
        """By folder. None where there is a `.git` that is not to be believed."""
        self.tracked = Tracked(workspace, self.checkouts)
        self.hidden: dict[str, Key] = {}
        self.auto_run: dict[str, Key] = {}
        self.git_entries: dict[str, Key] = {}
        self.closed: list[str] = []
        self.dependency_folders: list[str] = []
        self._expose = expose
        self._agents = agents
        self._once_hidden = once_hidden
        self._hidden_inodes = {inode for inode, _ in once_hidden}
        self._missing: list[str] = []
        if checkout := find_checkout(workspace):
            self.checkouts[""] = checkout
        for folder in walk(workspace, skip):
            self._visit(folder)
        self.dependency_folders += sorted(self._missing, key=lambda path: (path.count("/"), path))[
            :_MAX_NEW_DEPENDENCY_FOLDERS
        ]
        self._follow_links()

    @cached_property
    def configured(self) -> set[str]:
        return {path for found in self.checkouts.values() if found for path in configured_paths(found, self.workspace)}

    @property
    def covered(self) -> set[str]:
        git_entries = (f"{folder}/.git".lstrip("/") for folder in self.checkouts)
        return {*self.hidden, *self.dependency_folders, *self.closed, *git_entries}

    def is_secret(self, path: str) -> bool:
        return self._expose.isdisjoint(lineage(path)) and not self.tracked(path)

    def _visit(self, folder: Folder) -> None:
        if folder.closed:
            return self.closed.append(folder.path)
        prefix, entries = folder.prefix, folder.entries
        if names.is_git_directory(entries.keys()):
            if prefix:
                self.auto_run[folder.path] = key_of(self.workspace, folder.path)
                return entries.clear()
            self.auto_run |= {name: folder.key(name) for name in entries.keys() & names.OBEYED_BY_GIT}
        in_env_folder = names.is_env_path(prefix)
        for name, entry in list(entries.items()):
            if entry.is_dir(follow_symlinks=False):
                self._visit_subfolder(folder, name)
            elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                self.hidden[prefix + name] = folder.key(name)  # A socket or pipe leads to a process on the host.
            elif in_env_folder or names.is_env(name) or folder.inode in self._hidden_inodes:
                self._consider_hiding(folder, name, by_name=in_env_folder or names.is_env(name))
            if names.is_auto_run(name):
                self.auto_run[prefix + name] = folder.key(name)
            elif names.is_git(name):
                self._visit_git(folder, name)
        return self._find_dependency_folders(folder)

    def _visit_subfolder(self, folder: Folder, name: str) -> None:
        path = folder.prefix + name
        if names.is_env(name) and os.path.lexists(self.workspace / path / "pyvenv.cfg") and not self.tracked(path):
            self.dependency_folders.append(path)
            del folder.entries[name]

    def _consider_hiding(self, folder: Folder, name: str, *, by_name: bool) -> None:
        path = folder.prefix + name
        was_hidden = folder.key(name) in self._once_hidden and self._expose.isdisjoint(lineage(path))
        if was_hidden or (by_name and path not in self._agents and self.is_secret(path)):
            self.hidden[path] = folder.key(name)

    def _visit_git(self, folder: Folder, name: str) -> None:
        self.git_entries[folder.prefix + name] = folder.key(name)
        if not folder.entries.pop(name).is_symlink() and folder.path not in self.checkouts:
            found = find_checkout(self.workspace / folder.path)
            self.checkouts[folder.path] = found if found and found.top == self.workspace / folder.path else None

    def _find_dependency_folders(self, folder: Folder) -> None:
        present = folder.entries.keys()
        if folder.prefix and all(present.isdisjoint(manifests) for manifests in names.DEPENDENCY_FOLDERS.values()):
            return
        is_foreign = any(names.is_auto_run(part) or part == "site-packages" for part in folder.path.split("/"))
        for name, manifests in names.DEPENDENCY_FOLDERS.items():
            path, entry = folder.prefix + name, folder.entries.get(name)
            if entry and entry.is_dir(follow_symlinks=False) and not self.tracked(path):
                self.dependency_folders.append(path)
                del folder.entries[name]
            elif not (entry or is_foreign) and (not folder.prefix or not present.isdisjoint(manifests)):
                self._missing.append(path)

    def _follow_links(self) -> None:
        """A link cannot be mounted over. What it leads to can, if that is in the workspace."""
        for path in [path for path in self.hidden if (self.workspace / path).is_symlink()]:
            del self.hidden[path]
            if (target := self._target(path)) and (self.workspace / target).is_file() and self.is_secret(target):
                self.hidden[target] = key_of(self.workspace, target)
        for path in [*self.auto_run, *self.configured]:
            for form in filter(None, (path, self._target(path))):
                if os.path.lexists(self.workspace / form) and not self._is_behind_link(form):
                    self.auto_run[form] = key_of(self.workspace, form)

    def _target(self, path: str) -> str | None:
        target = Path(os.path.realpath(self.workspace / path))
        if target == self.workspace or not target.is_relative_to(self.workspace):
            return None
        relative = target.relative_to(self.workspace).as_posix()
        return None if any(map(names.is_git, relative.split("/"))) else relative

    def _is_behind_link(self, path: str) -> bool:
        parent = (self.workspace / path).parent
        return os.path.realpath(parent) != str(parent)
