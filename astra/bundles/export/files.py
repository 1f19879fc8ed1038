"""Decides which of a session's files may go into an export, leaving out ignored files, credentials and secrets."""

import io
import posixpath
import tarfile
from collections.abc import Iterable, Iterator, Mapping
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
        """Read the session's starting files and repositories. `state` is the session's own folder."""
        self._timeline, self._store, self._secrets, self._emit = timeline, timeline.trees, secrets, emit
        self._workspace, self._state = Path(timeline.session.header.workspace or ""), state
        self.start = dict(self._store.walk(timeline.checkpoints[0].before))
        """Every path in the workspace at the start, whether or not it may be shared."""
        self._git_dirs, self.began = self._first_git_dirs(), self._start_time()
        edits = [(path, entry) for exported in steps for path, entry in exported.edits.items() if entry]
        made = [(c.path, entry) for exported in steps for c in exported.changes if (entry := c.after or c.before)]
        excludes = {folder: files.get("info/exclude", b"") for folder, files in self._git_dirs.items()}
        rules = ignore_rules.rules_of(self._store, self.start.items(), excludes)
        self.repositories = list(self._capture_all(rules))
        self._tracked = {path for captured in self.repositories for path in captured.tracked}
        # As git sees it, no ignore rule covers a tracked file, or a folder that holds one.
        folders = {path.rpartition("/")[0] for path in self._tracked}
        kept = self._tracked.union(*map(parents_and_self, folders))
        others = ((path, entry) for path, entry in (*self.start.items(), *edits, *made) if path not in kept)
        self.ignored = ignore_rules.ignored(others, rules, self._workspace)
        self._user_files = (*self.start.items(), *edits)
        self._credentials = {path for path, entry in self._user_files if self._is_credential(path, entry)}
        self.holding_secrets: dict[str, str] = {}
        """The files that `select` has left out, each with the name of the secret that it holds."""

    def env_files(self) -> Iterator[bytes]:
        """Yield the content of the user's `.env` and credential files, which an action may have printed."""
        for path, entry in self._user_files:
            if (
                entry.is_file
                and entry.id
                and (is_env_path(path) or path in self._credentials)
                and entry.size < objects.CHUNK_SIZE
            ):
                yield self._store.read(entry.id)

    def may_share(self, path: str) -> bool:
        """Return whether the path may be exported. Its content must still be searched for secrets."""
        return not (selection.is_private(path) or path in self.ignored or path in self._credentials)

    def select(self, files: Mapping[str, Entry | None]) -> dict[str, Entry]:
        """Return the files that may go into a bundle, and note in `holding_secrets` those that hold a secret."""
        selected = {}
        for path, entry in files.items():
            if not (entry and entry.id and self.may_share(path)):
                continue
            if not entry.is_folder and (name := self._secrets.found_in(self._store.chunks(entry.id))):
                self.holding_secrets[path] = name
            else:
                selected[path] = entry
        return selected

    def deleted(self, files: Mapping[str, Entry | None]) -> list[str]:
        """List the paths that are marked as deleted in `files` and may be shared."""
        return [path for path, entry in files.items() if not entry and self.may_share(path)]

    def placeholders(self, selected: Mapping[str, Entry]) -> dict[str, Entry]:
        """Return an empty file for each credential file that the sandbox saw and that is not among `selected`."""
        timeline = self._timeline
        folders = {"", *(path for path, entry in selected.items() if entry.is_folder)}
        hidden_by_0_1 = [
            path for path in migration.stored(timeline, "leave_out", ()) if is_env_path(posixpath.basename(path))
        ]
        seen = [path for path, entry in self.start.items() if entry.is_file and is_credential_path(path)]
        seen += self._credentials & self.start.keys()
        paths = (
            path for path in (*timeline.sides.hidden, *hidden_by_0_1, *seen) if not (self._workspace / path).is_dir()
        )
        return {path: EMPTY_FILE for path in paths if posixpath.dirname(path) in folders and path not in selected}

    def untracked(self, paths: Iterable[tuple[str, Entry]]) -> list[str]:
        return sorted({path for path, entry in paths if not entry.is_folder and path not in self._tracked})

    def unseen(self, changes: Iterable[Change]) -> list[str]:
        """List the ignored paths among these changes. An ignored folder is listed in place of its contents."""
        tops = (next((part for part in parents_and_self(c.path) if part in self.ignored), None) for c in changes)
        return sorted(set(filter(None, tops)))

    def left_out(self, selected: Mapping[str, Entry]) -> list[str]:
        """List the starting paths that are not among `selected`. A folder is listed in place of its contents."""
        gone = {path for path in self.start if path not in selected and not git_folder(path)}
        return sorted(path for path in gone if posixpath.dirname(path) not in gone)

    def store_tree(self, owner: str, files: Mapping[str, Entry]) -> str:
        """Store the tree of `files.tar`, made of these files and the repositories, and pin it under `owner`."""
        entries = dict(files)
        with self._store.writing(owner) as batch:
            batch.put(objects.BYTES, b"")
            for position, captured in enumerate(self.repositories):
                for name, data in captured.files.items():
                    size, id = objects.put_content(batch.put, io.BytesIO(data).read, len(data))
                    entries[f"git/{position}/{name}"] = Entry(EMPTY_FILE.mode, size, id)
            batch.flush()
            return with_entries(self._store, owner, objects.EMPTY, entries)

    def _is_credential(self, path: str, entry: Entry) -> bool:
        """Return whether this is an untracked credential file.

        A checkpoint holds one of the user's only if they exposed it, or if version 0.1 did not know to hide it.
        """
        if entry.is_folder or not entry.id or path in self._tracked:
            return False
        return is_credential_path(path) or holds_credential(next(self._store.chunks(entry.id), b""))

    def _first_git_dirs(self) -> dict[str, dict[str, bytes]]:
        """Read each private git directory as it was before any action, keyed by the folder that holds it."""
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
        """Return when the session began, from the file times in the container's first delta, which a fork keeps."""
        first = [saved.delta for saved in self._timeline.checkpoints if saved.delta and not saved.step][:1]
        with deltas.merged(self._store, first, {}) as (spool, *_), tarfile.open(fileobj=spool) as tar:
            return max((member.mtime for member in tar), default=None)

    def _capture_all(self, rules: Mapping[str, bytes]) -> Iterator[CapturedRepository]:
        """Capture each repository. A clone in an ignored folder is left out with it, unless it is a submodule."""
        nested = [(folder, self.start[folder]) for folder in self._git_dirs if folder in self.start]
        ignored = ignore_rules.ignored(nested, rules, self._workspace) if nested else set()
        shown = {"", *(folder for folder, _ in nested if folder not in ignored)}
        for folder in self._git_dirs:  # A repository comes before those that are nested in it.
            if folder in shown and not selection.is_private(folder) and (captured := self._capture(folder)):
                shown |= captured.tracked
                yield captured

    def _capture(self, folder: str) -> CapturedRepository | None:
        def content(path: str) -> bytes | None:
            entry = self.start.get(path)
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
