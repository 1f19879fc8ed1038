"""Reading what is piped into astra, without waiting for ever on a pipe that nobody means to write to."""

import fcntl
import os
import select
import subprocess
import sys
import termios
from contextlib import suppress
from typing import NamedTuple

from astra.cli.common import say
from astra.errors import UsageError

MAX_BYTES = 1 << 20
PATIENCE_SECONDS = 10
"""CI runners and other agents leave a pipe open and silent, so one with no known writer is given only this long."""


def read_piped() -> str:
    """Return the text on standard input, or nothing if that is a terminal, is closed or stays silent."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not _becomes_readable(1):
        say("Waiting for standard input. If there is none to give, add </dev/null.")
        while not _becomes_readable(PATIENCE_SECONDS):
            if not (sys.stderr.isatty() or _has_producer()):  # A person at a terminal can press Ctrl-C.
                say("Standard input stayed silent, so astra goes on without it. `astra ask -f -` waits to its end.")
                return ""
    return read_input("-")


def read_input(file: str) -> str:
    """Read a file, or standard input for `-`, to its end. A diff or a log may have a few bytes that are not UTF-8."""
    name = "Standard input" if file == "-" else file
    if file == "-" and sys.stdin is None:
        raise UsageError("Standard input is closed. Name a file with -f.")
    data = bytearray()
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", buffering=0, closefd=file != "-") as source:
            # The caller may have left its pipe non-blocking.
            while len(data) <= MAX_BYTES and select.select([source], [], []) and (piece := source.read(1 << 16)):
                data += piece
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from error
    text = data.decode("utf-8-sig", "replace")
    if "\0" in text or text.count("\ufffd") > 2 + len(text) // 10:
        raise UsageError(f"{name} is binary, or not UTF-8. Give it as UTF-8 text, or an image with --attach.")
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is larger than 1 MB. Shorten it, or put it in the workspace and name it there.")
    return text.strip("\r\n") if text.strip() else ""


def has_unread_input() -> bool:
    """Say whether data lies on standard input, without waiting and without taking any."""
    with suppress(OSError, ValueError):
        if sys.stdin is not None and not sys.stdin.isatty():
            return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    return False


def _becomes_readable(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


class _Process(NamedTuple):
    parent: str
    group: str
    age: int


def _has_producer() -> bool:
    """Say whether an earlier command of a shell's pipeline still runs. That is a sibling which started just before."""
    processes = _processes()
    return bool(own := processes.get(os.getpid())) and any(
        pid < os.getpid() and own and (other.parent, other.group) == own[:2] and other.age - own.age <= 1
        for pid, other in processes.items()
    )


def _processes() -> dict[int, _Process]:
    command = ["ps", "-A", *(f"-o{column}=" for column in ("pid", "ppid", "pgid", "etime"))]
    with suppress(OSError, ValueError):
        rows = map(str.split, subprocess.run(command, capture_output=True, text=True, cwd="/").stdout.splitlines())
        return {int(pid): _Process(parent, group, _seconds(age)) for pid, parent, group, age in rows}
    return {}


def _seconds(elapsed: str) -> int:
    """Convert `[[DAYS-]HOURS:]MINUTES:SECONDS`."""
    parts = reversed(elapsed.replace("-", ":").split(":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
