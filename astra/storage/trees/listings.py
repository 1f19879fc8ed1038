"""The names in a folder and in all those beneath it, kept up to date while other programs change them."""

import errno
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from astra.base.untrusted import paths
from astra.cancel import Cancel
from astra.errors import StorageError
from astra.storage.trees import live
from astra.storage.trees.rules import MAX_DEPTH, MAX_PATHS, TOO_DEEP, TOO_MANY, Filter
from astra.storage.trees.stamps import Listing, list_folder
from astra.storage.trees.watcher import Watcher


class Listings:
    """Folders go by their prefix, which is "" for the root and else the path with a slash after it."""

    def __init__(self, root: Path, rules: Filter) -> None:
        self.root = root
        self.folders: dict[str, Listing] = {}
        self.skipped: set[str] = set()
        """The prefixes that the filter keeps out."""
        self.unreadable: dict[str, str] = {}
        """The prefixes that could not be listed, each with the reason."""
        self.relisted: set[str] = set()
        """The prefixes that were listed again, changed or not. Whoever records the folder empties this."""
        self.rewritten: set[str] = set()
        """The files that have another stamp than before. Whoever records the folder empties this too."""
        self._filter = rules
        self._watcher = Watcher(root)
        self._changed: set[str] = set()
        self._doubted: set[str] = set()
        self.paths = 0
        self._listed_root: tuple[int, int] | None = None
        """Which folder the listings are of, if the last refresh got to its end."""

    def refresh(self, cancel: Cancel, *, everything: bool = False) -> set[str]:
        """List what may have changed, and return the prefixes of the folders that have."""
        events, listed = self._watcher.drain(), self._listed_root
        self._changed, self._listed_root = set(), None
        root = _identity(self.root)  # The watches stay with a folder that has been moved away.
        if everything or not (events and root and root == listed):
            self._relist("", None, cancel)
        else:
            for prefix in sorted(events.changed | self._doubted):
                if prefix in self.folders and prefix not in events.renewed:
                    self._relist(prefix, events.renewed, cancel)
        self._doubted, self._listed_root = set(), root
        return self._changed

    def links(self) -> set[str]:
        return {prefix + name for prefix, listing in self.folders.items() for name in listing.links}

    def mark_stale(self, path: str) -> None:
        """Have the folder that holds `path` listed again. A write through a hard link raises no event there."""
        self._doubted.add(parent_of(f"{path}/"))

    def close(self) -> None:
        self._watcher.close()

    def _relist(self, prefix: str, renewed: Set[str] | None, cancel: Cancel) -> None:
        try:
            with paths.open_folder(self.root, prefix) as descriptor:
                self._visit(descriptor, prefix, renewed, cancel)
        except OSError as error:
            if not prefix:
                raise StorageError(f"Cannot read {self.root}: {error.strerror}. Check its permissions.") from error
            self._lose(prefix, error)

    def _visit(self, descriptor: int, prefix: str, renewed: Set[str] | None, cancel: Cancel) -> None:
        """With no set of `renewed` folders, all beneath this one are listed too."""
        cancel.check()
        if renewed is None:
            self._watcher.add(prefix)
        listing = list_folder(descriptor)
        self._keep(prefix, listing)
        enters = self._filter.enters(prefix, listing, self.folders[parent_of(prefix)])
        self._set_skipped(prefix, not enters)
        for name in listing.folders:
            child = f"{prefix}{name}/"
            if not enters:
                self._forget(child)
            elif self._filter.skips(child[:-1], listing):
                if child not in self.skipped or child in self.folders:
                    self._forget(child)
                    self._set_skipped(child, True)
            elif renewed is None or child in renewed or child not in self.folders or child in self.skipped:
                self._enter(descriptor, name, child, cancel)

    def _enter(self, parent: int, name: str, prefix: str, cancel: Cancel) -> None:
        try:
            if prefix.count("/") > MAX_DEPTH:
                raise OSError(errno.E2BIG, TOO_DEEP)
            if self.paths > MAX_PATHS and prefix not in self.folders:
                raise OSError(errno.E2BIG, TOO_MANY)
            with live.subfolder(parent, name) as descriptor:
                self._visit(descriptor, prefix, None, cancel)
        except OSError as error:
            self._lose(prefix, error)

    def _keep(self, prefix: str, listing: Listing) -> None:
        old, self.folders[prefix] = self.folders.get(prefix), listing
        self.relisted.add(prefix)
        if listing != old:
            self._changed.add(prefix)
            self.paths += _count(listing) - _count(old)
            self.unreadable.pop(prefix, None)
            if old:
                self.rewritten.update(prefix + n for n, now in listing.stamps.items() if old.stamps.get(n, now) != now)
                for name in old.folders.keys() - listing.folders.keys():
                    self._forget(f"{prefix}{name}/")

    def _lose(self, prefix: str, error: OSError) -> None:
        reason = error.strerror if error.errno == errno.E2BIG else f"unreadable ({error.strerror})"
        if self.unreadable.get(prefix) != reason:
            self._forget(prefix)
            self._changed.add(parent_of(prefix))
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                self.unreadable[prefix] = reason or ""

    def _forget(self, prefix: str) -> None:
        self.skipped.discard(prefix)
        self.unreadable.pop(prefix, None)
        if listing := self.folders.pop(prefix, None):
            self._changed.add(prefix)
            self.paths -= _count(listing)
            for name in listing.folders:
                self._forget(f"{prefix}{name}/")

    def _set_skipped(self, prefix: str, is_skipped: bool) -> None:
        if is_skipped != (prefix in self.skipped):
            self.skipped ^= {prefix}
            self._changed.add(prefix)


def parent_of(prefix: str) -> str:
    return prefix[: prefix.rfind("/", 0, -1) + 1]


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := folder.stat()).st_dev, status.st_ino
    return None


def _count(listing: Listing | None) -> int:
    return len(listing.stamps) + len(listing.folders) if listing else 0
