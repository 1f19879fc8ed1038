"""Packs a workspace for a cluster node.

It holds only what a sandbox's copy would, so hidden credentials stay behind.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from astra.base import config
from astra.base.callbacks import discard
from astra.base.files import locked, remove_tree
from astra.base.untrusted.checkout import find_checkout
from astra.base.untrusted.git import Git, ask, inspecting
from astra.cancel import Cancel
from astra.frontends.batch.worker import TaskSpec
from astra.storage.trees.copies import materialise
from astra.storage.trees.rules import TreeLimits
from astra.storage.trees.tar import read_tar, write_tar
from astra.workbench.home import Home


@dataclass(frozen=True)
class PackedWorkspace:
    name: str
    """A digest of the path and the content.

    It gives a stable folder name, so that a node can reuse its cached setup.
    """
    tar: bytes
    head: str = ""
    """The id of the last commit's git tree, which `objects` holds. Older history is not sent."""
    objects: bytes = b""


def pack(spec: TaskSpec) -> PackedWorkspace:
    workspace = Path(spec.task.workspace or "")
    with Home() as home, home.throwaway(str(workspace)) as session:
        session.header.options = spec.settings.to_store()
        session.state.outputs = list(spec.excluded_paths)
        with closing(home.workspace(session, discard)) as folder:
            tree = folder.user_folder.scan(Cancel())
        tar = b"".join(write_tar(home.trees, tree))
    head, objects = _last_commit(workspace)
    return PackedWorkspace(
        hashlib.sha256(os.fsencode(f"{workspace} {tree} {head}")).hexdigest()[:16], tar, head, objects
    )


@contextmanager
def unpacked(packed: PackedWorkspace) -> Iterator[Path]:
    """Unpack into a folder that a node's tasks share and copy from. The last task to finish removes it."""
    folder, locks = config.home() / "cache/parcels" / packed.name, config.home() / "locks"
    try:
        with locked(locks / "parcels"):
            in_use_lock = (locks / f"parcel-{packed.name}").open("a")
            fcntl.flock(in_use_lock, fcntl.LOCK_SH)
            if not folder.exists():
                _unpack(packed, folder.with_suffix(".draft")).rename(folder)
        with in_use_lock:
            yield folder
    finally:
        with locked(locks / "parcels"), suppress(BlockingIOError), locked(locks / f"parcel-{packed.name}", wait=False):
            remove_tree(folder)


def _last_commit(workspace: Path) -> tuple[str, bytes]:
    if not (checkout := find_checkout(workspace)):
        return "", b""
    with inspecting(checkout) as git:
        inside = workspace.relative_to(checkout.top).as_posix()
        tree = ask(git, "rev-parse", "-q", "--verify", f"HEAD:{'' if inside == '.' else inside}")
        return tree, git("pack-objects", "-q", "--revs", "--stdout", stdin=f"{tree}\n".encode()) if tree else b""


def _unpack(packed: PackedWorkspace, folder: Path) -> Path:
    remove_tree(folder)
    with Home() as home, home.throwaway() as owner:
        materialise(home.trees, read_tar(home.trees, owner.id, [packed.tar], TreeLimits()), folder)
    if packed.head:
        git = Git(folder / ".git", folder)
        git("init", "-q", "--template=", "-b", "main", f"--object-format=sha{256 if len(packed.head) > 40 else 1}")
        git("index-pack", "--stdin", stdin=packed.objects)
        commit = git("-c", "user.name=astra", "-c", "user.email=astra@localhost", "commit-tree", "-mStart", packed.head)
        git("update-ref", "HEAD", commit.decode().strip())
        git("read-tree", "HEAD")
    return folder
