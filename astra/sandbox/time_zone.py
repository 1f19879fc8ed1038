"""The user's time zone, as the host has it and as a sandbox is given it."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from astra.storage.sessions.state import TimeZone

_DATABASE, _HOST_FILE = "/usr/share/zoneinfo", "/etc/localtime"
_NAME_IN_PATH = r"/zoneinfo[^/]*/(?:posix/|right/)?(.+)"
"""macOS keeps the files in such folders as /var/db/timezone/zoneinfo and /usr/share/zoneinfo.default."""


def host_zone() -> TimeZone | None:
    """Return the zone that TZ names, or else the system's. None stands for UTC, and for a zone that is unknown."""
    chosen = os.environ.get("TZ", _HOST_FILE).removeprefix(":")
    path = Path(os.environ.get("TZDIR") or _DATABASE, chosen)
    name, rule = "", chosen
    with suppress(OSError, IndexError):
        rule = path.read_bytes().rsplit(b"\n", 2)[1].decode("latin-1")  # A zone's file ends with its current rule.
        found = re.search(_NAME_IN_PATH, str(path)) or re.search(_NAME_IN_PATH, os.path.realpath(path))
        name = found[1] if found else ""
    with suppress(ValueError):
        return None if rule == "UTC0" else TimeZone(name=name, rule=rule)
    return None


def export_command(zone: TimeZone) -> str:
    """Return the shell command that sets TZ, unless the image or `--env` has. The project's check unsets it again.

    The name is better, as it knows the past and Node.js and Go understand no rule. But it needs the image's tzdata.
    """
    name, rule, file = map(shlex.quote, (zone.name, zone.rule, f"{_DATABASE}/{zone.name}"))
    choose = f"if [ -f {file} ]; then TZ={name}; else TZ={rule}; fi"
    return f'[ -n "${{TZ+set}}" ] || {{ {choose}; export TZ ASTRA_QUIET_VARIABLES="$ASTRA_QUIET_VARIABLES TZ"; }}'
