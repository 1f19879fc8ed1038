"""A git directory of the sandbox's own for each repository, so that the user's is never writable or even seen.

The host writes an export of the user's repository. The sandbox copies its refs and index, and reads its objects in
place, as git alternates. It has only the objects that the user's refs and index reach, so stashes and amended commits
stay out of sight.
"""

import hashlib
import os
import posixpath
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from astra.base.files import remove_tree, write_atomically
from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout, read_git_config
from astra.base.untrusted.git import Git, GitError, clean_config
from astra.base.untrusted.user_config import UserConfig, config_text, identity, inspecting_as_user, read_user_config
from astra.storage.trees.stamps import stamp
from astra.workbench.git.export import BRANCH, Snapshot, snapshot_subfolder, snapshot_whole
from astra.workbench.git.export_settings import SandboxSettings, patterns, sandbox_settings
from astra.workbench.git.filters import ABSENT, FilteredFile, export_filtered_files, tracked_filtered_files
from astra.workbench.git.operation import WATCHED, Operation
from astra.workbench.git.packs import share

_HOOK = "hooks/pre-commit"
_FOLDERS = ("objects/pack", *(f"repository/{part}" for part in ("objects/info", "refs/heads", "info", "hooks")))
_OWN_FILES = ("index", "reftable/tables.list", "config.worktree", "info/sparse-checkout", *WATCHED)
_COMMON_FILES = ("packed-refs", "reftable/tables.list", "config", "info/exclude", "info/attributes")


class Followed(NamedTuple):
    """When any of these changes, `git-sync.sh` replaces the sandbox's HEAD and index with the user's."""

    head: tuple[str, str]
    operation: str
    """What the user has in progress, such as "merge", or ""."""
    progress: str
    """A digest of that operation's files."""
    sparse: bytes


