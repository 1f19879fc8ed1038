"""Finishing a run of version 0.1 that was killed. Its last action wrote straight into the user's folder."""

import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from astra.base.files import remove_tree
from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.storage.trees.changes import Change, between
from astra.storage.trees.copies import with_changes, with_entries, with_subtrees
from astra.storage.trees.objects import EMPTY, EMPTY_FILE, Entry, kept_mode
from astra.storage.trees.rules import Filter, git_folder, is_within, parents_and_self
from astra.storage.trees.scanner import Scanner
from astra.workbench.guard import names
from astra.workbench.history.timeline import Checkpoint
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.migration.legacy import stored, was_never_recorded

if TYPE_CHECKING:
    from astra.workbench.workspace.host import HostWorkspace

CRASH_MARK = "armed.json"
"""Version 0.1 had this file in a session's folder for as long as the agent could write to the user's."""
_UNSEEN_AFTER_A_CRASH = 2 * 10**9
"""For how many nanoseconds after the run's last heartbeat a change still counts as the agent's."""
_SET_ID = stat.S_ISUID | stat.S_ISGID


def clean_up_after_crash(workspace: "HostWorkspace", cancel: Cancel) -> None:
    state = workspace.identity.folder
    if not (state / CRASH_MARK).exists():
        return
    if workspace.timeline.has_sides:
        workspace.journal.recover()
        _record_last_action(workspace, json.loads((state / CRASH_MARK).read_bytes())["checkouts"], cancel)
        remove_tree(state / "shift")
        _remove_auto_run_files(workspace)
    _remove_mount_points(workspace.folder, workspace.data.load("stubs") or ())
    (state / CRASH_MARK).unlink()


def _record_last_action(workspace: "HostWorkspace", users_checkouts: list[str], cancel: Cancel) -> None:
    """Record the changes of the action that was cut off.

    The run noted when that action began and ended. Only those times tell its changes from the user's.
    """
    timeline, store, owner, user_folder = (
        workspace.timeline,
        workspace.timeline.trees,
        workspace.session.id,
        workspace.user_folder,
    )
    began, ended, pulse = (_ctime(workspace.identity.folder / "shift" / name) for name in ("began", "ended", "pulse"))
    if not began:
        return
    old, last, ended = timeline.sides, timeline.checkpoints[-1].after, ended or pulse + _UNSEEN_AFTER_A_CRASH
    found = between(store, old.work, user_folder.scan(cancel))
    # An `.envrc` passes for a credential, so the scan has not read it.
    unread = {path for path in user_folder.hidden if names.is_auto_run_path(path) and not store.find(old.work, path)}
    for path in sorted(unread):
        data = paths.read(user_folder.root, path) or b""
        found.append(Change(path, None, EMPTY_FILE._replace(size=len(data), id=store.put_stream(owner, [data]))))
    unseen = {*stored(timeline, "leave_out", ()), *old.hidden, *user_folder.hidden - unread}

    def is_by_agent(path: str) -> bool:
        if is_within(path, unseen) or was_never_recorded(path) or user_folder.withholds(path):
            return False
        # A path that is gone, or came along with a renamed folder, shows its time on a folder above it.
        own, *above = (_ctime(user_folder.root / part) for part in reversed(["", *parents_and_self(path)]))
        return own <= ended and max(own, *above) >= began and (own >= began or not own or bool(above[1:]))

    changes = [change for change in found if is_by_agent(change.path)]
    for change in changes:
        _drop_set_id(user_folder.root, change.path)
    repositories: dict[str, Entry | None] = {}
    for path in (f"{prefix}.git" for prefix in user_folder.index.checkouts if prefix[:-1] not in users_checkouts):
        if 0 < _ctime(user_folder.root / path / "HEAD") <= ended and stat.S_ISDIR(
            mode := (user_folder.root / path).lstat().st_mode
        ):
            tree = Scanner.once(store, owner, user_folder.root / path, Filter())
            repositories[path] = Entry(kept_mode(mode), 0, tree)
    work = with_changes(store, owner, old.work, changes)
    after = with_subtrees(store, owner, with_changes(store, owner, last, changes), repositories)
    checkpoint = Checkpoint(step=workspace.session.info.n_steps, before=last, after=after)
    timeline.advance(old.replace(base=work, work=work, sandbox=work), checkpoint if after != last else None)


def _remove_auto_run_files(workspace: "HostWorkspace") -> None:
    """Move the agent's new files that the host would run from the user's folder into the session, as held changes.

    A run of version 0.1 that ended normally did this itself.
    """
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    sides, obeyed = timeline.sides, names.GIT_DIRECTORY_PARTS - {"head", "objects", "refs"}
    made = [change for change in timeline.changes(timeline.checkpoints) if not change.before]
    in_git = [c for c in made if (top := git_folder(c.path)) and c.path[len(top) + 1 :].partition("/")[0] in obeyed]
    workspace.user_folder.scan(Cancel())
    held = workspace.sync.auto_run_paths(sides.work, [change for change in made if not git_folder(change.path)])
    planted = [change for change in made if change.path in held] + in_git
    found, gone = with_changes(store, owner, EMPTY, planted), dict.fromkeys(change.path for change in planted)
    base = with_entries(store, owner, sides.base, gone)
    workspace.journal.carry_out(
        Transition(sides=sides.replace(base=base), found=found, wanted=with_entries(store, owner, found, gone))
    )


def _drop_set_id(workspace: Path, path: str) -> None:
    parent, _, name = path.rpartition("/")
    with suppress(OSError), paths.open_folder(workspace, parent) as folder, paths.open_file(folder, name) as file:
        if (mode := stat.S_IMODE(os.fstat(file.fileno()).st_mode)) & _SET_ID:
            os.fchmod(file.fileno(), mode & ~_SET_ID)


def _remove_mount_points(workspace: Path, stubs: Iterable[str]) -> None:
    for path in stubs:
        parent, _, name = path.rpartition("/")
        with suppress(OSError), paths.open_folder(workspace, parent) as folder:
            os.rmdir(name, dir_fd=folder)


def _ctime(path: Path) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return 0
