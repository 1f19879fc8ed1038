"""The files of a session that may be handed to someone else."""

import io
import posixpath
import stat
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from astra.bundles import selection
from astra.bundles.repository import Captured, capture
from astra.bundles.secrets import Secrets
from astra.events import Notice
from astra.guard.names import is_env_path
from astra.guard.private_git import PrivateGit
from astra.history import patches
from astra.runtime.export_steps import Chapter
from astra.trees import objects
from astra.trees.changes import Change
from astra.trees.copies import amended
from astra.trees.objects import Entry
from astra.trees.rules import git_folder, lineage
from astra.workbench.ground import Ground
from astra.workspace.checkout import find_checkout
from astra.workspace.git import GitError

_BLANK = Entry(stat.S_IFREG | 0o644, 0, objects.identify(objects.BYTES, b""))


class Shareable:
    def __init__(self, ground: Ground, chapters: list[Chapter], secrets: Secrets) -> None:
        self._ground, self._store, self._secrets = ground, ground.trees, secrets
        self._start = dict(self._store.walk(ground.timeline.checkpoints[0].before))
        self._git_dirs, self.began = self._first_git_dirs()
        edits = [(path, entry) for chapter in chapters for path, entry in chapter.edits.items() if entry]
        made = [(c.path, entry) for chapter in chapters for c in chapter.changes if (entry := c.after or c.before)]
        excludes = {folder: files.get("info/exclude", b"") for folder, files in self._git_dirs.items()}
        rules = selection.rules_of(self._store, self._start.items(), excludes)
        self.repositories = list(self._capture_all(rules))
        self._tracked = {path for captured in self.repositories for path in captured.tracked}
        # As git sees it, no rule covers a tracked file, or a folder that holds one.
        folders = {path.rpartition("/")[0] for path in self._tracked}
        kept = self._tracked.union(*map(lineage, folders))
        others = ((path, entry) for path, entry in (*self._start.items(), *edits, *made) if path not in kept)
        self.ignored = selection.ignored(others, rules, ground.workspace)
        self.holding_secrets: dict[str, str] = {}
        for path, entry in (*self._start.items(), *edits):
            if entry.is_file and entry.id and is_env_path(path) and entry.size < objects.CHUNK_SIZE:
                secrets.learn(self._store.read(entry.id))

    def shows(self, path: str) -> bool:
        return not (selection.is_private(path) or path in self.ignored)

    def taken(self, files: Mapping[str, Entry | None]) -> dict[str, Entry]:
        return {path: entry for path, entry in files.items() if entry and self._takes(path, entry)}

    def deleted(self, files: Mapping[str, Entry | None]) -> list[str]:
        return [path for path, entry in files.items() if not entry and self.shows(path)]

    @cached_property
    def start(self) -> dict[str, Entry]:
        return self.taken(self._start)

    def blanks(self) -> dict[str, Entry]:
        """The `.env*` files that the sandbox saw. A replay has empty ones in their place."""
        hidden = [path for path in self._ground.timeline.rules.leave_out if not (self._ground.root / path).is_dir()]
        seen = [path for path, entry in self._start.items() if entry.is_file]
        return {
            path: _BLANK
            for path in (*hidden, *seen)
            if is_env_path(posixpath.basename(path)) and posixpath.dirname(path) in self._folders
        }

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *(path for path, entry in self.start.items() if entry.is_folder)}

    def untracked(self, paths: Iterable[tuple[str, Entry]]) -> list[str]:
        return sorted({path for path, entry in paths if not entry.is_folder and path not in self._tracked})

    def unseen(self, changes: Iterable[Change]) -> list[str]:
        """The ignored paths among these, each folder standing for all that it holds."""
        tops = (next((part for part in lineage(c.path) if part in self.ignored), None) for c in changes)
        return sorted(set(filter(None, tops)))

    def left_out(self) -> list[str]:
        """Each folder that went whole stands for all that it holds."""
        gone = {path for path in self._start if path not in self.start and not git_folder(path)}
        return sorted(path for path in gone if posixpath.dirname(path) not in gone)

    def tree(self, owner: str, files: Mapping[str, Entry]) -> str:
        """Pin the tree of `files.tar`: these files, and the repositories."""
        entries = dict(files)
        with self._store.writing(owner) as batch:
            batch.put(objects.BYTES, b"")
            for position, captured in enumerate(self.repositories):
                for name, data in captured.files.items():
                    size, id = objects.put_content(batch.put, io.BytesIO(data).read, len(data))
                    entries[f"git/{position}/{name}"] = Entry(_BLANK.mode, size, id)
            batch.flush()
            return amended(self._store, owner, objects.EMPTY, entries)

    def _takes(self, path: str, entry: Entry) -> bool:
        if not (entry.id and self.shows(path)):
            return False
        if not entry.is_folder and (name := self._secrets.found_in(self._store.chunks(entry.id))):
            self.holding_secrets[path] = name
            return False
        return True

    def _first_git_dirs(self) -> tuple[dict[str, dict[str, bytes]], float | None]:
        """The container's first patch holds each git directory as it was before any action, and says when that was."""
        ground = self._ground
        first = [saved.patch for saved in ground.timeline.checkpoints if saved.patch and not saved.step][:1]
        entries = (posixpath.split(path) for path in sorted(ground.timeline.rules.leave_out))
        places = {
            f".{self._private(folder, behind_file).git_dir}/": folder
            for folder, name in entries
            for behind_file in (False, True)
            if name == ".git"
        }
        found: dict[str, dict[str, bytes]] = {}
        with patches.merged(self._store, first, {}) as (spool, *_), tarfile.open(fileobj=spool) as tar:
            for member in filter(tarfile.TarInfo.isreg, tar):
                for place in (place for place in places if member.name.startswith(place)):
                    data = tar.extractfile(member)
                    found.setdefault(places[place], {})[member.name.removeprefix(place)] = data.read() if data else b""
            began = max((member.mtime for member in tar), default=None)
        if not found and find_checkout(ground.workspace):
            ground.emit(Notice("The state of git at the start was not recorded, so it is left out.", "warning"))
        return dict(sorted(found.items())), began

    def _private(self, folder: str, behind_file: bool = False) -> PrivateGit:
        return PrivateGit(folder, None, self._ground.workspace, self._ground.owner.folder, behind_file)

    def _capture_all(self, rules: Mapping[str, bytes]) -> Iterator[Captured]:
        """A clone in an ignored folder is as private as the rest of that folder, unless it is a submodule."""
        nested = [(folder, self._start[folder]) for folder in self._git_dirs if folder in self._start]
        ignored = selection.ignored(nested, rules, self._ground.workspace) if nested else set()
        shown = {"", *(folder for folder, _ in nested if folder not in ignored)}
        for folder in self._git_dirs:  # Each comes before those that it holds.
            if folder in shown and not selection.is_private(folder) and (captured := self._capture(folder)):
                shown |= captured.tracked
                yield captured

    def _capture(self, folder: str) -> Captured | None:
        def content(path: str) -> bytes | None:
            entry = self._start.get(path)
            if not (entry and entry.id) or entry.is_folder or selection.is_private(path):
                return None
            data = self._store.read(entry.id)
            return None if self._secrets.found_in([data]) else data

        checkout = find_checkout(self._ground.workspace / folder)
        stores = [self._private(folder).seed / "objects", *([checkout.common_dir / "objects"] if checkout else [])]
        try:
            return capture(folder, self._git_dirs[folder], stores, content, lambda data: self._secrets.found_in([data]))
        except GitError as error:
            where = folder or "the workspace"
            self._ground.emit(Notice(f"The starting commit of {where} is left out. {error}", "warning"))
            return None
