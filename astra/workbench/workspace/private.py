"""The files that only the sandbox has, which are the difference between a copy's `work` and `sandbox` trees."""

from collections.abc import Iterator

from astra.storage.trees.changes import Change, between, outermost, reverse
from astra.storage.trees.copies import with_changes, with_subtrees
from astra.storage.trees.objects import EMPTY, Entry
from astra.storage.trees.rules import git_folder, is_within
from astra.storage.trees.store import Store
from astra.workbench.guard import caches, names
from astra.workbench.history.timeline import Sides


def dependency_folders(store: Store, sides: Sides) -> list[str]:
    """Return the sandbox's dependency folders in order of path, without those that lie in another."""

    def search(prefix: str, work: str, sandbox: str) -> Iterator[str]:
        ours, siblings = store.entries(work), store.entries(sandbox)
        for name, entry in sorted(siblings.items()):
            shared = ours.get(name)
            if entry.is_folder and entry != shared and not names.is_git(name):
                kind = caches.kind_by_name(name, siblings) or caches.kind_by_content(store.entries(entry.id))
                if kind == "dependencies" and not store.holds_files(work, name):
                    yield prefix + name
                else:
                    yield from search(f"{prefix}{name}/", shared.id if shared and shared.is_folder else EMPTY, entry.id)

    return list(search("", sides.work, sides.sandbox))


def git_directories(store: Store, sides: Sides) -> dict[str, Entry]:
    """Return the sandbox's `.git` folders by path, without those inside other private folders."""
    differences = outermost(store, sides.work, sides.sandbox)
    return {path: new for path, _, new in differences if new and new.is_folder and path.rpartition("/")[2] == ".git"}


def by_products(store: Store, sides: Sides) -> list[Change]:
    """Return the changes that only set-up or a check made, outside dependency folders and git directories."""
    apart = {*dependency_folders(store, sides), *sides.hidden}
    differences = between(store, sides.work, sides.sandbox)
    return [change for change in differences if not (is_within(change.path, apart) or names.is_git_path(change.path))]


def installed_since(store: Store, owner: str, sides: Sides, sandbox: str) -> str:
    """Return a tree of the private files that a setup has written since the copy had the tree `sandbox`."""
    made = {change.path for change in between(store, sandbox, sides.sandbox)}
    folders = set(dependency_folders(store, sides))
    files = [
        change
        for change in between(store, sides.work, sides.sandbox)
        if is_within(change.path, folders) or (change.path in made and not (change.before or git_folder(change.path)))
    ]
    return with_changes(store, owner, EMPTY, files)


def with_installed(store: Store, owner: str, sides: Sides, files: str) -> str:
    """Return the `sandbox` tree with a setup's `files` in place of its dependency folders and by-products."""
    clean = with_changes(store, owner, sides.sandbox, reverse(by_products(store, sides)))
    bare = with_subtrees(store, owner, clean, dict.fromkeys(dependency_folders(store, sides)))
    added = {path: new for path, old, new in outermost(store, sides.work, files) if new and not old}
    return with_subtrees(store, owner, bare, {path: entry for path, entry in added.items() if path not in sides.hidden})


def with_private(store: Store, owner: str, tree: str, work: str, sandbox: str) -> str:
    """Return `tree` plus the files that `sandbox` has and `work` lacks. Where both have a path, `tree` wins."""
    added = {path: new for path, old, new in outermost(store, work, sandbox) if new and not old}
    private = with_subtrees(store, owner, EMPTY, added)
    return with_subtrees(
        store, owner, tree, {path: new for path, old, new in outermost(store, tree, private) if not old}
    )
