"""What astra stores for one workspace, and all of that workspace's sessions share."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from astra.base.files import write_atomically


class WorkspaceData:
    """The workspace's folder in astra's home. It holds the idle copies, the git cache and the user's saved answers."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = home / "workspaces" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]

    def load(self, topic: str) -> Any:
        """Return the value that was saved under `topic`, or None if it is missing or damaged."""
        with suppress(OSError, ValueError):
            return json.loads((self.folder / f"{topic}.json").read_bytes())
        return None

    def save(self, topic: str, value: object) -> None:
        write_atomically(self.folder / f"{topic}.json", json.dumps(value).encode())
