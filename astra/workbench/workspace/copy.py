"""The session's copy on the host. The sandbox can write anything there, so nothing in it is trusted."""

import os
import shutil
import stat
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress

from astra.base.files import grant_owner_access, remove_tree
from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.storage.trees.changes import Change
from astra.storage.trees.checkout import FolderBuilder
from astra.storage.trees.listings import parent_of
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.rules import Filter, is_within, parents_and_self
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.stamps import Listing, changed_since, unpack
from astra.storage.trees.writer import write
from astra.workbench.guard import caches, names
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.file_source import LONG_AGO, UserFileSource
from astra.workbench.workspace.folder import UserFolder
from astra.workbench.workspace.slots import Slot, SlotStatus

_MAX_LOCKED_DEPTH = 8
"""How many levels of unreadable folders, one inside the other, a full scan opens."""


class Copy(Filter):
    """Scans, fills and writes the copy.

    Its tree has everything but the cache folders, so the session can be rebuilt from that tree in any folder.
    """

    def __init__(self, slot: Slot, timeline: Timeline, user_folder: UserFolder) -> None:
        self.slot, self.root = slot, slot.root
        self._timeline, self._store, self._user_folder = timeline, timeline.trees, user_folder
        self._scanner = Scanner(self._store, timeline.session.id, self.root, self)
        self._listings = self._scanner.listings
        self._dependencies: set[str] = set()
        self.tree = EMPTY
        """The tree that the last scan found."""
        self.rewritten: set[str] = set()
        """The files that were written between the last two scans, even if their content stayed the same."""
        self._checkout: FolderBuilder | None = None

    @property
    def is_live(self) -> bool:
        """Whether the folder holds this session's files, perhaps with changes that are not recorded yet."""
        status = self.slot.status
        return status.busy and status.session == self._timeline.session.id and self.root.is_dir()

    @property
    def unread(self) -> dict[str, str]:
        """The paths that the last scan could not read, with the reasons."""
        return self._scanner.unread

    @property
    def is_recorded(self) -> bool:
        return self._scanner.is_recorded

    @property
    def revision(self) -> int:
        return self._scanner.revision

    @property
    def written(self) -> int:
        """How many files `fill` has written so far. Any thread may read this."""
        return self._checkout.written if self._checkout else 0

    def fill(self, tree: str, owner: tuple[int, int], cancel: Cancel) -> None:
        """Make the folder hold `tree` and nothing of any other session. `owner` is the sandbox's user and group."""
        session, last = self._timeline.session.id, self.slot.status
        status = SlotStatus(session, busy=False, filled_at=last.filled_at, owner=str(owner))
        if last.owner != status.owner:
            remove_tree(self.root)
        is_inherited = last.session != session or not self.root.is_dir()
        self.slot.mark(status._replace(session="" if is_inherited else session))
        self.slot.folder.chmod(0o700)  # No other user of the host may reach a setuid file that the sandbox makes.
        self.root.mkdir(parents=True, exist_ok=True)
        self.root.chmod(0o755)
        new_owner = owner if os.geteuid() == 0 else None
        if new_owner:
            os.chown(self.root, *new_owner)
        self._checkout = checkout = FolderBuilder(self._store, self.root, new_owner, cancel)
        self._clear(checkout, last.filled_at if is_inherited else None, cancel)
        have = self._scanner.record(EMPTY, cancel)
        for path in self.unread:
            checkout.discard(path)
        checkout.change(have, tree, UserFileSource(self._user_folder, self._timeline, keeps_times=is_inherited))
        checkout.finish()
        self._scanner.refresh(cancel)
        self.tree = self._scanner.record(tree, cancel, trust=True)
        self.slot.mark(status._replace(busy=True, filled_at=time.time_ns() if is_inherited else last.filled_at))

    def refresh(self, cancel: Cancel, *, everything: bool = False) -> set[str]:
        """List the copy again without reading its files. Returns the prefixes of the project's folders that changed."""
        if not os.access(self.root, os.R_OK | os.X_OK):
            self.root.chmod(0o755)
        changed = self._scanner.refresh(cancel, everything=everything)
        return {prefix for prefix in changed if not self.is_private(prefix[:-1])}

    def scan(self, previous: str, cancel: Cancel, *, everything: bool = False) -> str:
        """Record the copy as a tree, and return that.

        With `everything`, as before a verdict or a stop, check each file, and restore any read permission that the
        sandbox has removed.
        """
        self.refresh(cancel, everything=everything)
        self.rewritten = set(self._listings.rewritten)
        self.tree = self._scanner.record(previous, cancel)
        for _ in range(_MAX_LOCKED_DEPTH if everything else 0):
            if not sum(map(self._make_readable, self.unread)):
                break
            self.refresh(cancel, everything=True)
            self.tree = self._scanner.record(previous, cancel)
        return self.tree

    def is_private(self, path: str) -> bool:
        """Whether `path` is, or lies in, a git directory, a dependency folder or a cache folder."""
        return names.is_git_path(path) or is_within(path, self._dependencies) or self.is_cache(path)

    def is_cache(self, path: str) -> bool:
        return any(f"{part}/" in self._listings.skipped for part in parents_and_self(path))

    def names_beside(self, path: str) -> Container[str]:
        """Return the names of the files and links in the folder that holds `path`."""
        listing = self._listings.folders.get(parent_of(f"{path}/"))
        return listing.stamps if listing else ()

    def date_stand_ins(self, stand_ins: Iterable[str]) -> None:
        """Give the stand-ins a fixed old date, by which they can be recognised after the agent has renamed them."""
        for path in stand_ins:
            parent, _, name = path.rpartition("/")
            with suppress(OSError), paths.open_folder(self.root, parent) as folder:
                os.utime(name, ns=(LONG_AGO, LONG_AGO), dir_fd=folder, follow_symlinks=False)

    def has_stand_in_date(self, path: str) -> bool:
        listing = self._listings.folders.get(prefix := parent_of(f"{path}/"))
        found = listing and listing.stamps.get(path[len(prefix) :])
        return bool(found and unpack(found).mtime_ns == LONG_AGO)

    def write(self, changes: Sequence[Change], draft: str) -> dict[str, str]:
        """Make the changes, and return the paths that could not be written, with the reasons.

        A cache or a special file that is in the way of a change is removed first.
        """
        removed = {c.path for c in changes if c.before and c.before.is_folder and not (c.after and c.is_folder)}
        made = {c.path for c in changes if c.after and not c.before}
        if removed or any(map(self.is_cache, made)):
            self.refresh(Cancel())
            for path in [path for path in self._outside_any_tree() if is_within(path, removed) or path in made]:
                parent, _, name = path.rpartition("/")
                # The sandbox may be running, and unlike `chmod -R`, these calls lose no race against a link.
                with suppress(OSError, RecursionError), paths.open_folder(self.root, parent) as folder:
                    is_folder = f"{path}/" in self._listings.skipped
                    shutil.rmtree(name, dir_fd=folder) if is_folder else os.unlink(name, dir_fd=folder)
        failures = write(self._store, self.root, changes, draft)
        for path in failures:
            self._listings.mark_stale(path)
        return failures

    def mark_idle(self) -> None:
        """Let another session reuse the folder, unless it has files that could not be recorded."""
        if self.is_live and not self.unread:
            self.slot.mark(self.slot.status._replace(busy=False))

    def close(self) -> None:
        self._scanner.close()
        self.slot.release()

    def skips(self, path: str, parent: Listing) -> bool:
        return self._kind(path, caches.kind_by_name(path.rpartition("/")[2], parent.stamps)) == "cache"

    def enters(self, prefix: str, listing: Listing, parent: Listing) -> bool:
        path = prefix[:-1]
        evidence = caches.kind_by_name(path.rpartition("/")[2], parent.stamps) or caches.kind_by_content(listing.names)
        kind = self._kind(path, evidence) if prefix else None
        (self._dependencies.add if kind == "dependencies" else self._dependencies.discard)(path)
        return kind != "cache"

    def _kind(self, path: str, evidence: caches.Kind | None) -> caches.Kind | None:
        """Return `evidence`, unless the folder lies in a private one or holds tracked or already synced files."""
        if not evidence or names.is_git_path(path) or is_within(path.rpartition("/")[0], self._dependencies):
            return None
        belongs_to_project = self._store.holds_files(self._timeline.sides.work, path)
        return None if belongs_to_project or self._user_folder.index.has_folder(f"{path}/") else evidence

    def _clear(self, checkout: FolderBuilder, since: int | None, cancel: Cancel) -> None:
        """Remove the caches and special files of another session, and all that it changed after the time `since`.

        `since` is None if this session used the folder last. Then the folder is only made readable.
        """
        self._scanner.refresh(cancel)
        if self._listings.unreadable:
            grant_owner_access(self.root)
            self._scanner.refresh(cancel, everything=True)
        if since is not None:
            leftovers = list(self._outside_any_tree())
            for prefix, listing in self._listings.folders.items():
                leftovers += (prefix + name for name in changed_since(listing, since))
                leftovers += (prefix + name for name, mode in listing.folders.items() if mode & stat.S_ISGID)
            for path in leftovers:
                checkout.discard(path)
            self._scanner.refresh(cancel)

    def _make_readable(self, path: str) -> bool:
        """Add read permission, and return whether that changed the mode.

        ValueError and NotImplementedError mean that the path has just become a link.
        """
        parent, _, name = path.rpartition("/")
        with suppress(OSError, ValueError, NotImplementedError), paths.open_folder(self.root, parent) as folder:
            mode = os.lstat(name, dir_fd=folder).st_mode
            if (wanted := mode | (0o500 if stat.S_ISDIR(mode) else 0o400)) != mode:
                os.chmod(name, stat.S_IMODE(wanted), dir_fd=folder, follow_symlinks=False)
                return True
        return False

    def _outside_any_tree(self) -> Iterator[str]:
        """Yield the cache folders and special files, which no scan records."""
        yield from [prefix[:-1] for prefix in self._listings.skipped]
        yield from [prefix + name for prefix, listing in self._listings.folders.items() for name in listing.special]
