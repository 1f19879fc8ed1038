"""What a recording leaves out, and how much it takes."""

import os
from collections.abc import Callable, Set
from typing import NamedTuple

from astra import text

# Only names that tools own. `build`, `dist` and `out` often hold people's work, so they are recorded.
CACHE_FOLDERS = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv"),
        *("node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"),
        *("target", ".gradle", ".zig-cache"),
    }
)
MAX_DEPTH = 256
TOO_DEEP = f"nested more than {MAX_DEPTH} folders deep"
_SPARSE_FROM = 16 << 20


class Limits(NamedTuple):
    file_bytes: int = 128 << 20
    total_bytes: int = 4 << 30
    """For one tar, or what one recording reads anew. Files that it knows to be unchanged are free."""
    paths: int = 1_000_000

    def objection(self, size: int) -> str:
        return f"larger than {text.size(self.file_bytes)}" if size > self.file_bytes else ""

    def objection_to(self, status: os.stat_result) -> str:
        """Why a file is not to be recorded, if it is not."""
        sparse = status.st_size > _SPARSE_FROM and status.st_blocks * 512 < status.st_size // 16
        return self.objection(status.st_size) or ("a sparse file" if sparse else "")

    @property
    def over_total(self) -> str:
        return f"past the limit of {text.size(self.total_bytes)} or {self.paths:,} paths in all"


class Rules(NamedTuple):
    """Paths are relative, with `/` between names. Trees that will be compared need the same rules."""

    leave_out: Set[str] = frozenset({".git"})
    """Exact paths that are neither recorded nor written, nor is anything beneath them."""
    tracked: Callable[[str], bool] = frozenset[str]().__contains__
    """Whether a folder with a name in CACHE_FOLDERS holds tracked files, and so is recorded after all."""
    limits: Limits = Limits()

    def is_cache(self, folder: str) -> bool:
        """Inside a repository's own folder, `target` is the name of somebody's branch."""
        return folder.rpartition("/")[2] in CACHE_FOLDERS and not git_folder(folder) and not self.tracked(folder)


def git_folder(path: str) -> str:
    """The outermost `.git` that `path` is or lies in, or "". Some filesystems ignore letter case."""
    names = path.split("/") if ".git" in path.lower() else []
    return next(("/".join(names[: depth + 1]) for depth, name in enumerate(names) if name.lower() == ".git"), "")


def lineage(path: str) -> list[str]:
    """`a/b/c` gives `a`, `a/b` and `a/b/c`."""
    paths = [path]
    while path := path.rpartition("/")[0]:
        paths.append(path)
    return paths[::-1]
