"""Prints events as JSON Lines on standard output."""

import json
import re
import sys
from typing import Any

from pydantic import BaseModel

from astra.events import Event

VERSION = 1


def as_dict(event: Event) -> dict[str, Any]:
    kind = re.sub(r"(?<!^)(?=[A-Z])", "_", type(event).__name__).lower()
    return {"version": VERSION, "type": kind, **{name: _plain(value) for name, value in vars(event).items()}}


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, Event):
        return as_dict(value)
    return value.model_dump() if isinstance(value, BaseModel) else value


def print_event(event: Event) -> None:
    # `##` is written as JSON escapes, so that a CI runner sees no `##[command]` in the line.
    sys.stdout.write(json.dumps(as_dict(event)).replace("##", "\\u0023\\u0023") + "\n")
    sys.stdout.flush()
