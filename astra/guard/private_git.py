"""A git directory of the sandbox's own for each repository, so that the host's is never writable or even seen.

The host writes a seed, which the sandbox copies into a volume. Objects are borrowed read-only, as alternates.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from astra.workspace import paths
from astra.workspace.checkout import Checkout, read_git_config
from astra.workspace.git import Git, GitError, clean_config, inspecting
from astra.workspace.view import SHELF, WORKSPACE, Mount

_BRANCH = "refs/heads/main"
_MAX_INDEX = 1 << 30


@dataclass(frozen=True)
class PrivateGit:
    folder: str
    """The working tree, relative to the workspace."""
    checkout: Checkout | None
    workspace: Path
    state: Path
    behind_file: bool
    """`.git` is a file, as in a worktree or a submodule, so it can only be covered by a file."""

    @property
    def entry(self) -> str:
        return f"{self.folder}/.git".lstrip("/")

    @property
    def prefix(self) -> str:
        """Where the workspace lies in a larger checkout, whose objects hold files that are none of its business."""
        inner = self.workspace / self.folder
        return inner.relative_to(self.checkout.top).as_posix() if self.checkout and self.checkout.top != inner else ""

    @property
    def shelf(self) -> str:
        return f"{SHELF}/git/{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:10]}"

    @property
    def git_dir(self) -> str:
        return f"{self.shelf}/dir" if self.behind_file else f"{WORKSPACE}/{self.entry}"

    @property
    def seed(self) -> Path:
        return self.state / self.shelf.removeprefix(f"{SHELF}/")

    def mounts(self) -> list[Mount]:
        (self.seed / "objects/pack").mkdir(parents=True, exist_ok=True)
        borrows = self.checkout and not self.prefix
        objects = self.checkout.common_dir / "objects" if self.checkout and borrows else self.seed / "objects"
        mounts = [
            Mount(self.git_dir),
            Mount(f"{self.shelf}/seed", self.seed, read_only=True),
            Mount(f"{self.shelf}/objects", objects, read_only=True),
        ]
        if self.behind_file:
            (self.seed / "gitfile").write_text(f"gitdir: {self.git_dir}\n")
            mounts.append(Mount(f"{WORKSPACE}/{self.entry}", self.seed / "gitfile", read_only=True))
        return mounts

    def write_seed(self, ignored: Iterable[str]) -> None:
        """Describe the host's repository as it is now. `ignored` are paths in the workspace that git must not add."""
        draft = self.seed / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        for part in ("objects/info", "refs/heads", "info"):
            (draft / part).mkdir(parents=True)
        files = {"HEAD": f"ref: {_BRANCH}\n".encode(), "packed-refs": b"", "info/exclude": b""}
        config = read_git_config(self.checkout.common_dir) if self.checkout else {}
        files["config"] = clean_config(config | {"core.bare": "false", "extensions.refstorage": ""}).encode()
        if self.checkout:
            with suppress(GitError), inspecting(self.checkout) as git:
                files |= (
                    self._subfolder(git, draft, files["config"]) if self.prefix else self._whole(git, self.checkout)
                )
        files["config"] += b"[submodule]\n\tactive = .\n"  # The host's config says which are, and stays hidden.
        inside = f"{self.folder}/".lstrip("/")
        files["info/exclude"] += _patterns(path.removeprefix(inside) for path in ignored if path.startswith(inside))
        files["objects/info/alternates"] = f"{self.shelf}/objects\n".encode()
        files["astra-refs"] = files["packed-refs"]
        files.setdefault("astra-head", b"")
        for name, data in files.items():
            (draft / name).write_bytes(data)
        if self.checkout and "index" in files:
            # git trusts what the index says of a file only if the index is the younger of the two.
            status = (self.checkout.git_dir / "index").stat()
            os.utime(draft / "index", ns=(status.st_atime_ns, status.st_mtime_ns))
        shutil.rmtree(self.seed / "repository", ignore_errors=True)
        draft.rename(self.seed / "repository")
        for path in (self.seed, *self.seed.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)

    def _whole(self, git: Git, checkout: Checkout) -> dict[str, bytes]:
        refs = git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
        commit, branch = (
            ask(git, "rev-parse", "-q", "--verify", "HEAD^{commit}"),
            ask(git, "symbolic-ref", "-q", "HEAD"),
        )
        if not (commit or branch):
            raise GitError("HEAD is damaged")
        staged = hashlib.sha256(git("ls-files", "--stage", "-z")).hexdigest()
        files = {
            "HEAD": os.fsencode(f"ref: {branch}\n" if branch else f"{commit}\n"),
            "packed-refs": refs,
            "astra-head": os.fsencode(f"{staged} {commit} {branch}\n"),
            "info/exclude": (paths.read(checkout.common_dir, "info/exclude") or b"") + b"\n",
        }
        own = ["index", *(path.name for path in checkout.git_dir.glob("sharedindex.*"))]
        for folder, name in [*((checkout.git_dir, name) for name in own), (checkout.common_dir, "shallow")]:
            if (data := paths.read(folder, name, _MAX_INDEX)) is not None:
                files[name] = data
        return files

    def _subfolder(self, parent: Git, draft: Path, config: bytes) -> dict[str, bytes]:
        """No history: one commit with this folder's files, so that `git status` and `git diff` still tell the truth."""
        listed = parent("ls-files", "-zoi", "--exclude-standard", "--directory", "--", f":(literal){self.prefix}")
        ignored = (path.removeprefix(f"{self.prefix}/").rstrip("/") for path in os.fsdecode(listed).split("\0"))
        files = {"info/exclude": _patterns(filter(None, ignored))}
        if not (tree := ask(parent, "rev-parse", "-q", "--verify", f"HEAD:{self.prefix}")):
            return files
        (draft / "HEAD").write_text(f"ref: {_BRANCH}\n")
        (draft / "config").write_bytes(config)
        git = Git(draft, self.workspace, objects=self.seed / "objects")
        if not ask(git, "cat-file", "-t", tree):
            parent(
                "pack-objects",
                "-q",
                "--revs",
                "--window=0",
                str(self.seed / "objects/pack/pack"),
                stdin=f"{tree}\n".encode(),
            )
        start = (
            f"tree {tree}\nauthor astra <astra@localhost> 0 +0000\ncommitter astra <astra@localhost> 0 +0000\n\nStart\n"
        )
        commit = git("hash-object", "-w", "-t", "commit", "--stdin", stdin=start.encode()).decode().strip()
        git("read-tree", tree)
        return files | {
            "packed-refs": f"{commit} {_BRANCH}\n".encode(),
            "astra-head": f"- {commit} {_BRANCH}\n".encode(),
        }


def ask(git: Git, *words: str) -> str:
    """An answer of one line, or nothing if git has none."""
    with suppress(GitError):
        return os.fsdecode(git(*words)).strip()
    return ""


def _patterns(ignored: Iterable[str]) -> bytes:
    return b"".join(
        b"/%b\n" % re.sub(rb"[][*?\\ ]", rb"\\\g<0>", os.fsencode(path)).replace(b"\n", b"?") for path in ignored
    )
