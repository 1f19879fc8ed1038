"""Taking out of the workspace what the agent left there for the host to run. Nothing may be running meanwhile."""

import os
import shutil
import stat
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from astra.files import open_up
from astra.guard import names
from astra.guard.walk import Folder, Key, walk
from astra.trees import live
from astra.workspace import paths
from astra.workspace.checkout import read_git_config
from astra.workspace.git import clean_config

_SET_ID = stat.S_ISUID | stat.S_ISGID


@dataclass
class Sweep:
    """What is new goes to `held`, except for the git directories' settings, which go to `discarded`."""

    workspace: Path
    held: Path
    discarded: Path
    originals: Set[tuple[int, str, str]]
    """The entries that were there before: their keys, each with a link's target."""
    configured: Set[str]
    since: float
    until: float
    """What was made after this is the user's."""
    only_git: bool = False
    """The user has seen the list and wants the rest in place."""
    moved: list[str] = field(default_factory=list)
    cleaned: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    _again: bool = False

    def run(self, skip: Set[str]) -> None:
        self._again = True
        while self._again:
            self._again = False
            for folder in walk(self.workspace, skip):
                with self._noting_failure(folder.path):
                    (self._open_up if folder.closed else self._visit)(folder)

    @contextmanager
    def _noting_failure(self, path: str) -> Iterator[None]:
        """One path that resists must not shield the rest."""
        try:
            with suppress(FileNotFoundError):
                yield
        except (OSError, ValueError, NotImplementedError, RecursionError):
            self.failed.append(path)

    def _is_agents(self, folder: Folder, name: str) -> bool:
        """Even a folder that the user has touched since is, if anything in it is old enough."""
        if os.lstat(name, dir_fd=folder.descriptor).st_ctime <= self.until:
            return True
        if not folder.entries[name].is_dir(follow_symlinks=False):
            return False
        entries = (
            entry for inner in walk(self.workspace / folder.prefix / name, set()) for entry in inner.entries.values()
        )
        return any(entry.stat(follow_symlinks=False).st_ctime <= self.until for entry in entries)

    def _visit(self, folder: Folder) -> None:
        if names.is_git_directory(folder.entries.keys()) or names.is_git(folder.path.rpartition("/")[2]):
            with self._noting_failure(folder.path):
                self._clean_git_directory(folder)
        for name, entry in list(folder.entries.items()):
            path, is_folder = folder.prefix + name, entry.is_dir(follow_symlinks=False)
            suspect = names.is_auto_run(name) or path in self.configured or (names.is_git(name) and not is_folder)
            if (suspect or is_folder) and identify(
                folder.key(name), entry.is_symlink() and self.workspace / path
            ) in self.originals:
                del folder.entries[name]
            elif suspect and not self.only_git:
                with self._noting_failure(path):
                    if self._is_agents(folder, name):
                        self._move(folder, name, self.held)
                        self.moved.append(path)
            elif not (is_folder or _is_harmless(entry)):
                with self._noting_failure(path):
                    self._disarm(folder, name, entry.stat(follow_symlinks=False))

    def _disarm(self, folder: Folder, name: str, status: os.stat_result) -> None:
        if not self.since <= status.st_ctime <= self.until:
            return
        if stat.S_ISREG(status.st_mode) and status.st_mode & _SET_ID:
            _set_mode(folder, name, status.st_mode & ~_SET_ID)
        elif stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            _make_writable(folder.descriptor)
            os.unlink(name, dir_fd=folder.descriptor)

    def _clean_git_directory(self, folder: Folder) -> None:
        path = self.workspace / folder.path
        config = clean_config(read_git_config(path)).encode()
        suspects = [name for name in folder.entries if name.lower() in names.OBEYED_BY_GIT]
        suspects = [name for name in suspects if (*folder.key(name), "") not in self.originals]
        suspects = [name for name in suspects if self._is_agents(folder, name)]
        if not suspects or (suspects == ["config"] and _holds(folder, "config", config)):
            return
        for name in suspects:
            self._move(folder, name, self.discarded)
        with (
            suppress(FileExistsError),
            open(
                os.open("config", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder.descriptor), "wb"
            ) as file,
        ):
            file.write(config)
            if owner := live.owner_of(os.fstat(folder.descriptor)):
                os.fchown(file.fileno(), *owner)
        self.cleaned.append(folder.path or ".")

    def _open_up(self, folder: Folder) -> None:
        """A folder that cannot be looked into could hide anything."""
        parent, _, name = folder.path.rpartition("/")
        status = os.lstat(name, dir_fd=folder.descriptor)
        if status.st_ctime < self.since or (*folder.key(name), "") in self.originals:
            return
        with suppress(PermissionError):
            if status.st_mode & 0o500 != 0o500 and not os.access(name, os.R_OK | os.X_OK, dir_fd=folder.descriptor):
                _set_mode(folder, name, status.st_mode | 0o700)
                self._again = True
            else:
                self._move(Folder(f"{parent}/".lstrip("/"), folder.descriptor, folder.inode, {}), name, self.discarded)
                self.moved.append(folder.path)

    def _move(self, folder: Folder, name: str, area: Path) -> None:
        folder.entries.pop(name, None)
        path = folder.prefix + name
        # Moving a folder takes leave to write to it, to the one that it is in, and to the one that it goes to.
        _make_writable(folder.descriptor)
        if stat.S_ISDIR(mode := os.lstat(name, dir_fd=folder.descriptor).st_mode):
            _set_mode(folder, name, mode | stat.S_IRWXU)
        with paths.open_folder(self.workspace) as top:
            _make_writable(top)
        # The whole path may be too long to name, so it first goes to the top, under a name that runs nothing.
        stopover = self.workspace / f".astra-held-{os.urandom(4).hex()}"
        os.rename(name, stopover, src_dir_fd=folder.descriptor)
        open_up(stopover)
        shutil.move(stopover, _vacate(area, path if len(path) < 900 else stopover.name), copy_function=_copy)


