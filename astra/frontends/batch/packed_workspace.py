"""A workspace as data, for a node that cannot see it. It holds what a copy would, so no hidden file travels."""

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
from astra.frontends.batch.worker import Order
from astra.storage.trees.copies import materialise
from astra.storage.trees.rules import TreeLimits
from astra.storage.trees.tar import read_tar, write_tar
from astra.workbench.home import Home


@dataclass(frozen=True)
class PackedWorkspace:
    name: str
    """The same for the same files from the same place, so that a node's cache of `--setup` knows them again."""
    tar: bytes
    head: str = ""
    """The git tree of the last commit. History stays behind."""
    objects: bytes = b""


def pack(order: Order) -> PackedWorkspace:
    workspace = Path(order.task.workspace or "")
    with Home() as home, home.throwaway(str(workspace)) as session:
        session.header.options = order.settings.to_store()
        session.state.outputs = list(order.leave_out)
        with closing(home.workspace(session, discard)) as folder:
            tree = folder.user_folder.scan(Cancel())
        tar = b"".join(write_tar(home.trees, tree))
    head, objects = _last_commit(workspace)
    return PackedWorkspace(
        hashlib.sha256(os.fsencode(f"{workspace} {tree} {head}")).hexdigest()[:16], tar, head, objects
    )


@contextmanager
def unpacked(parcel: PackedWorkspace) -> Iterator[Path]:
    """A node's tasks share one folder, from which each makes its copy. The last to leave removes it."""
    folder, locks = config.home() / "cache/parcels" / parcel.name, config.home() / "locks"
    try:
        with locked(locks / "parcels"):
            presence = (locks / f"parcel-{parcel.name}").open("a")
            fcntl.flock(presence, fcntl.LOCK_SH)
            if not folder.exists():
                _unpack(parcel, folder.with_suffix(".draft")).rename(folder)
        with presence:
            yield folder
    finally:
        with locked(locks / "parcels"), suppress(BlockingIOError), locked(locks / f"parcel-{parcel.name}", wait=False):
            remove_tree(folder)


def _last_commit(workspace: Path) -> tuple[str, bytes]:
    if not (checkout := find_checkout(workspace)):
        return "", b""
    with inspecting(checkout) as git:
        inside = workspace.relative_to(checkout.top).as_posix()
        tree = ask(git, "rev-parse", "-q", "--verify", f"HEAD:{'' if inside == '.' else inside}")
        return tree, git("pack-objects", "-q", "--revs", "--stdout", stdin=f"{tree}\n".encode()) if tree else b""


def _unpack(parcel: PackedWorkspace, folder: Path) -> Path:
    remove_tree(folder)
    with Home() as home, home.throwaway() as owner:
        materialise(home.trees, read_tar(home.trees, owner.id, [parcel.tar], TreeLimits()), folder)
    if parcel.head:
        git = Git(folder / ".git", folder)
        git("init", "-q", "--template=", "-b", "main", f"--object-format=sha{256 if len(parcel.head) > 40 else 1}")
        git("index-pack", "--stdin", stdin=parcel.objects)
        commit = git("-c", "user.name=astra", "-c", "user.email=astra@localhost", "commit-tree", "-mStart", parcel.head)
        git("update-ref", "HEAD", commit.decode().strip())
        git("read-tree", "HEAD")
    return folder
