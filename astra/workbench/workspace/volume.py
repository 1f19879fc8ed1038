"""Keeping the copy in a volume, for a container that cannot mount the host's files."""

import os
import stat
from collections.abc import Sequence
from functools import partial

from astra.base.mounts import WORKSPACE
from astra.cancel import Cancel
from astra.sandbox.changes.layer import Layer
from astra.sandbox.changes.listing import ChangedPaths
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.storage.trees.changes import Change, between
from astra.storage.trees.copies import filtered, with_entries
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.rules import DRAFT, parents_and_self
from astra.storage.trees.tar import record_tar, write_tar
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.copy import Copy


class Volume:
    """Mirrors the volume in the copy on the host, so that all other code can work on that copy as usual."""

    def __init__(self, timeline: Timeline, uid: int, gid: int) -> None:
        self._timeline, self._store, self._owner = timeline, timeline.trees, timeline.session.id
        self._tar = partial(write_tar, timeline.trees, uid=uid, gid=gid)
        self._sandbox: Sandbox | None = None
        self._layer: Layer | None = None
        """Finds the volume's changes since the last pull. When it is None, the next pull fetches every file."""
        self._is_fresh = False

    def prepare_mount(self, *, is_restart: bool) -> Mount:
        """Return the mount, which fills the volume.

        A restart keeps the old content, which may not all be pulled yet.
        """
        self._is_fresh = not is_restart
        return Mount(WORKSPACE, carried=None if is_restart else lambda: self._tar(self._timeline.sides.sandbox))

    def attach(self, sandbox: Sandbox) -> None:
        self._sandbox, self._layer = sandbox, sandbox.layers.get(WORKSPACE) if self._is_fresh else None

    def detach(self) -> None:
        self._sandbox = None

    def pull(self, copy: Copy) -> None:
        """Update the copy on the host to match the volume, except for its caches."""
        if not (sandbox := self._sandbox):
            return
        layer, self._layer = self._layer, None
        delta = layer.scan(sandbox.running.root_shell) if layer else None
        if delta is None or delta:
            mirror = copy.scan(self._timeline.sides.sandbox, Cancel())
            tree = self._changed(sandbox, delta, mirror, copy) if delta else self._whole(sandbox, copy)
            changes = (_readable(change) for change in between(self._store, mirror, tree))
            copy.write([change for change in changes if change.before != change.after], f"{DRAFT}volume")
        self._layer = sandbox.layers.get(WORKSPACE)

    def push(self, changes: Sequence[Change]) -> None:
        """Repeat in the volume the changes that astra has just made in the copy on the host."""
        if not (sandbox := self._sandbox):
            return
        gone = [c.path for c in changes if c.before and not (c.after and c.after.is_folder == c.before.is_folder)]
        if gone:
            sandbox.running.root_shell.call("remove", *(f"{WORKSPACE}/{path}" for path in gone), timeout=900)
        if written := {change.path: change.after for change in changes if change.after}:
            # A tar sets the mode of each folder on the way, so those have to be the real ones.
            above = {part for path in written for part in parents_and_self(path)[:-1]}
            folders = {path: self._store.find(self._timeline.sides.sandbox, path) for path in above}
            tree = with_entries(self._store, self._owner, EMPTY, folders | written)
            sandbox.running.container.unpack(self._tar(tree), WORKSPACE)

    def _whole(self, sandbox: Sandbox, copy: Copy) -> str:
        """Fetch all of the volume as a tree."""
        tree = record_tar(self._store, self._owner, sandbox.running.container.archive(WORKSPACE), under=WORKSPACE[1:])
        return filtered(self._store, self._owner, tree, lambda path, _: not copy.is_cache(path))

    def _changed(self, sandbox: Sandbox, delta: ChangedPaths, mirror: str, copy: Copy) -> str:
        """Fetch only the paths in `delta`, and return the tree `mirror` updated with them."""

        def relative(paths: list[bytes]) -> dict[str, bytes]:
            named = {os.fsdecode(path)[len(WORKSPACE) + 1 :]: path for path in paths}
            return {name: path for name, path in named.items() if name and not copy.is_cache(name)}

        tree = with_entries(self._store, self._owner, mirror, dict.fromkeys(relative(delta.deleted)))
        if written := relative(delta.written):
            with sandbox.running.pack(list(written.values())) as tar:
                part = record_tar(self._store, self._owner, tar, under=WORKSPACE[1:])
            found = {path: entry for path, entry in self._store.walk(part) if path in written}
            tree = with_entries(self._store, self._owner, tree, found)
        return tree


def _readable(change: Change) -> Change:
    """Add read permission, which root in the sandbox does not need, but astra needs to record or replace the file."""
    if not (entry := change.after) or os.geteuid() == 0:
        return change
    return change._replace(after=entry._replace(mode=entry.mode | stat.S_IRUSR | stat.S_IXUSR * entry.is_folder))
