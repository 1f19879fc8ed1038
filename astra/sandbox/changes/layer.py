"""Following what changes in a container's own filesystem and its volumes.

The engine's diff call takes seconds on some storage drivers, misses volumes, and cannot tell one step from the next.
"""

from collections.abc import Callable, Sequence

from astra.sandbox.changes import listing
from astra.sandbox.changes.listing import ChangedPaths, Listing
from astra.sandbox.changes.overlay import EngineDiff, Overlay
from astra.sandbox.exec.shell import Shell

_MAX_SCAN_ROOTS = 30


class Layer:
    """Follows the changes to the files under `root`, which is the root filesystem or one volume.

    A scan lists the files with `find`, and compares them with the previous listing. `since` is the change time after
    which a change counts. `first` narrows what is listed at the start.
    """

    def __init__(
        self, root_shell: Shell, root: str, skip: Sequence[str], since: bytes, first: Sequence[str] = ()
    ) -> None:
        self.root = root
        self.changed = False
        """Whether any scan has found a change."""
        self._skip = skip
        self._since = since
        self._listing = self.list_now(root_shell, first)

    def list_now(self, root_shell: Shell, roots: Sequence[str] = ()) -> Listing:
        """List the files under `roots`, or all of them, as they are now."""
        return listing.parse(listing.list_files(root_shell, roots or [self.root], self._skip))

    def scan(self, root_shell: Shell) -> ChangedPaths:
        """Return what has changed since the last scan."""
        return self._compare(self._listing, self.list_now(root_shell))

    def size(self, root_shell: Shell | None = None, *, everything: bool = False) -> int:
        """Return the apparent size of the new files, or of `everything`. Without a shell, the last scan is used."""
        files = self.list_now(root_shell) if root_shell else self._listing
        since = b"" if everything else self._since
        return sum(int(entry.split()[2]) for entry in files.values() if listing.change_time(entry) > since)

    def _compare(self, before: Listing, after: Listing) -> ChangedPaths:
        changed = listing.compare(before, after, self._since)
        for path in before.keys() - after.keys():
            del self._listing[path]
        self._listing |= after
        self.changed |= bool(changed)
        return changed


class OverlayLayer(Layer):
    """A root filesystem of which a scan lists only the top-level folders that have been written to, most often none.

    `in_image` gives the listing of some folders as the image has them, and is asked for each when it first changes.
    That may take a container, so /tmp, which changes most and is small, is listed at the start.
    """

    def __init__(
        self,
        root_shell: Shell,
        skip: Sequence[str],
        since: bytes,
        overlay: Overlay | EngineDiff,
        in_image: Callable[[list[str]], Listing],
    ) -> None:
        super().__init__(root_shell, "/", skip, since, first=["/tmp"])
        self._overlay, self._in_image = overlay, in_image
        self._listed_roots = {"/tmp"}
        """The paths whose whole content is in `_listing`."""
        self._fingerprints = overlay.fingerprints(root_shell, skip)

    def scan(self, root_shell: Shell) -> ChangedPaths:
        fingerprints, changed = self._overlay.fingerprints(root_shell, self._skip), ChangedPaths()
        if roots := sorted({root for root, _ in fingerprints.items() ^ self._fingerprints.items()}):
            roots = roots if len(roots) <= _MAX_SCAN_ROOTS else [self.root]
            changed = self._compare(self._previous_listing(roots), self.list_now(root_shell, roots))
        self._fingerprints = fingerprints
        return changed

    def _previous_listing(self, roots: list[str]) -> Listing:
        """Return the files under `roots` as of the last scan, or from the image where no scan has been yet."""
        unlisted = [root for root in roots if root not in self._listed_roots]
        if unlisted and self.root not in self._listed_roots:
            in_image = self._in_image(unlisted)
            superseded = listing.within(in_image, self._listed_roots)
            self._listing |= {path: entry for path, entry in in_image.items() if path not in superseded}
            self._listed_roots.update(unlisted)
        return listing.within(self._listing, roots)
