"""Following what changes in a container's own filesystem and its volumes.

The engine's diff call takes seconds on some storage drivers, misses volumes, and cannot tell one step from the next.
"""

import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from astra.base.files import write_atomically
from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.errors import SandboxError
from astra.sandbox.changes import listing
from astra.sandbox.changes.listing import ChangedPaths, Listing
from astra.sandbox.engine.client import Engine
from astra.sandbox.exec.shell import Shell, scratch_root_shell
from astra.sandbox.spec import Spec

UNTRACKED_PATHS = (
    *("/dev", "/proc", "/sys", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/.dockerenv"),
    *("/sbin/docker-init", "/usr/sbin/docker-init", EXTRA_MOUNTS, WORKSPACE),
)
"""These paths are the engine's, the kernel's or astra's, and are never part of the container's own files."""
_MAX_SCAN_ROOTS = 30


class Layer:
    """Follows the changes to the files under `root`, which is the root filesystem or one volume.

    A scan lists files with `find`, and compares them with the previous listing. `baseline` gives the listing of some
    paths as they were at the change time `since`, and is asked for each when it is first needed.

    Listing everything is slow, so two things narrow a scan. `upper` is the host's folder that takes the writes, if this
    machine can read it, and it shows which top-level folders have changed. Without it, a scan covers the paths that the
    actions' user can write to.
    """

    def __init__(
        self, root: str, skip: Sequence[str], upper: Path | None, since: bytes, baseline: Callable[[list[str]], Listing]
    ) -> None:
        self.root = root
        self.changed = False
        """Whether any scan has found a change."""
        self._skip = skip
        self._upper = upper
        self._since = since
        self._baseline = baseline
        self._listing: Listing = {}
        self._user = ""
        self._writable_paths: list[str] | None = None
        self._writable_cache: Path | None = None
        self._root_has_written = False
        self._listed_roots: set[str] = set()
        """The paths whose whole content is in `_listing`."""
        self._fingerprints = self._fingerprint_upper()

    def list_now(self, root_shell: Shell, roots: Sequence[str] = ()) -> Listing:
        """List the files under `roots`, or all of them, as they are now."""
        return listing.parse(listing.list_files(root_shell, roots or [self.root], self._skip))

    def touched_by_root(self) -> None:
        """Note that root may have changed anything, including which paths the actions can write to."""
        self._root_has_written, self._writable_paths, self._writable_cache = True, None, None

    def expect(self, root_shell: Shell, paths: Iterable[str]) -> None:
        """Note that root is about to write these paths. The next scan is widened only if it would miss them."""
        if self._user and self._fingerprints is None and not self._root_has_written:
            covered = tuple(f"{top.rstrip('/')}/" for top in (*self._skip, *self._writable(root_shell)))
            if all(f"{path}/".startswith(covered) for path in paths):
                return
        self.touched_by_root()

    def limit_to(self, user: str, cache_file: Path | None) -> None:
        """Scan only the paths that `user` can write to. `cache_file` keeps that list for the next start."""
        self._user, self._writable_cache = user, cache_file

    def scan(self, root_shell: Shell) -> ChangedPaths:
        """Return what has changed since the last scan."""
        fingerprints = self._fingerprint_upper()
        changed = ChangedPaths()
        if roots := self._roots_to_scan(root_shell, fingerprints):
            after = self.list_now(root_shell, roots)
            self._use_untouched_as_baseline(roots, after)
            before = self._previous_listing(roots)
            for path in before.keys() - after.keys():
                del self._listing[path]
            self._listing |= after
            changed = listing.compare(before, after, self._since)
        self._fingerprints, self._root_has_written = fingerprints, False
        self.changed |= bool(changed)
        return changed

    def size(self, root_shell: Shell | None = None, *, everything: bool = False) -> int:
        """Return the apparent size of the new files, or of `everything`. Without a shell, the last scan is used."""
        files = (
            self.list_now(root_shell)
            if root_shell
            else self._previous_listing([self.root])
            if everything
            else self._listing
        )
        since = b"" if everything else self._since
        return sum(int(entry.split()[2]) for entry in files.values() if listing.change_time(entry) > since)

    def _use_untouched_as_baseline(self, roots: list[str], now: Listing) -> None:
        """Take a folder in which nothing is new as its own baseline. That saves starting a container to list it."""
        for root in set(roots) - self._listed_roots if self.root not in self._listed_roots else ():
            part = listing.within(now, [root])
            if part and max(map(listing.change_time, part.values())) <= self._since:
                self._listing |= part
                self._listed_roots.add(root)

    def _previous_listing(self, roots: list[str]) -> Listing:
        """Return the files under `roots` as of the last scan, or from the baseline where no scan has been yet."""
        if self.root not in self._listed_roots and (
            unlisted := [root for root in roots if root not in self._listed_roots]
        ):
            baseline = self._baseline(unlisted)
            superseded = listing.within(baseline, self._listed_roots)
            self._listing |= {path: entry for path, entry in baseline.items() if path not in superseded}
            self._listed_roots.update(unlisted)
        return listing.within(self._listing, roots)

    def _roots_to_scan(self, root_shell: Shell, fingerprints: dict[str, int] | None) -> list[str]:
        """Return the paths that may have changed. Where the upper folder can be read, there are most often none."""
        if fingerprints is None or self._fingerprints is None:
            writable = self._writable(root_shell) if self._user and not self._root_has_written else [self.root]
            return [self.root] if len(writable) > _MAX_SCAN_ROOTS else writable
        # Some drivers mark a deleted name with this prefix.
        names = {name.removeprefix(".wh.") for name, _ in fingerprints.items() ^ self._fingerprints.items()}
        if len(names) > _MAX_SCAN_ROOTS:
            return [self.root]
        return sorted({posixpath.join(self.root, name) for name in names} - set(self._skip))

    def _writable(self, root_shell: Shell) -> list[str]:
        if self._writable_paths is None:
            if (cache_file := self._writable_cache) and cache_file.exists():
                self._writable_paths = list(json.loads(cache_file.read_bytes()))
            else:
                self._writable_paths = listing.writable(root_shell, self._skip, self._user)
                if cache_file:
                    write_atomically(cache_file, json.dumps(self._writable_paths).encode())
        return self._writable_paths

    def _fingerprint_upper(self) -> dict[str, int] | None:
        """Hash each top-level entry of the upper folder. Return None if it cannot be read, which usually takes root."""
        if self._upper is None:
            return None
        try:
            with os.scandir(self._upper) as entries:
                return {entry.name: hash(frozenset(_change_times(entry))) for entry in entries}
        except OSError:
            return None


def image_listing(engine: Engine, spec: Spec, image: dict[str, Any], roots: list[str]) -> Listing:
    """Return the files under `roots` that every container of `image` starts with. The listing is cached."""
    path_for, skip = partial(_cache_file, spec, image), [*UNTRACKED_PATHS, *declared_volumes(image)]

    def list_what_is_missing() -> None:
        if missing := [root for root in roots if not path_for(root).exists()]:
            with scratch_root_shell(engine, spec, image["Id"]) as root_shell:
                for root in missing:
                    write_atomically(path_for(root), listing.list_files(root_shell, [root], skip))

    try:
        list_what_is_missing()
    except SandboxError:  # Someone may have removed that container, and giving up would leave a step unrecorded.
        list_what_is_missing()
    return listing.parse(b"".join(path_for(root).read_bytes() for root in roots))


def writable_cache_file(spec: Spec, image: dict[str, Any], user: str) -> Path:
    return _cache_file(spec, image, f"writable by {user}")


def _cache_file(spec: Spec, image: dict[str, Any], topic: str) -> Path:
    # Loading the same image again renews its files' change times. These two fields change then, and so does the name.
    identity = json.dumps([topic, image.get("GraphDriver"), image.get("Metadata")], sort_keys=True)
    return (
        image_cache_folder(spec.identity.home) / f"{image['Id']}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    )


def image_cache_folder(home: Path) -> Path:
    return home / "cache/images"


def declared_volumes(image: dict[str, Any]) -> list[str]:
    """Return the paths that the image's Dockerfile names with VOLUME."""
    return [posixpath.normpath(f"/{path.lstrip('/')}") for path in (image.get("Config") or {}).get("Volumes") or {}]


def _change_times(top: os.DirEntry[str]) -> Iterator[tuple[str, int, int]]:
    pending = [top]
    while pending:
        entry = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError):  # A deletion shows in its folder's change time.
            status = entry.stat(follow_symlinks=False)
            yield entry.path, status.st_ctime_ns, status.st_size
            if entry.is_dir(follow_symlinks=False):
                with os.scandir(entry) as children:
                    pending.extend(children)
