"""Keeping what astra prints from being taken for a command by a CI runner."""

import re
import sys
from typing import Any, TextIO

# GitHub obeys `::name::` at the start of a line, even after blanks, and `##[name]` anywhere. Azure obeys `##vso[`.
_COMMAND = re.compile(r"^([^\S\n]*+:)(?=:)|(##(?:vso)?)(?=\[)", re.MULTILINE | re.IGNORECASE)


def escape_ci_commands(text: str) -> str:
    return _COMMAND.sub(lambda found: found[0] + "\\", text)


class _EscapingStream:
    """astra writes whole lines, so a command cannot be put together from two writes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_ci_commands(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def escape_ci_commands_in_output() -> None:
    """For the rest of the process, and everywhere: in a container, nothing says that a runner is reading."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _EscapingStream):
            setattr(sys, name, _EscapingStream(stream))
