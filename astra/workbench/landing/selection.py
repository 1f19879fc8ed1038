"""Which of the files that the agent has touched must stay out of every commit, and why."""

from collections.abc import Mapping, Sequence

from astra.storage.trees.changes import Change
from astra.storage.trees.rules import git_folder, is_within, parents_and_self
from astra.workbench.guard.credentials import holds_credential, is_credential_path
from astra.workbench.guard.names import is_git_path
from astra.workbench.history.ignored import ignored
from astra.workbench.landing.repository import SUBMODULE, Blob
from astra.workbench.workspace.host import HostWorkspace

_TEMPLATES = (".example", ".sample", ".template", ".dist")


def reasons_to_leave_out(
    workspace: HostWorkspace, touched: Sequence[Change], head: Mapping[str, Blob], held: set[str]
) -> dict[str, str]:
    """`touched` has each change of each step, and `head` the committed files. All paths are the workspace's."""
    timeline, session = workspace.timeline, workspace.session.id
    others = {prefix[:-1] for prefix in workspace.user_folder.index.checkouts}
    others |= {git_folder(change.path).rpartition("/")[0] for change in touched}
    others |= {path for path, blob in head.items() if blob.mode == SUBMODULE}
    hidden, ignored_paths = workspace.hidden | workspace.user_folder.hidden, ignored(timeline, touched)

    def is_credential(change: Change) -> bool:
        path, entry = change.path, change.after
        if is_within(path, hidden) or (is_credential_path(path) and not path.endswith(_TEMPLATES)):
            return True
        return bool(entry and entry.is_file and holds_credential(next(timeline.trees.chunks(entry.id), b"")))

    def reason(change: Change) -> str:
        if other := next((part for part in reversed(parents_and_self(change.path)) if part in others), ""):
            return f"{other} is a repository of its own: commit it there"
        if is_git_path(change.path):
            return "git allows no such name"
        if not change.recorded:
            return "too large or unreadable to record"
        if change.path in held:
            return f"held back: run `astra apply {session}`, and land again"
        if change.path in ignored_paths:
            return "ignored by git"
        return "may be a credential" if change.path not in head and is_credential(change) else ""

    return {change.path: why for change in touched if not change.is_folder and (why := reason(change))}
