"""Packs with only the objects that a repository's refs and index reach, shared by all sessions of a workspace.

History is a stack of layers. Each has the objects that its tips reach and lower layers lack, and new commits add a
layer. When a tip becomes unreachable, its layer and those above it are dropped. Objects that only the index reaches are
in separate packs.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from astra.base.files import locked, write_atomically
from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git, GitError
from astra.workbench.git import packs
from astra.workbench.git.object_reader import ObjectReader

_MAX_PACKS = 16
"""Beyond this many packs, the layers above the first are packed again as one."""


@dataclass
class _Manifest:
    basis: list[str]
    """A shallow clone's boundary and a partial clone's fetched packs. If these change, the cache is rebuilt."""
    tips: list[str] = field(default_factory=list)
    layers: list[tuple[list[str], list[str]]] = field(default_factory=list)
    """The tips and the packs of each layer."""
    index: str = ""
    """Identifies the index that `staged` was packed for."""
    staged: list[str] = field(default_factory=list)
    """The packs with the objects that only the index reaches."""

    @property
    def packs(self) -> list[str]:
        return [*(name for _, names in self.layers for name in names), *self.staged]


class PackCache:
    def __init__(self, folder: Path, git: Git, checkout: Checkout, work: Path) -> None:
        self._folder = folder
        self._git = git
        self.reader = ObjectReader(git, checkout.common_dir / "objects", folder, work)
        shallow = paths.read(checkout.common_dir, "shallow") or b""
        self._manifest = _Manifest([shallow.decode(errors="replace"), *self.reader.promised])
        with suppress(OSError, ValueError, TypeError):
            stored = _Manifest(**json.loads((folder / "manifest.json").read_bytes()))
            present = {pack.name for pack in packs.packs_in(folder)}
            if stored.basis == self._manifest.basis and present.issuperset(stored.packs):
                self._manifest = stored

    def update(self, tips: set[str], index: str = "", commit: str = "") -> list[Path]:
        """Return packs with what `tips` and the index reach.

        `index` is a digest of the index, or empty to leave it out. `commit` is HEAD's, and one of `tips`.
        """
        manifest, before = self._manifest, asdict(self._manifest)
        if sorted(tips) != manifest.tips:
            self._update_layers(tips)
        if (key := index and f"{index} {commit}") != manifest.index:
            manifest.index, manifest.staged = key, self._pack_staged(commit) if index else []
        if asdict(manifest) != before:
            write_atomically(self._folder / "manifest.json", json.dumps(asdict(manifest)).encode())
        return [self._folder / name for name in manifest.packs]

    def remove_unused(self) -> None:
        """Remove the packs that were replaced, and whatever a killed process has left."""
        used = {"lock", "manifest", *self._manifest.packs}
        for path in self._folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.stem not in used:
                path.unlink()

    def _update_layers(self, tips: set[str]) -> None:
        layers = self._manifest.layers
        if len(self._manifest.packs) >= _MAX_PACKS:
            del layers[1:]
        lost = self._unreachable({tip for old, _ in layers for tip in old} - tips, tips)
        del layers[next((at for at, (old, _) in enumerate(layers) if not lost.isdisjoint(old)), len(layers)) :]
        covered = {tip for old, _ in layers for tip in old}
        if new := sorted(tips - covered):
            ids = self.reader.walk([*new, *(f"^{tip}" for tip in covered)])
            if names := self.reader.pack(ids, self._folder):
                layers.append((new, names))
        self._manifest.tips = sorted(tips)

    def _unreachable(self, old: set[str], tips: set[str]) -> set[str]:
        """Return a set that includes each of `old` that `tips` do not reach. If git fails, that is all of `old`."""
        with suppress(GitError):
            if old:
                revisions = packs.lines([*old, *(f"^{tip}" for tip in tips)])
                words = ("rev-list", "--objects", "--no-object-names", "--filter=tree:0", "--stdin")
                return set(self.reader.git(*words, stdin=revisions, timeout=packs.TIMEOUT).decode().split())
        return old

    def _pack_staged(self, commit: str) -> list[str]:
        if commit and not self._git("diff-index", "--cached", "--raw", "--ignore-submodules", commit):
            return []
        ids = self.reader.walk([f"^{commit}^{{tree}}"] if commit else [], "--indexed-objects")
        return self.reader.pack(ids, self._folder)


@contextmanager
def open_cache(folder: Path, git: Git, checkout: Checkout) -> Iterator[PackCache]:
    """Lock and open the cache. Link the packs that you need inside the block, as they may be removed after it."""
    with locked(folder / "lock"):
        # Each process has a folder of its own, since the git of one that was killed may still be writing.
        work = Path(tempfile.mkdtemp(dir=folder))
        try:
            cache = PackCache(folder, git, checkout, work)
            yield cache
            cache.remove_unused()
        finally:
            shutil.rmtree(work, ignore_errors=True)
