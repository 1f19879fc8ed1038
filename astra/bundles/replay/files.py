"""Unpacks a bundle's files for a replay."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from astra.base.untrusted.paths import open_folder
from astra.bundles.format import repository
from astra.bundles.format.archive import Bundle
from astra.bundles.format.manifest import RecordedStep, Repository
from astra.storage.trees import objects
from astra.storage.trees.copies import filtered, materialise
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import MAX_DEPTH, git_folder
from astra.storage.trees.store import Store
from astra.workbench.guard import ignore_rules

_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt", "Pipfile")


class BundleFiles:
    """The bundle's files, without any under a `.git`. Every git directory in a replay is written by astra."""

    def __init__(self, bundle: Bundle, store: Store, owner: str) -> None:
        self._manifest, self._store = bundle.manifest, store
        self._tree = bundle.unpack_files(store, owner)
        self._start = filtered(store, owner, self._folder("start"), lambda path, _: not git_folder(path))

    def lay_out(self, workspace: Path, user: str | None = None) -> None:
        """Create the workspace as it was at the start. If astra runs as root, the folder is given to `user`."""
        workspace.mkdir(parents=True)
        if user and not os.geteuid():
            os.chown(workspace, int(user.partition(":")[0]), int(user.rpartition(":")[2]))
        materialise(self._store, self._start, workspace)
        start = dict(self._store.walk(self._start))
        for described, parts in self._repositories():
            repository.rebuild(self._store, described, parts, start, workspace)

    def mount_points(self) -> list[str]:
        """List the dependency folders that version 0.1 mounted in every sandbox, which its recorded output shows."""
        beside = {"package.json": "node_modules"} | dict.fromkeys(_PYTHON_MANIFESTS, ".venv")
        found = (path.rpartition("/") for path, _ in self._store.walk(self._start))
        nested = {f"{folder}/{beside[name]}" for folder, _, name in found if folder and name in beside}
        return [".venv", "node_modules", *sorted(nested, key=lambda path: (path.count("/"), path))[:30]]

    def make_mount_points(self, workspace: Path) -> None:
        """Create those folders from the host, for a sandbox whose workspace is mounted read-only."""
        for path in self.mount_points():
            parent, _, name = path.rpartition("/")
            with suppress(OSError), open_folder(workspace, parent) as folder:
                os.mkdir(name, dir_fd=folder)

    def edits(self, step: RecordedStep) -> dict[str, Entry | None]:
        """Return the files that the user changed before this step. A deleted one is None."""
        return self._changes(self._folder("edits", str(step.number)), step.edits_delete)

    def made(self, step: RecordedStep) -> dict[str, Entry | None]:
        """Return the files that the step changed, if the bundle holds them. A deleted one is None."""
        return self._changes(self._folder("made", str(step.number)), step.made_deletes)

    def ignored(self, paths: Sequence[str]) -> set[str]:
        return ignore_rules.ignored_by([(path, Entry(0)) for path in paths], self._rules) if paths else set()

    @cached_property
    def _rules(self) -> dict[str, bytes]:
        excludes = {found.folder: repository.excluded(self._store, parts) for found, parts in self._repositories()}
        return ignore_rules.rules_of(self._store, self._store.walk(self._start), excludes)

    def _repositories(self) -> Iterator[tuple[Repository, dict[str, Entry]]]:
        for position, described in enumerate(self._manifest.repositories):
            yield described, dict(self._store.walk(self._folder("git", str(position))))

    def _changes(self, tree: str, deleted: Iterable[str]) -> dict[str, Entry | None]:
        changes = {
            **dict.fromkeys(path for path in deleted if path.count("/") < MAX_DEPTH),
            **dict(self._store.walk(tree)),
        }
        return {path: entry for path, entry in changes.items() if not git_folder(path)}

    def _folder(self, *names: str) -> str:
        tree = self._tree
        for name in names:
            entry = self._store.entries(tree).get(name)
            tree = entry.id if entry and entry.is_folder else objects.EMPTY
        return tree