@dataclass(frozen=True)
class PrivateGit:
    """Writes the export of one repository, and knows its paths on the host and in the container."""

    folder: str
    """The working tree, relative to the workspace."""
    checkout: Checkout | None
    """The user's repository, or None if its `.git` cannot be trusted. Then the sandbox gets an empty one."""
    workspace: Path
    state: Path
    """The session's own folder."""
    cache: Path
    """A folder that all sessions of this workspace share."""
    uses_gitfile: bool = False
    """The user's `.git` is a file, as in a worktree or a submodule, so only a file can be mounted over it."""

    @property
    def dot_git(self) -> str:
        """The path of `.git`, relative to the workspace."""
        return f"{self.folder}/.git".lstrip("/")

    @property
    def prefix(self) -> str:
        """The workspace's path in a larger repository, or "".

        The sandbox must not see that repository's other files.
        """
        inner = self.workspace / self.folder
        return inner.relative_to(self.checkout.top).as_posix() if self.checkout and self.checkout.top != inner else ""

    @property
    def export_mount(self) -> str:
        """The export's folder in the container."""
        return f"{EXTRA_MOUNTS}/git/{self.export.name}"

    @property
    def git_dir(self) -> str:
        """The private git directory in the container."""
        return f"{self.export_mount}/dir" if self.uses_gitfile else f"{WORKSPACE}/{self.dot_git}"

    @property
    def export(self) -> Path:
        """The export's folder on the host."""
        return self.state / "git" / hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:10]

    def inside(self, workspace_paths: Iterable[str]) -> list[str]:
        """Return those of the paths that lie in this working tree, made relative to it."""
        start = self.in_workspace("")
        return sorted(path.removeprefix(start) for path in workspace_paths if path.startswith(start))

    def in_workspace(self, path: str) -> str:
        return f"{self.folder}/{path}".lstrip("/")

    def stamp(self) -> object:
        """Return a value that differs whenever the user's HEAD, the tip of their branch, their index, their operation
        in progress or the repository's settings may have changed.
        """
        if not self.checkout:
            return None
        own, common = self.checkout.git_dir, self.checkout.common_dir
        refs = [paths.read(own, "HEAD", 4096) or b""]
        while refs[-1].startswith(b"ref: ") and b"\0" not in refs[-1] and len(refs) <= 5:
            refs.append(paths.read(common, os.fsdecode(refs[-1][5:].strip()), 4096) or b"")
        files = (*(f"{own}/{name}" for name in _OWN_FILES), *(f"{common}/{name}" for name in _COMMON_FILES))
        return (*refs, *map(_status, files))

    def head(self) -> tuple[str, str]:
        """Return the commit and the branch's short name as of the last export. Each is empty if there is none."""
        line = os.fsdecode(paths.read(self.export, "repository/astra-head") or b"")
        _, commit, branch = [*line.rstrip("\n").split(" "), "", ""][:3]
        return commit, branch.removeprefix("refs/heads/")

    def followed(self) -> Followed:
        """Return where the user stood at the last export."""
        progress, _, operation = (paths.read(self.export, "repository/astra-operation") or b"").decode().partition(" ")
        sparse = paths.read(self.export, "repository/info/astra-sparse") or b""
        return Followed(self.head(), operation.strip(), progress, sparse)

    def write_export(self, ignored: Iterable[str]) -> list[str]:
        """Export the user's repository as it is now, and return sentences on what the sandbox does not get.

        `ignored` are paths in the workspace that git must not add. If the history cannot be read, the export keeps its
        old history, the rest is written, and GitError is raised.
        """
        for part in (*_FOLDERS, *(["dir"] if self.uses_gitfile else [])):
            (self.export / part).mkdir(parents=True, exist_ok=True)
        settings, found, failure = None, Snapshot(), None
        try:
            if self.checkout:
                with inspecting_as_user(config := read_user_config(self.checkout)) as git:
                    filtered = tracked_filtered_files(git, config, self.prefix)
                    settings = sandbox_settings(config, self.prefix, self.export_mount, {f.filter for f in filtered})
                    found = self._snapshot(git, config, filtered)
        except (GitError, OSError) as error:
            failure = error
        if settings or not (failure and (self.export / "settings").exists()):
            self._write_settings(settings or SandboxSettings(), self.inside(ignored))
        if not (failure and (self.export / "repository/astra-head").exists()):
            self._write_history(found)
        self._make_readable()
        if failure:
            raise GitError(
                f"The sandbox lacks the git history of {self.workspace / self.folder}. {self._explain(failure)}"
            )
        return settings.missing if settings else []

    def _snapshot(self, git: Git, config: UserConfig, filtered: list[FilteredFile]) -> Snapshot:
        cache = self.cache.absolute() / self.export.name
        try:
            if self.prefix:
                return snapshot_subfolder(git, config.checkout, self.export, cache, self.prefix)
            return snapshot_whole(git, config.checkout, self.export, cache)
        finally:
            export_filtered_files(git, config, filtered, self.prefix, self.export, cache.with_suffix(".lfs"))

    def _explain(self, failure: Exception) -> str:
        if self.checkout and paths.read(self.checkout.common_dir, "objects/info/alternates"):
            return f"It borrows objects, and astra follows no alternates: `git repack -a` copies them in. {failure}"
        return str(failure)

    def _write_settings(self, settings: SandboxSettings, ignored: list[str]) -> None:
        """The sandbox's config includes `settings`, which it cannot write and which follows the user's."""
        config = read_git_config(self.checkout.common_dir) if self.checkout else {}
        text = clean_config(config | settings.values | {"core.bare": "false", "extensions.refstorage": ""})
        include = config_text({"include.path": f"{self.export_mount}/settings"})
        # The host's config says which submodules are active, and stays hidden.
        self._write("repository/config", include + f"{text}[submodule]\n\tactive = .\n".encode())
        self._write("settings", config_text(settings.values))
        if self.checkout and not self.folder:
            write_identity(self.state, settings.values)
        self._write("attributes", settings.outer_attributes)
        self._write("filter.sh", Path(__file__).with_name("filter.sh").read_bytes())
        self._write("absent", ABSENT)
        self._write("repository/objects/info/alternates", f"{self.export_mount}/objects\n".encode())
        self._write("repository/info/exclude", settings.exclude + patterns("/", ignored))
        for name, data in settings.info.items():
            self._write(f"repository/info/{name}", data)
        names = sorted(set(map(posixpath.basename, ignored)))
        self._write("repository/info/stand-ins", patterns(":(top,glob)**/", names))
        self._write(f"repository/{_HOOK}", Path(__file__).with_name("pre-commit.sh").read_bytes())
        if self.uses_gitfile:
            self._write("gitfile", f"gitdir: {self.git_dir}\n".encode())

    def _write_history(self, found: Snapshot) -> None:
        """`astra-refs` and `astra-head` tell the sandbox what has changed, so they are written last."""
        files = {"HEAD": f"ref: {BRANCH}\n".encode(), "packed-refs": b""} | found.files
        files["astra-refs"] = files["packed-refs"]
        files["astra-operation"] = self._write_operation(found.operation) if found.operation.kind.name else b""
        files["astra-head"] = files.pop("astra-head", b"")
        repository = self.export / "repository"
        for path in repository.iterdir():
            if path.name not in (*files, "config") and not path.is_dir():
                path.unlink()
        for name, data in files.items():
            self._write(f"repository/{name}", data)
        if found.index_time:
            os.utime(repository / "index", ns=(found.index_time, found.index_time))

    def _write_operation(self, operation: Operation) -> bytes:
        """Write its files to a folder of their own, and return a line with the folder's name and the operation's."""
        digest = hashlib.sha256(repr(sorted(operation.files.items())).encode()).hexdigest()
        for old in set(self.export.glob("operations/*")) - {self.export / "operations" / digest}:
            remove_tree(old)
        for name, data in operation.files.items():
            self._write(f"operations/{digest}/{name}", data)
        return f"{digest} {operation.kind.name}\n".encode()

    def _write(self, name: str, data: bytes) -> None:
        """Files are replaced whole, and only if they differ, since a container may be reading or mounting them."""
        with suppress(FileNotFoundError):
            if (self.export / name).read_bytes() == data:
                return
        write_atomically(self.export / name, data, 0o644)

    def _make_readable(self) -> None:
        for path in (self.export.parent, self.export, *self.export.rglob("*")):
            path.chmod(0o755 if path.is_dir() or path.match(_HOOK) else 0o644)


def write_identity(state: Path, values: Mapping[str, str]) -> None:
    """Write the user's name and email where the container's `/etc/gitconfig` includes them, for new repositories."""
    write_atomically(file := state / "git/user/identity", config_text(identity(values)), 0o644)
    file.parent.chmod(0o755)


def share_git_exports(source_state: Path, target_state: Path) -> None:
    """Give a fork the exports of its parent. Objects never change, so they are hard-linked where that is possible."""

    def copy(source: str, target: str) -> None:
        if Path(source).relative_to(source_state / "git").parts[1] in ("objects", "lfs", "plain"):
            share(Path(source), Path(target))
        else:
            shutil.copy2(source, target)

    if (source_state / "git").is_dir():
        shutil.copytree(source_state / "git", target_state / "git", copy_function=copy, dirs_exist_ok=True)


def _status(path: str) -> bytes:
    with suppress(OSError):
        return stamp(os.lstat(path))
    return b""
