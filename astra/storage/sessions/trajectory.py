"""Reading and writing a session as an `astra-1` trajectory file, a format that the Node.js astra shares."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from astra.errors import UsageError
from astra.messages import Message, Record
from astra.storage.sessions.session import Header, Session


class _TrajectoryFile(Record):
    trajectory_format: Literal["astra-1"]
    messages: list[Message]


def as_dict(session: Session) -> dict[str, Any]:
    return {
        "trajectory_format": "astra-1",
        **session.header.model_dump(exclude={"options", "state"}),
        "messages": [message.model_dump(exclude_none=True) for message in session.messages],
    }


def dump(session: Session) -> bytes:
    return json.dumps(as_dict(session)).encode() + b"\n"


def read(path: Path) -> tuple[Header, list[Message]]:
    """Read a trajectory, taking the session's id from the file's name.

    Any workspace, options or state in the file are ignored, because the file may come from anyone.
    """
    try:
        found = _TrajectoryFile.model_validate(json.loads(path.read_bytes()))
        trusted: dict[str, Any] = {"id": path.stem, "workspace": None, "options": {}, "state": {}}
        return Header.model_validate((found.model_extra or {}) | trusted), found.messages
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    except (OSError, ValueError, RecursionError) as error:
        cause = str(error)
    raise UsageError(f"{path} is not an astra-1 session ({cause}). Repair or remove the file.")
