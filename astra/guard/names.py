"""Names that mean something to programs on the host. Letter case is ignored, as some filesystems ignore it."""

from collections.abc import Set

_AUTO_RUN = frozenset(
    {
        # Editors.
        *(".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".nvim.lua", ".dir-locals.el"),
        # Agents.
        *(".astra", ".kairo", ".claude", ".codex", ".cursor", ".gemini", ".continue", ".windsurf", ".roo", ".kiro"),
        *(".mcp.json", ".aider.conf.yml", ".opencode", "opencode.json"),
        # Shells, and git's usual hook folders.
        *(".envrc", ".mise.toml", "mise.toml", ".husky", ".githooks"),
    }
)
OBEYED_BY_GIT = frozenset({"config", "config.worktree", "hooks", "commondir", "rebase-merge", "sequencer"})
"""In a git directory."""
_PYTHON_MANIFESTS = frozenset({"pyproject.toml", "setup.py", "requirements.txt", "Pipfile"})
DEPENDENCY_FOLDERS = {".venv": _PYTHON_MANIFESTS, "node_modules": frozenset({"package.json"})}
"""Each with the manifests that it belongs to."""


def is_auto_run(name: str) -> bool:
    return name.lower() in _AUTO_RUN


def is_git(name: str) -> bool:
    return name.lower() == ".git"


def is_env(name: str) -> bool:
    return name[:4].lower() == ".env"


def is_env_path(path: str) -> bool:
    """Whether any name in it is."""
    return "/.env" in f"/{path}".lower()


def is_git_directory(names: Set[str]) -> bool:
    """git takes any folder with these for a repository, whatever its name, and obeys the config in it."""
    if not any(len(name) == 4 and name.upper() == "HEAD" for name in names):
        return False
    lower = {name.lower() for name in names}
    return "commondir" in lower or {"objects", "refs"} <= lower
