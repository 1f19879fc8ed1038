"""Scanning the user's folder, without the parts that the sandbox must not get."""

import os
import time
from collections.abc import Callable, Set
from contextlib import suppress
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.cancel import Cancel
from astra.storage.trees import live, objects
from astra.storage.trees.listings import parent_of
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.rules import Filter, Verdict, is_within
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.stamps import Listing
from astra.workbench.guard import caches, names
from astra.workbench.guard.budget import Budget
from astra.workbench.guard.credentials import holds_credential, is_credential_path
from astra.workbench.guard.index import Index
from astra.workbench.guard.links import destinations
from astra.workbench.history.timeline import Timeline


class UserFolder(Filter):
    """Keeps a tree of the user's folder.

    The tree has no untracked credential, no dependency or cache folder, no git directory, and no data past the size
    budget. `expose` are the credentials that the user lets in, and `excluded` are astra's own files.
    `is_by_agent` says whether a file counts as the agent's, although no checkpoint says so yet.
    """

    def __init__(
        self, root: Path, timeline: Timeline, expose: Set[str], excluded: Set[str], is_by_agent: Callable[[str], bool]
    ) -> None:
        self.root = root
        self.tree = EMPTY
        self.scanned_at = 0
        """When the last scan began, in nanoseconds."""
        self._is_by_agent = is_by_agent
        self.index = Index(root)
        self._timeline, self._store, self._expose, self.excluded = timeline, timeline.trees, expose, excluded
        self._scanner = Scanner(self._store, timeline.session.id, root, self)
        self.listings = self._scanner.listings
        self.budget = Budget(self.listings, self.index)
        self.changed: set[str] = set()
        """The prefixes of the folders that have changed since the last scan."""
        self._credential_targets: set[str] = set()
        """The paths that a link with a credential's name leads to."""
        self._hidden_link_targets: dict[str, set[str]] = {}
        """By prefix, the names of the files that are hidden because such a link leads to them."""

    @property
    def hidden(self) -> set[str]:
        """The paths of the credentials that the last scan found."""
        listed = (
            (prefix, found) for prefix, found in self._hidden_link_targets.items() if prefix in self.listings.folders
        )
        return self._scanner.hidden | {prefix + name for prefix, found in listed for name in found}

    @property
    def unread(self) -> dict[str, str]:
        """The paths that the last scan could not read, with the reasons."""
        return self._scanner.unread

    @property
    def revision(self) -> int:
        return self._scanner.revision

    @property
    def checkouts(self) -> list[Checkout]:
        return [checkout for checkout in self.index.checkouts.values() if checkout]

    def refresh(self, cancel: Cancel, *, everything: bool = False) -> bool:
        """List the folder again without reading its files, and return whether `scan` has anything new to read."""
        self.changed |= self._scanner.refresh(cancel, everything=everything)
        tracking_changed = self.index.refresh(self.listings.folders.keys())
        if taken_for_caches := tracking_changed & self.listings.skipped:
            for prefix in taken_for_caches:
                self.listings.mark_stale(prefix[:-1])
            self.changed |= self._scanner.refresh(cancel)
        self._scanner.invalidate(tracking_changed)
        self.changed |= tracking_changed
        return not self._scanner.is_recorded

    def scan(self, cancel: Cancel, *, everything: bool = False) -> str:
        """Record the folder as a tree, and return that.

        With `everything`, check each file and not just the watcher's events.
        """
        began = time.time_ns()
        if self.refresh(cancel, everything=everything):
            linked, omits_more = self._credential_destinations(), self.budget.update(self.changed)
            if omits_more or linked != self._credential_targets:
                self._scanner.invalidate(list(self.listings.folders))
            self.changed, self._credential_targets = set(), linked
            self.tree, self.scanned_at = self._scanner.record(self._timeline.sides.base, cancel), began
        return self.tree

    def withholds(self, path: str) -> bool:
        """Whether the user has something at or above `path` that the sandbox is not given."""
        if is_within(path, self.excluded) or (is_within(path, self.budget.omitted) and self._has_file(path)):
            return True
        prefix = f"{path}/"
        while prefix and prefix not in self.listings.skipped:
            prefix = parent_of(prefix)
        return bool(prefix)

    def is_credential(self, path: str) -> bool:
        """Read the start of a file that the scan left out, and judge it. An unreadable file counts as a credential."""
        head = paths.read(self.root, path, objects.CHUNK_SIZE)
        return head is None or self.vet(path, head) != "plain" or is_within(path, self._credential_targets)

    def close(self) -> None:
        self._scanner.close()

    def skips(self, path: str, parent: Listing) -> bool:
        name = path.rpartition("/")[2]
        if names.is_git(name) or path in self.excluded:
            return True
        return bool(caches.kind_by_name(name, parent.stamps)) and not self._belongs_to_project(path)

    def enters(self, prefix: str, listing: Listing, parent: Listing) -> bool:
        self.index.note(prefix, has_git=".git" in listing.folders or ".git" in listing.stamps)
        is_bare_repository = "HEAD" in listing.stamps and names.is_git_directory(listing.names)
        has_evidence = is_bare_repository or caches.kind_by_content(listing.names)
        return not (prefix and has_evidence) or self._belongs_to_project(prefix[:-1])

    def left_out(self, prefix: str, listing: Listing) -> Set[str]:
        found = {".git", *(path[len(prefix) :] for path in self.excluded if path.startswith(prefix))}
        for name in listing.links:  # A link may stand for a dependency or cache folder.
            if caches.kind_by_name(name, listing.stamps) and not self.index.has_file(prefix + name):
                found |= set() if self._store.find(self._timeline.sides.base, prefix + name) else {name}
        self._hidden_link_targets.pop(prefix, None)
        if self._credential_targets and (
            secret := {n for n in self.doubtful(prefix, listing) if self._is_credential_target(prefix + n)}
        ):
            self._hidden_link_targets[prefix] = secret
            found |= secret
        if self.budget.omitted:
            untracked = listing.stamps.keys() - self.index.files_in(prefix)
            omitted = {name for name in untracked if is_within(prefix + name, self.budget.omitted)}
            found |= omitted and omitted - self._store.entries_at(self._timeline.sides.base, prefix).keys()
        return found

    def doubtful(self, prefix: str, listing: Listing) -> Set[str]:
        untracked = listing.stamps.keys() - self.index.files_in(prefix)
        return {name for name in untracked if not self._is_exposed(prefix + name)} if self._expose else untracked

    def vet(self, path: str, head: bytes) -> Verdict:
        """Hide a credential, unless the agent wrote it and the user has not edited it since."""
        if not (is_credential_path(path) or holds_credential(head)):
            return "plain"
        is_allowed = self._is_by_agent(path) or (
            self._is_unchanged_since_sync(path, head) and path in self._timeline.agents_paths
        )
        return "allowed" if is_allowed else "hidden"

    def _is_unchanged_since_sync(self, path: str, head: bytes) -> bool:
        synced = self._store.find(self._timeline.sides.base, path)
        if not synced or synced.is_folder or next(self._store.chunks(synced.id)) != head:
            return False
        if len(head) < objects.CHUNK_SIZE:
            return True
        parent, _, name = path.rpartition("/")
        with suppress(OSError), paths.open_folder(self.root, parent) as folder:
            return live.identify(folder, name, os.lstat(name, dir_fd=folder)).id == synced.id
        return False

    def _belongs_to_project(self, folder: str) -> bool:
        """Whether the folder holds tracked or already synced files. Then it is copied even if it looks like a cache."""
        return self.index.has_folder(f"{folder}/") or self._store.holds_files(self._timeline.sides.base, folder)

    def _is_exposed(self, path: str) -> bool:
        return "." in self._expose or is_within(path, self._expose)

    def _is_credential_target(self, path: str) -> bool:
        return is_within(path, self._credential_targets) and path not in self._timeline.agents_paths

    def _credential_destinations(self) -> set[str]:
        """Return all that credential links lead to or once led to, so that removing a link reveals nothing."""
        named = (link for link in self.listings.links() if is_credential_path(link) and not self._is_exposed(link))
        links = (link for link in named if link not in self._timeline.agents_paths or self.index.has_file(link))
        return self._credential_targets | {path for link in links for path in destinations(self.root, link)}

    def _has_file(self, path: str) -> bool:
        listing = self.listings.folders.get(prefix := parent_of(f"{path}/"))
        return bool(listing and path[len(prefix) :] in listing.stamps)
