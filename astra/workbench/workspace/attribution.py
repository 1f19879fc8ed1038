"""Which of the changes in the copy are the agent's work on the project, and which stay in the sandbox."""

from collections.abc import Sequence

from astra.storage.trees.changes import Change
from astra.storage.trees.objects import EMPTY_FILE
from astra.storage.trees.rules import is_within
from astra.workbench.guard import caches
from astra.workbench.guard.credentials import is_credential_path
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.copy import Copy
from astra.workbench.workspace.folder import UserFolder


def project_changes(changes: Sequence[Change], timeline: Timeline, user_folder: UserFolder, copy: Copy) -> list[Change]:
    """Drop the changes to git directories, dependency folders, stand-ins and other paths that are never synced."""
    hidden = set(timeline.sides.hidden)
    moved_away = {c.path.rpartition("/")[2] for c in changes if c.path in hidden and not c.after}

    def is_private(change: Change) -> bool:
        path, name, new = change.path, change.path.rpartition("/")[2], change.after
        if copy.is_private(path) or is_within(path, hidden):
            return True
        if not new or timeline.trees.find(timeline.sides.work, path):
            return False
        if new.id == EMPTY_FILE.id and (name in moved_away or is_credential_path(path) or copy.has_stand_in_date(path)):
            return True
        stands_for_a_folder = (
            new.is_link and caches.kind_by_name(name, copy.names_beside(path)) and not user_folder.index.has_file(path)
        )
        return bool(stands_for_a_folder) or user_folder.withholds(path)

    return [change for change in changes if not is_private(change)]


def rewritten_by_products(timeline: Timeline, copy: Copy) -> list[Change]:
    """Return the by-products that the agent has just written again with the same bytes, which makes them its work."""
    find, sides = timeline.trees.find, timeline.sides
    found = ((path, find(sides.work, path), find(copy.tree, path)) for path in sorted(copy.rewritten))
    return [Change(path, old, new) for path, old, new in found if new and old != new == find(sides.sandbox, path)]


def without_by_products(changes: Sequence[Change], timeline: Timeline, user_folder: UserFolder) -> list[Change]:
    """Keep only those changes of a set-up or a check that are to tracked files, or to files that the agent changed."""
    files = (change for change in changes if not change.is_folder)
    return [
        change for change in files if user_folder.index.has_file(change.path) or change.path in timeline.agents_paths
    ]
