"""Names that mean something to programs on the host. They are compared folded, as some filesystems compare them."""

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
"""What makes git take a folder for a repository, and what it then obeys."""


def is_auto_run_path(path: str) -> bool:
    """Whether it is, or lies in, something that a program on the host acts on unasked."""
    folded = fold(path)
    return not _AUTO_RUN.isdisjoint(folded.split("/")) or bool(_AUTO_RUN_PATTERN.search(folded))


def is_git(name: str) -> bool:
    """NTFS also knows `.git` by its short name."""
    return fold(name) in (".git", "git~1")


def is_git_path(path: str) -> bool:
    return "git" in fold(path) and any(map(is_git, path.split("/")))


def is_env_path(path: str) -> bool:
    """Whether any name in it starts with `.env`."""
    return "/.env" in fold(f"/{path}")


def is_git_directory(names: Iterable[str]) -> bool:
    """git takes any folder with these names in it for a repository, and obeys the config there."""
    folded = set(map(fold, names))
    return "head" in folded and ("commondir" in folded or {"objects", "refs"} <= folded)
