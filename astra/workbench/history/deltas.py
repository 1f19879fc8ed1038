"""Deltas: the part of a checkpoint that holds what changed in the container, outside the workspace."""

import os
import posixpath
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

from astra.base.mounts import WORKSPACE
from astra.errors import SandboxError
from astra.sandbox.changes import listing
from astra.sandbox.changes.image import image_listing
from astra.sandbox.changes.layer import Layer
from astra.sandbox.changes.listing import ChangedPaths
from astra.sandbox.sandbox import Sandbox
from astra.storage.trees.rules import parents_and_self
from astra.storage.trees.store import Store
from astra.storage.trees.streams import as_file
from astra.workbench.history.timeline import Checkpoint, ContainerDelta, Timeline

_MAX_BYTES = 4 << 30


class DeltaRecorder:
    """Takes each delta against the one before it, or where that chain is broken, a whole one against the image."""

    def __init__(self, sandbox: Sandbox, timeline: Timeline, *, is_complete: bool) -> None:
        self._sandbox = sandbox
        self._timeline = timeline
        self.is_complete = is_complete
        """The deltas so far add up to the container's files as of the last scan."""
        self._layers: dict[str, Layer] | None = None
        """The layers that were last scanned. A new container has new ones."""
        self._last_was_lost = False
        self._next_scan_is_whole = False
        """The next scan will find all that differs from the image, so its delta needs no earlier one."""

    def take(self) -> ContainerDelta | None:
        """Record what has changed. Return None if nothing has, or if this delta is lost as the last one was."""
        sandbox, trees, owner = self._sandbox, self._timeline.trees, self._timeline.session.id
        # A scan of a new container cannot find what the old one had changed since its last scan.
        is_new_container = self._layers not in (None, sandbox.layers)
        last = next((saved.delta for saved in reversed(self._timeline.checkpoints) if saved.delta), None)
        has_new_base = bool(last and last.base != sandbox.provisioned.base)
        compare_with_image = not self.is_complete or is_new_container or (has_new_base and not self._next_scan_is_whole)
        self._layers, self.is_complete = sandbox.layers, False
        delta = ContainerDelta(
            base=sandbox.provisioned.base,
            cached_setup=cached_setup_of(sandbox),
            whole=compare_with_image or self._next_scan_is_whole,
        )
        self._next_scan_is_whole = False
        try:
            changed = self._scan()
            changed = self._since_the_image() if compare_with_image and sandbox.layers else changed
            if not sandbox.layers or changed.size > _MAX_BYTES:
                raise SandboxError("The sandbox's files cannot be recorded.")
            if changed.written:
                with sandbox.running.pack(changed.written) as tar:
                    delta.written, delta.size = trees.put_stream(owner, tar), tar.tell()
        except SandboxError:
            was_lost, self._last_was_lost = self._last_was_lost, True
            return None if was_lost else ContainerDelta(base=delta.base, lost=True)
        if changed.deleted:
            delta.deleted = trees.put_stream(owner, [b"\0".join(changed.deleted)])
        self.is_complete, self._last_was_lost = True, False
        return delta if changed or delta.whole else None

    def after_restore(self, *, has_new_base: bool) -> None:
        """Note that the sandbox has just been given the last checkpoint's files.

        On the same base image, the deltas already hold those files, so a scan now keeps them out of the next one. On a
        new base, the next delta has to hold them all.
        """
        self._next_scan_is_whole = has_new_base
        if not has_new_base:
            self._scan()
        self._layers, self.is_complete = self._sandbox.layers, True

    def _scan(self) -> ChangedPaths:
        layers = (layer for root, layer in self._sandbox.layers.items() if root != WORKSPACE)
        return sum((layer.scan(self._sandbox.running.root_shell) for layer in layers), ChangedPaths())

    def _since_the_image(self) -> ChangedPaths:
        sandbox, root_shell = self._sandbox, self._sandbox.running.root_shell
        image = sandbox.engine.image(sandbox.provisioned.base)
        in_image = image_listing(sandbox.engine, sandbox.spec, image, ["/"]) if image else {}
        changed = listing.compare_across_images(in_image, sandbox.layers["/"].list_now(root_shell))
        for root in sandbox.layers.keys() - {"/", WORKSPACE}:
            changed += listing.compare_across_images({}, sandbox.layers[root].list_now(root_shell))
            changed += ChangedPaths(deleted=[os.fsencode(root)])  # A volume is emptied, and then restored in full.
        return changed


