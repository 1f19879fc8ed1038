"""The repositories that the agent has created. They reach the user with their history, a clean config and no hooks."""

import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from astra.base.text import listed
from astra.base.untrusted.checkout import git_config_entries
from astra.base.untrusted.git import Git, GitError, clean_config
from astra.cancel import Cancel
from astra.events import Emit, Notice
from astra.storage.trees import objects
from astra.storage.trees.changes import Change
from astra.storage.trees.copies import filtered, materialise, with_entries, with_subtrees
from astra.storage.trees.objects import Entry
from astra.storage.trees.plan import merge_changes
from astra.storage.trees.rules import Filter, git_folder
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.store import Store
from astra.workbench.guard import names
from astra.workbench.guard.credentials import is_credential_path
from astra.workbench.guard.folding import fold
from astra.workbench.history.timeline import Checkpoint, Timeline
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.journal import Journal, Transition
from astra.workbench.workspace.private import git_directories

_HISTORY = frozenset({"HEAD", "objects", "refs", "packed-refs", "reftable", "index", "logs", "shallow"})
"""The parts of a git directory that hold only data, and nothing that git would run."""
_TEMPLATES = (".example", ".sample", ".template", ".dist")


class _UnfitError(Exception):
    """A repository must stay in the session, for the reason in the message."""


def new_repositories(timeline: Timeline, user_folder: UserFolder, emit: Emit) -> dict[str, Entry]:
    """Return a cleaned `.git` for each repository that the agent has created, by path.

    One that astra filled from the user's, or that has come out before, is not new. One that is unsafe gets a warning.
    """
    store, owner, found = timeline.trees, timeline.session.id, {}
    for path, entry in git_directories(store, timeline.sides).items():
        prefix, inside = path.removesuffix(".git"), store.entries(entry.id)
        if prefix in user_folder.index.checkouts or "astra-refs" in inside or not names.is_git_directory(inside):
            continue
        if names.is_auto_run_path(path) or path in timeline.agents_paths:
            continue
        try:
            if user_folder.index.has_folder(prefix):
                raise _UnfitError("your own repository tracks files there")
            hidden = {secret[len(prefix) :] for secret in user_folder.hidden if secret.startswith(prefix)}
            found[path] = entry._replace(
                id=_with_safe_index(timeline, _cleaned(store, owner, entry.id), prefix, hidden)
            )
        except (_UnfitError, GitError) as error:
            emit(Notice(f"{path} stays in the session: {error}.", "warning"))
    return found


def bring_out_new_repositories(
    timeline: Timeline, user_folder: UserFolder, journal: Journal, step: int, emit: Emit
) -> None:
    """Move the new `.git` folders to the user's folder. The sandbox then gets a private one for each, as usual."""
    if not (repositories := new_repositories(timeline, user_folder, emit)):
        return
    store, owner, sides, found = timeline.trees, timeline.session.id, timeline.sides, user_folder.scan(Cancel())
    after = with_subtrees(store, owner, sides.work, repositories)
    journal.carry_out(
        Transition(
            sides=sides.replace(sandbox=with_subtrees(store, owner, sides.sandbox, dict.fromkeys(repositories))),
            found=found,
            wanted=with_subtrees(store, owner, found, repositories),
            checkpoint=Checkpoint(step=step, before=sides.work, after=after),
        )
    )
    emit(Notice(f"Brought out {listed(sorted(repositories))}, with a clean git config and no hooks."))


def _cleaned(store: Store, owner: str, tree: str) -> str:
    """Return the git directory `tree` with only its history and a safe config."""

    def is_history(path: str, entry: Entry) -> bool:
        return path.partition("/")[0] in _HISTORY and not (entry.is_link or fold(path).startswith("objects/info/"))

    written = store.find(tree, "config")
    text = store.read(written.id) if written and written.is_file and written.size < objects.CHUNK_SIZE else b""
    settings = dict(git_config_entries(text))
    data = clean_config(settings | {"core.bare": "false"}).encode()
    with store.writing(owner) as batch:
        config = Entry(objects.EMPTY_FILE.mode, *objects.put_content(batch.put, io.BytesIO(data).read, len(data)))
        batch.flush()
        return with_entries(store, owner, filtered(store, owner, tree, is_history), {"config": config})


def _with_safe_index(timeline: Timeline, tree: str, prefix: str, hidden: set[str]) -> str:
    """Return the git directory `tree` without index entries for credentials or missing files.

    A tracked file is never hidden, so such an entry would reveal a secret that the user puts there later. A repository
    whose history holds a stand-in is refused, since checking that out would empty the real file.
    """
    store = timeline.trees
    with tempfile.TemporaryDirectory(prefix="astra-git-") as name:
        materialise(store, tree, Path(name))
        git = Git(Path(name), Path(name))
        staged = os.fsdecode(git("ls-files", "-z")).split("\0")[:-1]
        history = os.fsdecode(git("log", "--all", "--format=", "--name-only", "--no-renames", "-z")) if hidden else ""
        tracked = set(map(fold, [*staged, *history.split("\0")]))
        if secret := next((path for path in sorted(hidden) if fold(path) in tracked), ""):
            raise _UnfitError(f"it tracks the stand-in for {prefix}{secret}")
        secrets = (path for path in staged if is_credential_path(path) and not path.endswith(_TEMPLATES))
        if unfit := {*secrets, *(path for path in staged if not store.find(timeline.sides.work, prefix + path))}:
            git("update-index", "--force-remove", "-z", "--stdin", stdin=os.fsencode("\0".join(unfit)))
            return Scanner.once(store, timeline.session.id, Path(name), Filter())
    return tree


def plan_repository_undo(
    store: Store, owner: str, workspace: Path, changes: Sequence[Change]
) -> tuple[dict[str, Entry | None], dict[str, Entry | None], dict[str, str]]:
    """Plan the part of `changes` that lies in the `.git` folders of the user's folder.

    Returns three maps by the path of each `.git`: its present entry, its wanted entry, and for a repository that has
    been used since and must stay, the reason.
    """
    found: dict[str, Entry | None] = {}
    wanted: dict[str, Entry | None] = {}
    used = {}
    for path in sorted({git_folder(change.path) for change in changes} - {""}):
        is_there = os.path.realpath(workspace / path) == str(workspace / path) and (workspace / path).is_dir()
        now = None
        if is_there:
            mode = objects.kept_mode((workspace / path).stat().st_mode)
            now = Entry(mode, 0, Scanner.once(store, owner, workspace / path, Filter()))
        tree = with_subtrees(store, owner, objects.EMPTY, {path: now})
        own = [change for change in changes if git_folder(change.path) == path]
        # Even `git status` writes the index again, and that is no use of the repository.
        own = [c._replace(before=store.find(tree, c.path)) if c.path == f"{path}/index" else c for c in own]
        merged, clashes = merge_changes(store, owner, tree, own)
        if clashes or (store.find(merged, path) and any(c.path == path and not c.after for c in own)):
            used[path] = "that repository has been used since"
        else:
            found[path], wanted[path] = now, store.find(merged, path)
    return found, wanted, used
