"""The overview of all sessions. It reads a few columns, so that a thousand sessions list at once."""

import json
import os
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from astra.base import config
from astra.errors import AstraError, UsageError
from astra.storage.sessions.catalogue import Catalogue
from astra.storage.trees.store import Store


def overview() -> list[dict[str, Any]]:
    home = config.home()
    with closing(Catalogue(home)) as catalogue, Store(home / "checkpoints") as trees:
        stored, usage = dict(catalogue.database.rows("SELECT id, header FROM sessions")), trees.usage()
        rows = []
        for identity, updated in catalogue.updated().items():
            with suppress(UsageError):  # Opening such a file says what is wrong with it.
                header = json.loads(stored[identity]) if identity in stored else _from_file(catalogue.file(identity))
                info = header["info"]
                rows.append(
                    {
                        "id": identity,
                        "title": header.get("title") or info.get("task"),
                        "created": header["created"],
                        "updated": datetime.fromtimestamp(updated).astimezone().isoformat(timespec="seconds"),
                        "workspace": header.get("workspace"),
                        "status": info.get("exit_status")
                        or ("Running" if catalogue.is_running(identity) else "Stopped"),
                        **{name: info.get(name) for name in ("mode", "model", "n_steps", "cost")},
                        # The conversation is in the database and in its file.
                        "disk_bytes": usage.get(identity, 0)
                        + header.get("state", {}).get("disk", 0)
                        + 2 * _size(catalogue.file(identity)),
                    }
                )
    return rows


def is_interactive(name: str) -> bool:
    with suppress(AstraError), closing(Catalogue(config.home())) as catalogue:  # Opening it says what is wrong.
        identity = catalogue.resolve(name)
        stored = catalogue.database.rows("SELECT header FROM sessions WHERE id = ?", identity)
        header = json.loads(stored[0][0]) if stored else _from_file(catalogue.file(identity))
        return bool(header["info"]["mode"] == "interactive")
    return False


def _from_file(path: Path) -> dict[str, Any]:
    from astra.storage.sessions import trajectory

    return trajectory.read(path)[0].model_dump()


def _size(path: Path) -> int:
    with suppress(OSError):
        return os.stat(path).st_size
    return 0
