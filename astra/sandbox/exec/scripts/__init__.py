"""The shell scripts that run inside the container. They keep to POSIX, so that any image will do."""

import re
from functools import cache
from pathlib import Path


@cache
def script(name: str) -> str:
    """Return a script without its comments.

    A shell reads a pipe byte by byte, so comments take time, and `pkill -f` would match their words in an argument.
    """
    return re.sub(r"(?m)^ *# .*\n", "", (Path(__file__).parent / f"{name}.sh").read_text())
