"""Working out a landing's commits and index, in a temporary folder. Nothing of the user's is written."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from astra.base.text import listed
from astra.base.untrusted import paths
from astra.base.untrusted.git import Git, GitError, ask
from astra.base.untrusted.user_config import UserConfig
from astra.storage.trees.changes import Change, between
from astra.storage.trees.merge import Clash
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import git_folder
from astra.workbench.guard.index import folders_above
from astra.workbench.history.undos import in_force
from astra.workbench.landing import commits
from astra.workbench.landing.blobs import Blobs
from astra.workbench.landing.filtered import FilteredFiles
from astra.workbench.landing.lines import AgentsLines
from astra.workbench.landing.repository import Blob, Edits, Position, files_of
from astra.workbench.landing.selection import reasons_to_leave_out
from astra.workbench.workspace.host import HostWorkspace

_THROWN_AWAY = "your folder no longer has this change"


@dataclass
class Built:
    """The outcome of a landing. All paths are from the top of the repository."""

    tip: str = ""
    pack: bytes = b""
    subjects: list[str] = field(default_factory=list)
    """The first line of each new commit, oldest first."""
    agents_subjects: list[str] = field(default_factory=list)
    """The same, of only the commits that the agent made itself."""
    index: Edits = field(default_factory=dict)
    lfs_objects: dict[str, Entry] = field(default_factory=dict)
    actions: dict[str, str] = field(default_factory=dict)
    """Whether the commits create, update or delete each path."""
    shared: set[str] = field(default_factory=set)
    """The landed files in which the user has edits too."""
    left_out: dict[str, str] = field(default_factory=dict)


@contextmanager
def drafting(git: Git) -> Iterator[Git]:
    """Give a git that reads the user's refs and objects, but has a working tree, index and new objects of its own."""
    assert git.objects
    with tempfile.TemporaryDirectory(prefix="astra-git-") as name:
        objects = Path(name, "objects")
        (objects / "info").mkdir(parents=True)
        (objects / "info/alternates").write_bytes(os.fsencode(git.objects))
        (git.git_dir / "index").unlink(missing_ok=True)  # It was a link to the user's own.
        yield Git(git.git_dir, Path(name), objects)


