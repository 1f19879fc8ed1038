"""The files of a session that may be handed to someone else."""

import io
import posixpath
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from astra.base.untrusted.checkout import find_checkout
from astra.base.untrusted.git import GitError
from astra.bundles.export.secrets import Secrets
from astra.bundles.export.steps import ExportedStep
from astra.bundles.format import selection
from astra.bundles.format.repository import CapturedRepository, capture
from astra.events import Emit, Notice
from astra.storage.trees import objects
from astra.storage.trees.changes import Change
from astra.storage.trees.copies import with_entries
from astra.storage.trees.objects import EMPTY_FILE, Entry
from astra.storage.trees.rules import git_folder, parents_and_self
from astra.workbench.git.private_git import PrivateGit
from astra.workbench.guard import ignore_rules
from astra.workbench.guard.credentials import holds_credential, is_credential_path
from astra.workbench.guard.names import is_env_path
from astra.workbench.history import deltas
from astra.workbench.history.timeline import Sides, Timeline
from astra.workbench.workspace import migration
from astra.workbench.workspace.private import git_directories


class ShareableFiles:
    def __init__(
        self, timeline: Timeline, state: Path, steps: list[ExportedStep], secrets: Secrets, emit: Emit
    ) -> None:
        """`state` is the session's own folder."""
        self._timeline, self._store, self._secrets, self._emit = timeline, timeline.trees, secrets, emit
        self._workspace, self._state = Path(timeline.session.header.workspace or ""), state
        self._start = dict(self._store.walk(timeline.checkpoints[0].before))
        self._git_dirs, self.began = self._first_git_dirs(), self._start_time()
        edits = [(path, entry) for exported in steps for path, entry in exported.edits.items() if entry]
        made = [(c.path, entry) for exported in steps for c in exported.changes if (entry := c.after or c.before)]
        excludes = {folder: files.get("info/exclude", b"") for folder, files in self._git_dirs.items()}
        rules = ignore_rules.rules_of(self._store, self._start.items(), excludes)
        self.repositories = list(self._capture_all(rules))
        self._tracked = {path for captured in self.repositories for path in captured.tracked}
        # As git sees it, no rule covers a tracked file, or a folder that holds one.
        folders = {path.rpartition("/")[0] for path in self._tracked}
        kept = self._tracked.union(*map(parents_and_self, folders))
        others = ((path, entry) for path, entry in (*self._start.items(), *edits, *made) if path not in kept)
        self.ignored = ignore_rules.ignored(others, rules, self._workspace)
        user_files = (*self._start.items(), *edits)
        self._credentials = {path for path, entry in user_files if self._is_credential(path, entry)}
        self.holding_secrets: dict[str, str] = {}
        for path, entry in user_files:
            if (
                entry.is_file
                and entry.id
                and (is_env_path(path) or path in self._credentials)
                and entry.size < objects.CHUNK_SIZE
            ):
                secrets.add_env_file(self._store.read(entry.id))

    def may_share(self, path: str) -> bool:
        return not (selection.is_private(path) or path in self.ignored or path in self._credentials)

    def included(self, files: Mapping[str, Entry | None]) -> dict[str, Entry]:
        return {path: entry for path, entry in files.items() if entry and self._includes(path, entry)}

    def deleted(self, files: Mapping[str, Entry | None]) -> list[str]:
        return [path for path, entry in files.items() if not entry and self.may_share(path)]

    @cached_property
    def start(self) -> dict[str, Entry]:
        return self.included(self._start)

    def placeholders(self) -> dict[str, Entry]:
        """The credentials that the sandbox saw, as stand-ins or not. A replay has empty files in their place."""
        timeline = self._timeline
        hidden_by_0_1 = [
            path for path in migration.stored(timeline, "leave_out", ()) if is_env_path(posixpath.basename(path))
        ]
        seen = [path for path, entry in self._start.items() if entry.is_file and is_credential_path(path)]
        seen += self._credentials & self._start.keys()
        paths = (
            path for path in (*timeline.sides.hidden, *hidden_by_0_1, *seen) if not (self._workspace / path).is_dir()
        )
        return {
            path: EMPTY_FILE for path in paths if posixpath.dirname(path) in self._folders and path not in self.start
        }

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *(path for path, entry in self.start.items() if entry.is_folder)}

    def untracked(self, paths: Iterable[tuple[str, Entry]]) -> list[str]:
        return sorted({path for path, entry in paths if not entry.is_folder and path not in self._tracked})

    def unseen(self, changes: Iterable[Change]) -> list[str]:
        """The ignored paths among these, each folder standing for all that it holds."""
        tops = (next((part for part in parents_and_self(c.path) if part in self.ignored), None) for c in changes)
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
                    entries[f"git/{position}/{name}"] = Entry(EMPTY_FILE.mode, size, id)
            batch.flush()
            return with_entries(self._store, owner, objects.EMPTY, entries)

    def _includes(self, path: str, entry: Entry) -> bool:
        if not (entry.id and self.may_share(path)):
            return False
        if not entry.is_folder and (name := self._secrets.found_in(self._store.chunks(entry.id))):
            self.holding_secrets[path] = name
            return False
        return True

    def _is_credential(self, path: str, entry: Entry) -> bool:
        """One of the user's is in a checkpoint only if it was exposed, or if version 0.1 did not know to hide it."""
        if entry.is_folder or not entry.id or path in self._tracked:
            return False
        return is_credential_path(path) or holds_credential(next(self._store.chunks(entry.id), b""))

    def _first_git_dirs(self) -> dict[str, dict[str, bytes]]:
        """The files of each private git directory as it was before any action, by the folder that holds it."""
        timeline, store = self._timeline, self._store
        start = [checkpoint for checkpoint in timeline.checkpoints if not checkpoint.step]
        if start and not start[0].sandbox:
            start = migration.with_private_files(timeline, limit=len(start))
        sides = (Sides(work=checkpoint.after, sandbox=checkpoint.sandbox or checkpoint.after) for checkpoint in start)
        found = next(filter(None, (git_directories(store, each) for each in sides)), {})
        if not found and find_checkout(self._workspace):
            self._emit(Notice("The state of git at the start was not recorded, so it is left out.", "warning"))
        return {
            posixpath.dirname(path): {name: store.read(file.id) for name, file in store.walk(entry.id) if file.is_file}
            for path, entry in sorted(found.items(), key=lambda item: posixpath.dirname(item[0]))
        }

    def _start_time(self) -> float | None:
        """The container's first delta says when the session began, even in a fork."""
        first = [saved.delta for saved in self._timeline.checkpoints if saved.delta and not saved.step][:1]
        with deltas.merged(self._store, first, {}) as (spool, *_), tarfile.open(fileobj=spool) as tar:
            return max((member.mtime for member in tar), default=None)

    def _capture_all(self, rules: Mapping[str, bytes]) -> Iterator[CapturedRepository]:
        """A clone in an ignored folder is as private as the rest of that folder, unless it is a submodule."""
        nested = [(folder, self._start[folder]) for folder in self._git_dirs if folder in self._start]
        ignored = ignore_rules.ignored(nested, rules, self._workspace) if nested else set()
        shown = {"", *(folder for folder, _ in nested if folder not in ignored)}
        for folder in self._git_dirs:  # Each comes before those that it holds.
            if folder in shown and not selection.is_private(folder) and (captured := self._capture(folder)):
                shown |= captured.tracked
                yield captured

    def _capture(self, folder: str) -> CapturedRepository | None:
        def content(path: str) -> bytes | None:
            entry = self._start.get(path)
            if not (entry and entry.id) or entry.is_folder or selection.is_private(path):
                return None
            data = self._store.read(entry.id)
            return None if self._secrets.found_in([data]) else data

        checkout = find_checkout(self._workspace / folder)
        stores = [
            PrivateGit(folder, None, self._workspace, self._state, self._state).export / "objects",
            *([checkout.common_dir / "objects"] if checkout else []),
        ]
        try:
            return capture(folder, self._git_dirs[folder], stores, content, lambda data: self._secrets.found_in([data]))
        except GitError as error:
            where = folder or "the workspace"
            self._emit(Notice(f"The starting commit of {where} is left out. {error}", "warning"))
            return None
