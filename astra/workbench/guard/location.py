"""Which folders may be a workspace."""

import os
from pathlib import Path

from astra.errors import UsageError


def check_workspace(folder: Path, home: Path) -> Path:
    """Return the folder's resolved path, or raise UsageError if it must not be given to a sandbox."""
    workspace = Path(os.path.realpath(folder.expanduser()))
    if not workspace.is_dir():
        raise UsageError(f"The workspace {folder} is not a folder. Name one that exists with -C.")
    if not os.access(workspace, os.R_OK | os.X_OK):
        raise UsageError(f"You may not read the workspace {folder}. Check its permissions.")
    if Path.home().resolve().is_relative_to(workspace) or workspace == workspace.parent:
        raise UsageError(f"{workspace} holds your whole home, keys and all. Name one project's folder with -C.")
    if workspace.is_relative_to(home) and workspace.parent != home / "replays":
        raise UsageError(f"{workspace} is where astra keeps its own state. Name a project's folder with -C.")
    return workspace