class Builder:
    """`folder` is the tree that the user's folder has, or will have, and `held` are the paths that it then lacks."""

    def __init__(
        self, git: Git, config: UserConfig, start: Position, workspace: HostWorkspace, folder: str, held: set[str]
    ) -> None:
        self._git, self._config, self._start, self._session = git, config, start, workspace.session
        self._store, self._checkpoints, self._folder = workspace.timeline.trees, workspace.timeline.checkpoints, folder
        self._prefix = prefix = "".join(f"{name}/" for name in workspace.folder.relative_to(config.checkout.top).parts)
        self._head = head = files_of(git, start.tree)
        steps: dict[str, dict[int, Change]] = {}
        touched = []
        for position, checkpoint in enumerate(self._checkpoints):
            for change in between(self._store, checkpoint.before, checkpoint.after):
                touched.append(change)
                if not (change.is_folder or git_folder(change.path)):
                    steps.setdefault(prefix + change.path, {})[position] = change
        inside = {path.removeprefix(prefix): blob for path, blob in head.items() if path.startswith(prefix)}
        reasons = reasons_to_leave_out(workspace, touched, inside, held)
        self._left_out = {prefix + path: why for path, why in reasons.items() if prefix + path in steps}
        self._steps, self._paths = steps, sorted(steps.keys() - self._left_out.keys())
        self._auto_run = {prefix + path for path in workspace.sync.auto_run_paths(folder, touched)}
        self._blobs = Blobs(git, self._store, head, self._attributes())
        self._recent = self._recently_committed()
        self._lines = AgentsLines(workspace.timeline, prefix, steps, self._blobs, head, self._recent)

    def build(self, tip: str, signature: bytes, message: str) -> Built:
        """`tip` is the agent's newest commit. `signature` and `message` are for its uncommitted changes."""
        git, head, start = self._git, self._head, self._start
        self._sort_out_filters()
        agents, originals = commits.unlanded(git, tip, start.commit)
        own = self._final_versions()
        final = own | self._sort_out_untouched(agents)
        edits = {path: blob for path, blob in final.items() if blob != head.get(path)}
        reverted = {path for path in self._left_out if path in self._steps and not self._lines.has_changed(path)}
        built = Built(left_out={path: why for path, why in self._left_out.items() if path not in reverted})
        if not edits:
            return built

        # Of an LFS file only the last version is at hand, and of one that the host runs only that was approved.
        # Nor does the branch get a version that the user has undone.
        undos = (undo.checkpoint for undo in in_force(self._checkpoints))
        undone = {self._prefix + c.path for undo in undos for c in between(self._store, undo.before, undo.after)}
        only_last = self._blobs.lfs_paths | self._auto_run | undone

        def version(path: str, blob: Blob | None) -> Blob | None:
            if path in own and blob != own[path] and path not in only_last:
                return self._lines.without_users(path, blob, originals[path])
            return final.get(path, head.get(path))

        agents = [replace(commit, merged=list(filter(self._is_whole, commit.merged))) for commit in agents]
        made, total = commits.rebuilt(agents, head, version)
        built.agents_subjects = [commit.subject for commit in made]
        if rest := {path: blob for path, blob in final.items() if blob != total.get(path, head.get(path))}:
            nobody = b"astra <astra@localhost> %d +0000" % time.time()
            people = signature or b"author %b\ncommitter %b" % (nobody, nobody)
            made.append(commits.Commit(people, message.encode(errors="replace"), rest))
        for path, blob in edits.items():
            built.actions[path] = "delete" if not blob else "update" if path in head else "create"
            with suppress(Clash):  # What the user has staged of these very lines stays staged as it is.
                built.index[path] = self._blobs.merge(head.get(path), start.staged.get(path, head.get(path)), blob)
        _refuse_to_displace(start.staged | built.index)
        built.shared = {path for path, blob in edits.items() if blob and blob != self._in_folder(path)}
        built.lfs_objects = dict(found for edit in edits.items() if (found := self._blobs.lfs_objects.get(edit)))
        built.subjects, built.tip = [commit.subject for commit in made], commits.write(git, start, made)
        built.pack = commits.pack(git, start, built.tip, built.index)
        return built

    def _final_versions(self) -> Edits:
        """Return the version that each path has at the end of the branch."""
        self._lines.prepare(self._paths)
        self._blobs.prepare((path, self._entry_in_folder(path)) for path in self._paths)
        final, entangled = Edits(), []
        for path in self._paths:
            # Where the folder has nothing to commit, the user has committed the agent's change or thrown it away.
            if self._in_folder(path) == self._head.get(path):
                if not self._lines.has_changed(path):
                    final[path] = self._head.get(path)
                elif path not in self._recent:
                    self._left_out[path] = _THROWN_AWAY
                continue
            try:
                version = self._lines.final(path)
            except Clash:
                entangled.append(path if path in self._head else f"{path} (untracked)")
                continue
            if self._folder_lacks(path, version):
                self._left_out[path] = _THROWN_AWAY
            else:
                final[path] = version
        if entangled:
            raise GitError(
                f"The agent's changes to {listed(entangled)} overlap changes of yours, so they cannot be committed "
                "alone. Commit those files yourself, and then land the rest."
            )
        return final

    def _folder_lacks(self, path: str, version: Blob | None) -> bool:
        """Whether `version` changes HEAD's, but taking that change back would change nothing in the user's folder."""
        committed, present = self._head.get(path), self._in_folder(path)
        with suppress(Clash):
            return version != committed and self._blobs.merge(version, present, committed) == present
        return False

    def _sort_out_untouched(self, agents: list[commits.Commit]) -> Edits:
        """Look at the paths that the agent has committed but never changed, and return those that it has untracked.

        The others are the user's work, which a `git add -A` has swept up.
        """
        untracked = Edits()
        for path, blob in {path: blob for commit in agents for path, blob in commit.edits.items()}.items():
            if path in self._steps or blob == self._head.get(path):
                continue
            versions = (self._store.find(each.after, path.removeprefix(self._prefix)) for each in self._checkpoints)
            if not blob and path.startswith(self._prefix) and path not in self._start.staged and all(versions):
                untracked[path] = None
            else:
                self._left_out[path] = "in a commit of the agent's, but not its work"
        return untracked

    def _sort_out_filters(self) -> None:
        files = FilteredFiles(self._config, self._store, self._blobs, self._steps, self._entry_in_folder)
        self._left_out = files.sort_out(self._start.tree, self._head) | self._left_out
        self._paths = [path for path in self._paths if path not in self._left_out]

    def _is_whole(self, parent: str) -> bool:
        """Whether all that a merged commit brings is landed. If not, git must not take it for merged."""
        changed = ask(self._git, "diff", "--name-only", "--no-renames", "-z", f"HEAD...{parent}", "--")
        return self._left_out.keys().isdisjoint(changed.split("\0"))

    def _attributes(self) -> dict[str, bytes]:
        """Return the `.gitattributes` files that bear on the agent's paths."""
        found = {}
        for path in (f"{folder}/.gitattributes".lstrip("/") for folder in folders_above(self._steps)):
            entry = self._entry_in_folder(path)
            if entry and entry.is_file:
                found[path] = self._store.read(entry.id)
            elif not path.startswith(self._prefix):
                found[path] = paths.read(self._config.checkout.top, path) or b""
        return found

    def _recently_committed(self) -> set[str]:
        since = f"--since={int(datetime.fromisoformat(self._session.header.created).timestamp()) + 1} +0000"
        options = ("-z", "--format=", "--name-only", "--no-renames", "-m", "--first-parent")
        names = ask(self._git, "log", *options, since, "HEAD", "--")
        return set(names.split("\0"))

    def _entry_in_folder(self, path: str) -> Entry | None:
        entry = self._store.find(self._folder, path[len(self._prefix) :]) if path.startswith(self._prefix) else None
        return entry if entry and entry.id else None

    def _in_folder(self, path: str) -> Blob | None:
        return self._blobs.of(path, self._entry_in_folder(path))


def _refuse_to_displace(index: Edits) -> None:
    """Raise if these entries make one path both a file and a folder, as git would then drop the user's entry."""
    files = {path for path, blob in index.items() if blob}
    if both := sorted(files.intersection(folders_above(files))):
        raise GitError(
            f"What you have staged at {listed(both)} is in the way of the agent's work. "
            "Commit or unstage it, and then land again."
        )
