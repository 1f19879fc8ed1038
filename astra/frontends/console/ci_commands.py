"""Escapes astra's output so that a CI runner cannot take any of it for a workflow command."""

import re
import sys
from typing import Any, TextIO

# GitHub obeys `::name::` at the start of a line, even after blanks, and `##[name]` anywhere. Azure obeys `##vso[`.
_COMMAND = re.compile(r"^([^\S\n]*+:)(?=:)|(##(?:vso)?)(?=\[)", re.MULTILINE | re.IGNORECASE)


def escape_ci_commands(text: str) -> str:
    return _COMMAND.sub(lambda found: found[0] + "\\", text)


class _EscapingStream:
    """Escapes each write separately. astra writes whole lines, so a command is never split across two writes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_ci_commands(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def escape_ci_commands_in_output() -> None:
    """Escape standard output and error from now on.

    Do it even outside CI, which cannot be detected from a container.
    """
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _EscapingStream):
            setattr(sys, name, _EscapingStream(stream))
