"""The shell that runs inside the container. It keeps to POSIX, so that any image will do."""

import re
from functools import cache
from pathlib import Path


@cache
def script(name: str) -> str:
    """Without its comments: a shell reads a pipe byte by byte, and `pkill -f` would match words in an argument."""
    return re.sub(r"(?m)^ *# .*\n", "", (Path(__file__).parent / f"{name}.sh").read_text())
