"""The overview of all sessions. It reads only their headers, so that even a thousand are listed quickly."""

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
        for session_id, updated in catalogue.updated().items():
            with suppress(UsageError):  # A damaged file is skipped here, and explained when it is opened.
                header = (
                    json.loads(stored[session_id])
                    if session_id in stored
                    else _header_from_file(catalogue.file(session_id))
                )
                info = header["info"]
                rows.append(
                    {
                        "id": session_id,
                        "title": header.get("title") or info.get("task"),
                        "created": header["created"],
                        "updated": datetime.fromtimestamp(updated).astimezone().isoformat(timespec="seconds"),
                        "workspace": header.get("workspace"),
                        "status": info.get("exit_status")
                        or ("Running" if catalogue.is_running(session_id) else "Stopped"),
                        **{name: info.get(name) for name in ("mode", "model", "n_steps", "cost")},
                        # The conversation is stored twice: in the database, and in its file.
                        "disk_bytes": usage.get(session_id, 0)
                        + header.get("state", {}).get("disk", 0)
                        + 2 * _size(catalogue.file(session_id)),
                    }
                )
    return rows


def is_interactive(name: str) -> bool:
    # Any error is reported later, when the session is opened.
    with suppress(AstraError), closing(Catalogue(config.home())) as catalogue:
        session_id = catalogue.resolve(name)
        stored = catalogue.database.rows("SELECT header FROM sessions WHERE id = ?", session_id)
        header = json.loads(stored[0][0]) if stored else _header_from_file(catalogue.file(session_id))
        return bool(header["info"]["mode"] == "interactive")
    return False


def _header_from_file(path: Path) -> dict[str, Any]:
    from astra.storage.sessions import trajectory

    return trajectory.read(path)[0].model_dump()


def _size(path: Path) -> int:
    with suppress(OSError):
        return os.stat(path).st_size
    return 0