def cached_setup_of(sandbox: Sandbox) -> str | None:
    return sandbox.spec.cached_setup.session if sandbox.spec.cached_setup else None


def needed(checkpoints: Iterable[Checkpoint]) -> list[ContainerDelta] | None:
    """Return the deltas that rebuild the container as of the last checkpoint, or None if some were lost."""
    deltas = _since_whole(checkpoints)
    return None if any(delta.lost for delta in deltas) else deltas


def surviving(checkpoints: Iterable[Checkpoint]) -> list[ContainerDelta]:
    """Return the deltas that rebuild the last state of the container that could be recorded."""
    return [delta for delta in _since_whole(checkpoints) if not delta.lost]


def _since_whole(checkpoints: Iterable[Checkpoint]) -> list[ContainerDelta]:
    deltas = [checkpoint.delta for checkpoint in checkpoints if checkpoint.delta]
    return deltas[max((at for at, delta in enumerate(deltas) if delta.whole), default=0) :]


def restore(sandbox: Sandbox, trees: Store, deltas: list[ContainerDelta], moved: Mapping[str, str | None]) -> None:
    """Apply deltas to a sandbox that is fresh from their image. `moved` maps a path to a new one, or None to skip."""
    with merged(trees, deltas, moved) as (tar, deleted):
        sandbox.running.root_shell.call("remove", *deleted, timeout=900)
        sandbox.running.container.unpack(tar, "/")


def squash(trees: Store, owner: str, deltas: list[ContainerDelta]) -> ContainerDelta:
    """Merge deltas into one whole delta."""
    with merged(trees, deltas, {}) as (tar, deleted):
        deleted_stream = trees.put_stream(owner, [b"\0".join(map(os.fsencode, deleted))]) if deleted else None
        return deltas[-1].model_copy(
            update={
                "written": trees.put_stream(owner, tar),
                "deleted": deleted_stream,
                "size": tar.tell(),
                "whole": True,
            }
        )


@contextmanager
def merged(
    trees: Store, deltas: list[ContainerDelta], moved: Mapping[str, str | None]
) -> Iterator[tuple[IO[bytes], list[str]]]:
    """Give a tar of the newest version of each path that still exists, and the paths to delete first."""

    def destination(name: str) -> str:
        path = posixpath.normpath(f"/{name.lstrip('/')}")
        return next(
            (new + path[len(old) :] if new else "" for old, new in moved.items() if f"{path}/".startswith(f"{old}/")),
            path,
        )

    seen: set[str] = set()
    deleted: set[str] = set()
    with tempfile.TemporaryFile(dir=trees.database.folder) as spool:
        with tarfile.open(fileobj=spool, mode="w") as output:
            for delta in reversed(deltas):
                for member, data in _members(trees, delta):
                    path = destination(member.name)
                    if path and path not in seen and deleted.isdisjoint(parents_and_self(path)) and not member.isdev():
                        seen.add(path)
                        member.name, member.pax_headers = f".{path}", {}
                        output.addfile(member, data)
                if delta.deleted:
                    deleted |= {destination(os.fsdecode(path)) for path in trees.read(delta.deleted).split(b"\0")} - {
                        ""
                    }
        spool.seek(0)
        yield spool, sorted(path for path in deleted if deleted.isdisjoint(parents_and_self(path)[:-1]))


def _members(trees: Store, delta: ContainerDelta) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    if not delta.written:
        return
    try:
        with tarfile.open(fileobj=as_file(trees.chunks(delta.written)), mode="r|") as archive:
            for member in archive:
                yield member, archive.extractfile(member) if member.isreg() else None
    except tarfile.TarError as error:
        raise SandboxError(f"The sandbox's own tar wrote a damaged checkpoint ({error}). Use another step.") from error
