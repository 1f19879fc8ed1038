"""Names that programs on the host treat specially. Letter case and Unicode form are ignored, as on some filesystems."""

import re
from collections.abc import Iterable

from astra.workbench.guard.folding import fold

_AUTO_RUN = frozenset(
    {
        # Editors.
        *(".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".nvim.lua", ".dir-locals.el"),
        *(".dir-locals-2.el", ".nvimrc", ".lvimrc", ".lazy.lua", ".helix"),
        # Agents.
        *(".astra", ".kairo", ".claude", ".codex", ".cursor", ".gemini", ".continue", ".windsurf", ".roo", ".kiro"),
        *(".mcp.json", ".aider.conf.yml", ".opencode", "opencode.json", "opencode.jsonc"),
        # Shells, git's usual hook folders, and other version control.
        *(".envrc", ".direnv", ".mise", ".husky", ".githooks", ".hg", ".jj", ".sl"),
    }
)
_AUTO_RUN_PATTERN = re.compile(
    r"(?:^|/)(?:\.?mise(?:\.[^/]+)?\.toml|\.config/mise|mise/config\.toml|[^/]*\.code-workspace)(?:/|$)"
)
GIT_DIRECTORY_PARTS = frozenset(
    {"head", "objects", "refs", "config", "config.worktree", "hooks", "commondir", "rebase-merge", "sequencer"}
)
"""The names that make git take a folder for a repository, and those of the files that it then obeys."""


def is_auto_run_path(path: str) -> bool:
    """Whether `path` is, or lies in, something that a program on the host acts on unasked."""
    folded = fold(path)
    return not _AUTO_RUN.isdisjoint(folded.split("/")) or bool(_AUTO_RUN_PATTERN.search(folded))


def is_git(name: str) -> bool:
    """Whether `name` means `.git`, which NTFS also knows by its short name."""
    return fold(name) in (".git", "git~1")


def is_git_path(path: str) -> bool:
    return "git" in fold(path) and any(map(is_git, path.split("/")))


def is_env_path(path: str) -> bool:
    """Whether any component of `path` starts with `.env`."""
    return "/.env" in fold(f"/{path}")


def is_git_directory(names: Iterable[str]) -> bool:
    """Whether git would take a folder with these names in it for a repository, and obey the config there."""
    folded = set(map(fold, names))
    return "head" in folded and ("commondir" in folded or {"objects", "refs"} <= folded)
