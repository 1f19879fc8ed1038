"""Running git on the host against a checkout, without obeying that checkout's config, hooks or filters."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout, read_git_config
from astra.errors import UsageError

# These say how the repository is stored. None of them names a program.
FORMAT_KEYS = (
    "core.repositoryformatversion",
    "core.bare",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.autocrlf",
    "extensions.objectformat",
    "extensions.refstorage",
)


class GitError(UsageError):
    pass


@dataclass(frozen=True)
class Git:
    """Runs git with a git directory that astra wrote.

    Never ask it to enter submodules, because they have configs of their own.
    """

    git_dir: Path
    work_tree: Path
    objects: Path | None = None

    def __call__(self, *words: str, stdin: bytes = b"", timeout: float = 60) -> bytes:
        environment = {
            # A relative entry of PATH would find programs in the workspace.
            "PATH": os.pathsep.join(filter(os.path.isabs, os.get_exec_path())),
            "GIT_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(self.work_tree),
            "GIT_OBJECT_DIRECTORY": str(self.objects or self.git_dir / "objects"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        try:
            done = subprocess.run(
                ["git", *words], input=stdin, capture_output=True, cwd=self.work_tree, env=environment, timeout=timeout
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git could not run in {self.work_tree}: {error}") from error
        if done.returncode:
            raise GitError(f"git {words[0]} failed in {self.work_tree}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout


def ask(git: Git, *words: str) -> str:
    """Run git and return its stripped output, or "" if it fails."""
    with suppress(GitError):
        return os.fsdecode(git(*words)).strip()
    return ""


def clean_config(config: Mapping[str, str]) -> str:
    """Write a config file that has only those settings of `config` that describe the storage format."""
    kept = ([*key.split("."), config[key]] for key in FORMAT_KEYS if config.get(key, "").isalnum())
    return "".join(f"[{section}]\n\t{name} = {value}\n" for section, name, value in kept)


@contextmanager
def inspecting(checkout: Checkout) -> Iterator[Git]:
    """Yield a `Git` that reads the index, refs and objects of `checkout` through a throwaway git directory."""
    with tempfile.TemporaryDirectory(prefix="astra-git-") as name:
        view = Path(name)
        (view / "config").write_text(clean_config(read_git_config(checkout.common_dir) | {"core.bare": "false"}))
        (view / "info").mkdir()
        (view / "info/exclude").write_bytes(paths.read(checkout.common_dir, "info/exclude") or b"")
        _link(view, checkout.common_dir, "objects", "refs", "packed-refs", "reftable", "shallow")
        git_dir_view = view
        if checkout.git_dir != checkout.common_dir and (checkout.git_dir / "reftable").is_dir():
            # A linked worktree keeps its HEAD in a reftable of its own.
            git_dir_view = view / "worktrees/own"
            git_dir_view.mkdir(parents=True)
            (git_dir_view / "commondir").write_text("../..\n")
            _link(git_dir_view, checkout.git_dir, "reftable")
        (git_dir_view / "HEAD").write_bytes(paths.read(checkout.git_dir, "HEAD") or b"")
        _link(git_dir_view, checkout.git_dir, "index", *(path.name for path in checkout.git_dir.glob("sharedindex.*")))
        yield Git(git_dir_view, checkout.top, view / "objects")


def _link(view: Path, folder: Path, *names: str) -> None:
    """Link the named files and folders of `folder` into `view`, except any that are links themselves."""
    for part in (folder / name for name in names):
        if not part.is_symlink() and (part.is_file() or part.is_dir()):
            (view / part.name).symlink_to(part)