def _is_harmless(entry: os.DirEntry[str]) -> bool:
    try:
        mode = entry.stat(follow_symlinks=False).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and not mode & _SET_ID


def _make_writable(folder: int) -> None:
    if not (mode := os.fstat(folder).st_mode) & stat.S_IWUSR:
        os.fchmod(folder, mode | stat.S_IWUSR)


def identify(key: Key, link: Path | bool) -> tuple[int, str, str]:
    """A link cannot be made read-only, so it is the same only while it leads to the same place."""
    return (*key, os.readlink(link) if isinstance(link, Path) else "")


def _set_mode(folder: Folder, name: str, mode: int) -> None:
    """Raises ValueError or NotImplementedError if it has just become a link."""
    os.chmod(name, stat.S_IMODE(mode), dir_fd=folder.descriptor, follow_symlinks=False)


def _holds(folder: Folder, name: str, data: bytes) -> bool:
    with suppress(OSError), paths.open_file(folder.descriptor, name) as file:
        return file.read(len(data) + 1) == data
    return False


def _vacate(area: Path, path: str) -> Path:
    """Make room for `path` in `area`, where an earlier turn may have left a link on the way to it."""
    place = area
    area.mkdir(parents=True, exist_ok=True)
    *parents, name = path.split("/")
    for parent in parents:
        place /= parent
        if place.is_symlink() or not place.is_dir():
            _set_aside(area, place)
            place.mkdir()
    _set_aside(area, place / name)
    return place / name


def _set_aside(area: Path, place: Path) -> None:
    if os.path.lexists(place):
        place.rename(area.with_name(f"{area.name}-{os.urandom(4).hex()}"))


def _copy(source: str, destination: str) -> None:
    if stat.S_ISREG(mode := os.lstat(source).st_mode):
        shutil.copyfile(source, destination)
        os.chmod(destination, mode & 0o777)
