"""Giving the user back their uncommitted work, which a `git stash` in the sandbox has taken out of their folder."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from astra.base.mounts import WORKSPACE
from astra.base.text import listed
from astra.sandbox.exec.shell import ShellCallError
from astra.sandbox.sandbox import Sandbox
from astra.storage.trees import objects
from astra.storage.trees.changes import Change
from astra.storage.trees.merge import Clash, merge
from astra.storage.trees.objects import Entry, Put
from astra.workbench.git.private_git import PrivateGit
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.repositories import Repositories
from astra.workbench.workspace.sync import Sync


def put_back_stashed_work(repositories: Repositories, sandbox: Sandbox, timeline: Timeline, sync: Sync) -> str:
    """Restore the user's work from each new stash, and return what to tell the user and the model.

    The sandbox is asked only for committed content. The user's work is the difference between their own HEAD and what
    their folder held before the agent changed it, so nothing that the agent wrote and stashed comes along.
    """
    store, state = timeline.trees, timeline.session.state
    found = list(_stashes(repositories, sandbox))
    state.sandbox.left_stashes = list(_described(found))
    stashes = [stash for stash in found if stash[1] not in state.sandbox.stashes]
    originals: dict[str, list[Entry | None]] = {}
    for change in timeline.changes(timeline.checkpoints) if stashes else ():
        originals.setdefault(change.path, []).append(change.before)
    edits: dict[str, Entry | None] = {}
    set_aside = []
    with store.writing(timeline.session.id) as batch:
        for private, commit, names in stashes:
            for name in names:
                # With two versions, the user has since edited those very lines, and what they have now must stand.
                if len(versions := originals.pop(path := f"{private.folder}/{name}".lstrip("/"), [])) != 1:
                    continue
                users, now = versions[0], store.find(timeline.sides.work, path)
                if any(entry and entry.is_folder for entry in (users, now)):
                    continue
                at_head, committed = (
                    _committed(repositories, sandbox, private, revision, name, users or now, store.hold)
                    for revision in (private.head()[0], f"{commit}^1")
                )
                try:
                    with_work = merge(store, at_head, committed, users, put=batch.put)
                    batch.flush()
                except Clash:  # The agent has committed its own edits to the user's lines, so no stash took those.
                    continue
                try:
                    edits[path] = merge(store, committed, now, with_work, put=batch.put)
                except Clash:
                    edits[path] = users
                    set_aside.append(Change(path, users, now))
    edits = {path: entry for path, entry in edits.items() if entry != store.find(timeline.sides.work, path)}
    if edits:
        sync.rewrite(edits, set_aside)
    state.sandbox.stashes = [*state.sandbox.stashes, *(commit for _, commit, _ in stashes)]
    return f"The user's own work was in a git stash, and is back in {listed(sorted(edits))}." if edits else ""


def _stashes(repositories: Repositories, sandbox: Sandbox) -> Iterator[tuple[PrivateGit, str, list[str]]]:
    """Yield each stash's repository, its commit and the paths that it holds."""
    for private in repositories.found:
        with suppress(ShellCallError):
            answer = repositories.ask(sandbox, "git-stashes", private.git_dir, f"{WORKSPACE}/{private.folder}")
            for stash in filter(None, os.fsdecode(answer).split("\0\0")):
                commit, *names = stash.split("\0")
                yield private, commit, names


def _described(stashes: Sequence[tuple[PrivateGit, str, list[str]]]) -> Iterator[str]:
    """Name each stash as git does, which counts from the newest in each repository, and say what it holds."""
    newer: Counter[str] = Counter()
    for private, _, names in reversed(stashes):
        place = f" in {private.folder}" if private.folder else ""
        yield f"stash@{{{newer[private.folder]}}}{place} ({listed(names, 3)})"
        newer[private.folder] += 1


def _committed(
    repositories: Repositories, sandbox: Sandbox, git: PrivateGit, commit: str, name: str, like: Entry | None, put: Put
) -> Entry | None:
    """Store the file `name` as `commit` has it, with the mode of `like`. Returns None if there is no such file."""
    if not commit:
        return None
    try:
        data = repositories.ask(sandbox, "git-blob", git.git_dir, commit, name)
    except ShellCallError:
        return None
    return Entry((like or objects.EMPTY_FILE).mode, *objects.put_content(put, io.BytesIO(data).read, len(data)))
