"""What all the sessions on one workspace share, and which folders may be a workspace."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from astra.base.files import write_atomically
from astra.errors import UsageError


def check_workspace(folder: Path, home: Path) -> Path:
    """The resolved path, if a sandbox may be given it."""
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


class Site:
    def __init__(self, home: Path, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = home / "workspaces" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]

    def recall(self, topic: str) -> Any:
        with suppress(OSError, ValueError):
            return json.loads((self.folder / f"{topic}.json").read_bytes())
        return None

    def remember(self, topic: str, value: object) -> None:
        write_atomically(self.folder / f"{topic}.json", json.dumps(value).encode())
