"""The changes that programs on the host would act on unasked, and which are therefore held until `astra apply`."""

from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from astra.base.untrusted.checkout import Checkout
from astra.storage.trees.changes import Change
from astra.storage.trees.listings import Listings, parent_of
from astra.storage.trees.rules import is_within, parents_and_self
from astra.storage.trees.store import Store
from astra.workbench.guard import caches, names
from astra.workbench.guard.credentials import is_credential_path
from astra.workbench.guard.folding import fold
from astra.workbench.guard.hooks import configured_paths
from astra.workbench.guard.links import destinations


def held_paths(
    store: Store, work: str, changes: Sequence[Change], listings: Listings, checkouts: Iterable[Checkout]
) -> set[str]:
    """Return the paths among `changes` to hold.

    `work` is the tree after the changes, and `listings` the user's folder.
    """
    protected = _protected(listings.root, listings, checkouts)
    # A link with a credential's name is what hides its target, so the links on the way to that are held too.
    hiding = (link for link in listings.links() if is_credential_path(link))
    hidden = {fold(path) for link in hiding for path in (link, *destinations(listings.root, link))}
    on_the_way = {part for path in protected | hidden for part in parents_and_self(path)}
    repositories: dict[str, bool] = {}

    def is_in_a_git_directory(path: str) -> bool:
        """Count the names on both sides, since the agent's files and the user's could together form a git directory."""
        for part in parents_and_self(path):
            if fold(part.rpartition("/")[2]) in names.GIT_DIRECTORY_PARTS:
                if (prefix := parent_of(f"{part}/")) not in repositories:
                    theirs = listings.folders[prefix].names if prefix in listings.folders else ()
                    repositories[prefix] = names.is_git_directory([*store.entries_at(work, prefix), *theirs])
                if repositories[prefix]:
                    return True
        return False

    def is_held(change: Change) -> bool:
        path, folded = change.path, fold(change.path)
        if names.is_auto_run_path(path) or is_within(folded, protected) or is_in_a_git_directory(path):
            return True
        if folded in on_the_way and any(entry and entry.is_link for entry in (change.before, change.after)):
            return True
        # A new marker such as `CACHEDIR.TAG` would make later sessions take the user's folder for a cache.
        return not change.before and caches.is_marker(path.rpartition("/")[2])

    return with_dependants(changes, {change.path for change in changes if is_held(change)})


def with_dependants(changes: Sequence[Change], held: Set[str]) -> set[str]:
    """Add to `held` the changes that depend on it: those beneath a held path, and removals of folders above one."""
    above = {part for path in held for part in parents_and_self(path)[:-1]}
    removed = {c.path for c in changes if c.path in above and not (c.after and c.after.is_folder)}
    return removed | {change.path for change in changes if is_within(change.path, held)}


def _protected(workspace: Path, listings: Listings, checkouts: Iterable[Checkout]) -> set[str]:
    """Return the folded paths that git's config names, and all the paths that a protected link leads to."""
    configured = {path for checkout in checkouts for path in configured_paths(checkout, workspace)}
    protected = {fold(form) for path in configured for form in (path, *destinations(workspace, path))}
    links = listings.links()
    while due := {link for link in links if names.is_auto_run_path(link) or is_within(fold(link), protected)}:
        links -= due
        protected |= {fold(form) for link in due for form in destinations(workspace, link)}
    return protected
