"""Sorting the agent's changes into those that belong in a patch and those that are only listed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from astra.base.untrusted import paths
from astra.storage.trees.changes import Change, between
from astra.storage.trees.patch import patch
from astra.workbench.guard import ignore_rules
from astra.workbench.guard.index import Index, folders_above
from astra.workbench.history.timeline import Timeline


def patch_of(timeline: Timeline, changes: Sequence[Change] | None = None) -> Iterator[bytes]:
    """Yield a patch for `git apply`, without the files that git ignores and the changes that are held back."""
    changes = timeline.changes(timeline.checkpoints) if changes is None else changes
    left_out = ignored(timeline, changes) | held(timeline)
    return patch(timeline.trees, (change for change in changes if change.path not in left_out))


def held(timeline: Timeline) -> set[str]:
    """Return the paths that are held back until `astra apply`.

    With `--copy` all changes wait, so none counts as held.
    """
    sides = timeline.sides
    return {change.path for change in between(timeline.trees, sides.base, sides.work)} if timeline.syncs_out else set()


def ignored(timeline: Timeline, changes: Sequence[Change]) -> set[str]:
    """Return the untracked files among `changes` that the project's present rules, or the user's own, ignore."""
    files = [
        (change.path, entry) for change in changes if not change.is_folder and (entry := change.after or change.before)
    ]
    if not files:
        return set()
    store, tree = timeline.trees, timeline.checkpoints[-1].after
    workspace, file_paths = Path(timeline.session.header.workspace or ""), [path for path, _ in files]
    index = Index.for_paths(workspace, file_paths)
    excludes = {
        prefix[:-1]: paths.read(checkout.common_dir, "info/exclude") or b""
        for prefix, checkout in index.checkouts.items()
        if checkout and checkout.top.is_relative_to(workspace)
    }
    rule_files = []
    for path in (f"{folder}/.gitignore".lstrip("/") for folder in folders_above(file_paths)):
        # An undo, or the agent itself, may have removed the rules under which a file was made.
        if entry := store.find(tree, path) or next((c.after or c.before for c in changes if c.path == path), None):
            rule_files.append((path, entry))
    matching = ignore_rules.ignored(files, ignore_rules.rules_of(store, rule_files, excludes), workspace)
    return {path for path in matching if not index.has_file(path)}
