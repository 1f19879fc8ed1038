"""The container's side of a checkpoint: taking what changed, and putting it back."""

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
from astra.sandbox.changes.layer import Layer, image_listing
from astra.sandbox.changes.listing import Delta
from astra.sandbox.sandbox import Sandbox
from astra.storage.trees.rules import lineage
from astra.storage.trees.store import Store
from astra.storage.trees.streams import as_file
from astra.workbench.history.timeline import Checkpoint, Patch, Timeline

_MAX_BYTES = 4 << 30


class PatchTaker:
    """`in_step` says that the session's patches add up to the files that the sandbox starts with."""

    def __init__(self, sandbox: Sandbox, timeline: Timeline, *, in_step: bool) -> None:
        self._sandbox = sandbox
        self._timeline = timeline
        self.in_step = in_step
        self._layers: dict[str, Layer] | None = None
        self._lost = self._afresh = False

    def take(self) -> Patch | None:
        sandbox, trees, owner = self._sandbox, self._timeline.trees, self._timeline.session.id
        # A new container starts a new count of changes, and what the old one had not reported is in neither.
        whole = not self.in_step or self._layers not in (None, sandbox.layers)
        last = next((saved.patch for saved in reversed(self._timeline.checkpoints) if saved.patch), None)
        whole |= bool(last and last.base != sandbox.provision.base and not self._afresh)
        self._layers, self.in_step = sandbox.layers, False
        patch = Patch(base=sandbox.provision.base, seed=seed_of(sandbox), whole=whole or self._afresh)
        self._afresh = False
        try:
            delta = self._scan()
            delta = self._since_the_image() if whole and sandbox.layers else delta
            if not sandbox.layers or delta.size > _MAX_BYTES:
                raise SandboxError("The sandbox's files cannot be recorded.")
            if delta.written:
                with sandbox.instance.pack(delta.written) as tar:
                    patch.written, patch.size = trees.put_stream(owner, tar), tar.tell()
        except SandboxError:
            was_lost, self._lost = self._lost, True
            return None if was_lost else Patch(base=patch.base, lost=True)
        if delta.deleted:
            patch.deleted = trees.put_stream(owner, [b"\0".join(delta.deleted)])
        self.in_step, self._lost = True, False
        return patch if delta or patch.whole else None

    def restored(self, *, on_another_seed: bool) -> None:
        """The sandbox has just been given the last checkpoint's files. They are no news, unless the base is."""
        self._afresh = on_another_seed
        if not on_another_seed:
            self._scan()
        self._layers, self.in_step = self._sandbox.layers, True

    def _scan(self) -> Delta:
        layers = (layer for root, layer in self._sandbox.layers.items() if root != WORKSPACE)
        return sum((layer.scan(self._sandbox.instance.steward) for layer in layers), Delta())

    def _since_the_image(self) -> Delta:
        sandbox, steward = self._sandbox, self._sandbox.instance.steward
        image = sandbox.engine.image(sandbox.provision.base)
        pristine = image_listing(sandbox.engine, sandbox.spec, image, ["/"]) if image else {}
        delta = listing.compare_across_images(pristine, sandbox.layers["/"].look(steward))
        for root in sandbox.layers.keys() - {"/", WORKSPACE}:
            delta += listing.compare_across_images({}, sandbox.layers[root].look(steward)) + Delta(
                [], [os.fsencode(root)]
            )
        return delta


def seed_of(sandbox: Sandbox) -> str | None:
    return sandbox.spec.seed.session if sandbox.spec.seed else None


def needed(checkpoints: Iterable[Checkpoint]) -> list[Patch] | None:
    """The patches that rebuild the container as of the last checkpoint, or None if some were lost."""
    patches = _since_whole(checkpoints)
    return None if any(patch.lost for patch in patches) else patches


def surviving(checkpoints: Iterable[Checkpoint]) -> list[Patch]:
    """As `needed`, but where some were lost, those that rebuild the last state that was recorded."""
    return [patch for patch in _since_whole(checkpoints) if not patch.lost]


def _since_whole(checkpoints: Iterable[Checkpoint]) -> list[Patch]:
    patches = [checkpoint.patch for checkpoint in checkpoints if checkpoint.patch]
    return patches[max((at for at, patch in enumerate(patches) if patch.whole), default=0) :]


def restore(sandbox: Sandbox, trees: Store, patches: list[Patch], moved: Mapping[str, str | None]) -> None:
    """Apply patches to a sandbox that is fresh from their image. `moved` maps paths to new places, or to None."""
    with merged(trees, patches, moved) as (tar, written, deleted):
        if root := sandbox.layers.get("/"):
            root.expect(sandbox.instance.steward, [*written, *deleted])
        sandbox.instance.steward.call("remove", *deleted, timeout=900)
        sandbox.instance.container.unpack(tar, "/")


def squash(trees: Store, owner: str, patches: list[Patch]) -> Patch:
    with merged(trees, patches, {}) as (tar, _, deleted):
        gone = trees.put_stream(owner, [b"\0".join(map(os.fsencode, deleted))]) if deleted else None
        return patches[-1].model_copy(
            update={"written": trees.put_stream(owner, tar), "deleted": gone, "size": tar.tell(), "whole": True}
        )


@contextmanager
def merged(
    trees: Store, patches: list[Patch], moved: Mapping[str, str | None]
) -> Iterator[tuple[IO[bytes], set[str], list[str]]]:
    """One tar with the newest version of each path that is still there, those paths, and the ones to delete first."""

    def place(name: str) -> str:
        path = posixpath.normpath(f"/{name.lstrip('/')}")
        return next(
            (new + path[len(old) :] if new else "" for old, new in moved.items() if f"{path}/".startswith(f"{old}/")),
            path,
        )

    seen: set[str] = set()
    deleted: set[str] = set()
    with tempfile.TemporaryFile(dir=trees.database.folder) as spool:
        with tarfile.open(fileobj=spool, mode="w") as output:
            for patch in reversed(patches):
                for member, data in _members(trees, patch):
                    path = place(member.name)
                    if path and path not in seen and deleted.isdisjoint(lineage(path)) and not member.isdev():
                        seen.add(path)
                        member.name, member.pax_headers = f".{path}", {}
                        output.addfile(member, data)
                if patch.deleted:
                    deleted |= {place(os.fsdecode(path)) for path in trees.read(patch.deleted).split(b"\0")} - {""}
        spool.seek(0)
        yield spool, seen, sorted(path for path in deleted if deleted.isdisjoint(lineage(path)[:-1]))


def _members(trees: Store, patch: Patch) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    if not patch.written:
        return
    try:
        with tarfile.open(fileobj=as_file(trees.chunks(patch.written)), mode="r|") as archive:
            for member in archive:
                yield member, archive.extractfile(member) if member.isreg() else None
    except tarfile.TarError as error:
        raise SandboxError(f"The sandbox's own tar wrote a damaged checkpoint ({error}). Use another step.") from error
