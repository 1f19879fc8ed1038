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
    """A cache of the listing of each folder beneath `root`.

    Its keys are prefixes: "" for the root, and otherwise the folder's path with a slash after it.
    """

    def __init__(self, root: Path, rules: Filter) -> None:
        self.root = root
        self.folders: dict[str, Listing] = {}
        self.skipped: set[str] = set()
        """The prefixes that the filter keeps out."""
        self.unreadable: dict[str, str] = {}
        """The prefixes that could not be listed, each with the reason."""
        self.relisted: set[str] = set()
        """The prefixes that were listed again, whether or not they changed. The scanner clears this."""
        self.rewritten: set[str] = set()
        """The files whose stamp has changed. The scanner clears this when it records the folder."""
        self._filter = rules
        self._watcher = Watcher(root)
        self._changed: set[str] = set()
        self._stale: set[str] = set()
        self.paths = 0
        """How many paths the listings hold in all."""
        self._listed_root: tuple[int, int] | None = None
        """The device and inode of the root that was listed, or None if the last refresh did not finish."""

    def refresh(self, cancel: Cancel, *, everything: bool = False) -> set[str]:
        """List again the folders that may have changed, and return the prefixes of those that did."""
        events, listed = self._watcher.drain(), self._listed_root
        self._changed, self._listed_root = set(), None
        root = _device_and_inode(self.root)  # If the root was replaced, the watches are still on the old one.
        if everything or not (events and root and root == listed):
            self._relist("", None, cancel)
        else:
            for prefix in sorted(events.changed | self._stale):
                if prefix in self.folders and prefix not in events.renewed:
                    self._relist(prefix, events.renewed, cancel)
        self._stale, self._listed_root = set(), root
        return self._changed

    def links(self) -> set[str]:
        return {prefix + name for prefix, listing in self.folders.items() for name in listing.links}

    def mark_stale(self, path: str) -> None:
        """Have the folder that holds `path` listed again at the next refresh.

        This is for changes that raise no event in that folder, such as a write through a hard link.
        """
        self._stale.add(parent_of(f"{path}/"))

    def close(self) -> None:
        self._watcher.close()

    def _relist(self, prefix: str, renewed: Set[str] | None, cancel: Cancel) -> None:
        try:
            with paths.open_folder(self.root, prefix) as descriptor:
                self._visit(descriptor, prefix, renewed, cancel)
        except OSError as error:
            if not prefix:
                raise StorageError(f"Cannot read {self.root}: {error.strerror}. Check its permissions.") from error
            self._note_failure(prefix, error)

    def _visit(self, descriptor: int, prefix: str, renewed: Set[str] | None, cancel: Cancel) -> None:
        """List one folder, and those of its subfolders that are new or `renewed`.

        If `renewed` is None, every subfolder is listed.
        """
        cancel.check()
        if renewed is None:
            self._watcher.add(prefix)
        listing = list_folder(descriptor)
        self._store_listing(prefix, listing)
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
            self._note_failure(prefix, error)

    def _store_listing(self, prefix: str, listing: Listing) -> None:
        old, self.folders[prefix] = self.folders.get(prefix), listing
        self.relisted.add(prefix)
        if listing != old:
            self._changed.add(prefix)
            self.paths += _path_count(listing) - _path_count(old)
            self.unreadable.pop(prefix, None)
            if old:
                self.rewritten.update(prefix + n for n, now in listing.stamps.items() if old.stamps.get(n, now) != now)
                for name in old.folders.keys() - listing.folders.keys():
                    self._forget(f"{prefix}{name}/")

    def _note_failure(self, prefix: str, error: OSError) -> None:
        """Forget a folder that could not be listed, and mark it unreadable unless it is simply gone."""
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
            self.paths -= _path_count(listing)
            for name in listing.folders:
                self._forget(f"{prefix}{name}/")

    def _set_skipped(self, prefix: str, is_skipped: bool) -> None:
        if is_skipped != (prefix in self.skipped):
            self.skipped ^= {prefix}
            self._changed.add(prefix)


def parent_of(prefix: str) -> str:
    return prefix[: prefix.rfind("/", 0, -1) + 1]


def _device_and_inode(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := folder.stat()).st_dev, status.st_ino
    return None


def _path_count(listing: Listing | None) -> int:
    return len(listing.stamps) + len(listing.folders) if listing else 0
