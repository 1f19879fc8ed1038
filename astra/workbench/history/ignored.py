"""Sorting the agent's changes into those that belong in a patch and those that are only listed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from astra.base.untrusted import paths
from astra.storage.trees.changes import Change, between
from astra.storage.trees.patch import patch
from astra.storage.trees.rules import parents_and_self
from astra.workbench.guard import ignore_rules
from astra.workbench.guard.index import Index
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
    sides, is_closed = timeline.sides, timeline.session.header.options.get("on_copy")
    return set() if is_closed else {change.path for change in between(timeline.trees, sides.base, sides.work)}


def ignored(timeline: Timeline, changes: Sequence[Change]) -> set[str]:
    """Return the untracked files among `changes` that the project's present rules, or the user's own, ignore."""
    files = [
        (change.path, entry) for change in changes if not change.is_folder and (entry := change.after or change.before)
    ]
    if not files:
        return set()
    store, workspace, tree = (
        timeline.trees,
        Path(timeline.session.header.workspace or ""),
        timeline.checkpoints[-1].after,
    )
    folders = {"", *(part for path, _ in files for part in parents_and_self(path)[:-1])}
    index, excludes, rule_files = Index(workspace), {}, []
    for folder in sorted(folders) if workspace.is_dir() else ():
        index.note(prefix := f"{folder}/".lstrip("/"), has_git=(workspace / folder / ".git").exists())
        if checkout := index.checkouts.get(prefix):
            excludes[folder] = paths.read(checkout.common_dir, "info/exclude") or b""
    for path in (f"{folder}/.gitignore".lstrip("/") for folder in sorted(folders)):
        # An undo, or the agent itself, may have removed the rules under which a file was made.
        if entry := store.find(tree, path) or next((c.after or c.before for c in changes if c.path == path), None):
            rule_files.append((path, entry))
    matching = ignore_rules.ignored(files, ignore_rules.rules_of(store, rule_files, excludes), workspace)
    return {path for path in matching if not index.has_file(path)}
