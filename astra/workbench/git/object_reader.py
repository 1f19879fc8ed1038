"""Reading the objects that a repository holds itself, and packing selected ones."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from astra.base.untrusted.git import Git, GitError
from astra.workbench.git import packs

_MAX_REUSED = 4
"""At most this many existing packs are reused whole in one call."""
_MANY = 2000
"""From this many objects on, `loose_objects.py` saves more time than it takes to start."""


class ObjectReader:
    """Lists and packs the objects in `objects`, a repository's own store.

    `cached` is the folder with astra's earlier packs of it, and `work` is an empty folder for temporary files.
    """

    def __init__(self, git: Git, objects: Path, cached: Path, work: Path) -> None:
        self._git = git
        self._objects = objects
        self._cached = cached
        self._work = work
        self.promised = sorted(path.name for path in objects.glob("pack/*.promisor"))
        """The packs that a partial clone has fetched. If there are any, missing objects are not an error."""

    @cached_property
    def git(self) -> Git:
        """A git that sees only this repository's objects, and no other's through alternates or links.

        The first use builds that view of the store in the `work` folder.
        """
        odd = _run("find", self._objects, "-maxdepth", "2", "!", "-type", "f", "!", "-type", "d")
        for path in map(Path, os.fsdecode(odd).splitlines()):
            if not path.is_relative_to(self._objects / "info"):
                raise GitError(f"{path} is a link or a special file, which astra does not follow. Put a copy there.")
        view = self._work / "objects"
        (view / "pack").mkdir(parents=True)
        for name in os.listdir(self._objects):
            if len(name) == 2:
                os.symlink(f"{self._objects}/{name}", f"{view}/{name}")
        for number, pack in enumerate(self._packs):
            for file in packs.files_of(pack):
                (view / f"pack/pack-{number}{file.suffix}").symlink_to(file)
        return replace(self._git, objects=view)

    def walk(self, revisions: Iterable[str], *options: str) -> list[str]:
        """List the objects that `revisions` reach. Raises GitError if some are missing and should not be."""
        words = ("rev-list", "--objects", "--no-object-names", "--missing=print", *options, "--stdin")
        listed = self.git(*words, stdin=packs.lines(revisions), timeout=packs.TIMEOUT).decode()
        if "?" in listed and not self.promised:
            missing = listed.partition("?")[2][:12]
            raise GitError(f"The repository lacks the object {missing}. `git fsck` says more.")
        return [id for id in listed.split() if id[0] != "?"]

    def pack(self, ids: list[str], folder: Path) -> list[str]:
        """Put packs with exactly these objects in `folder`, and return their names."""
        if not ids:
            return []
        wanted, left, digits = set(ids), set(ids), len(ids[0])
        made: list[Path] = []
        for pack in sorted(self._packs, key=packs.count_of, reverse=True):
            if len(made) < _MAX_REUSED and 0 < packs.count_of(pack) <= min(len(wanted), 2 * len(left)):
                held = packs.ids_of(pack, digits)
                if held <= wanted and 2 * len(held & left) > len(held):
                    made.append(pack if pack.parent == folder else self._copy(pack))
                    left -= held
        if len(left) >= _MANY and (loose := self._pack_loose(left)):
            made.append(loose)
            left -= packs.ids_of(loose, digits)
        if left:
            made.append(packs.write_pack(self.git, (id for id in ids if id in left), self._work))
        for pack in made:
            for file in packs.files_of(pack):
                file.chmod(0o644)
                file.replace(folder / file.name)
        return [pack.name for pack in made]

    @cached_property
    def _packs(self) -> list[Path]:
        return [*packs.packs_in(self._cached), *packs.packs_in(self._objects / "pack")]

    def _copy(self, pack: Path) -> Path:
        """Copy one of the user's packs.

        A hard link is unsafe, since removing a session changes the modes of its files.
        """
        with open(f"{pack}.idx", "rb") as index:
            copy = self._work / f"pack-{hashlib.file_digest(index, 'sha1').hexdigest()}"
        for source, target in zip(packs.files_of(pack), packs.files_of(copy), strict=True):
            shutil.copyfile(source, target)
        return copy

    def _pack_loose(self, ids: set[str]) -> Path | None:
        """Pack those of `ids` that are small loose objects. Returns None if there are none."""
        draft, program = self._work / "loose", Path(__file__).with_name("loose_objects.py")
        _run(sys.executable, "-I", "-S", program, self._objects, f"{draft}.pack", stdin=packs.lines(ids))
        if not os.path.exists(f"{draft}.pack"):
            return None
        # With the repository's objects in sight, git would read each loose one again to compare them.
        git = replace(self._git, objects=self._work)
        name = git("index-pack", f"{draft}.pack", timeout=packs.TIMEOUT).decode().strip()
        for file in packs.files_of(draft):
            file.rename(self._work / f"pack-{name}{file.suffix}")
        return self._work / f"pack-{name}"


def _run(*command: str | Path, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, cwd="/")
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().rpartition("\n")[2]
        raise GitError(f"The repository's objects cannot be read ({cause}). `git fsck` says more.")
    return done.stdout
