"""Why a server cannot be used, and what cures it."""

import posixpath
import re
from collections.abc import Sequence

from astra.base.text import without_colour
from astra.mcp.schemas import plain_text
from astra.sandbox.network.request_log import Blocked

_FETCHING_PROGRAMS = ("npx", "uvx", "uv", "pipx", "bunx", "pnpm")
_PIP_PACKAGES = {"uvx": "uv", "uv": "uv", "pipx": "pipx"}


class ServerError(Exception):
    """A server failed, which never ends the run. The message may quote the server, so redact it."""


class CallRefusedError(ServerError):
    """The server answered a call with an error, and can take another."""


class SessionExpiredError(ServerError):
    """A remote server has forgotten the connection, and so did not carry out the call."""


def missing_program(program: str) -> str:
    name = posixpath.basename(program)
    if name in ("docker", "podman"):
        cure = "No container can start in it. Use the server's package, or run it yourself and add it by its address."
    elif name != program:
        cure = "It sees none of your files but the workspace. Name a program on its PATH, or a path in the workspace."
    elif package := _PIP_PACKAGES.get(name):
        cure = f"Install it with --setup 'pip install {package}', or use an --image that has it."
    else:
        cure = "Install it with --setup 'COMMAND', or use an --image that has it."
    return f"The sandbox, where it runs, has no program {plain_text(program, 200)}. {cure}"


def last_words_and_cure(program: str, errors: str, blocked: Sequence[Blocked]) -> str:
    """`errors` is the end of what the program wrote to standard error, and `blocked` the hosts that were refused."""
    lines = [line for line in without_colour(errors).splitlines() if line.strip()]
    said = f" It wrote: {plain_text(' | '.join(lines[-6:]), 1000)}" if lines else ""
    if flags := " ".join(dict.fromkeys(host.flag for host in blocked[-4:] if host.flag)):
        return f"{said}\nThe sandbox's network is closed to a host that it may need. To open that, give {flags}."
    if re.search(r"No module named|Cannot find (?:module|package)|can't open file", errors):
        return (
            f"{said}\nIt runs in the sandbox, which has your workspace but nothing else of yours. Install it there, "
            "as with --setup 'pip install PACKAGE', or use an --image that has it."
        )
    if posixpath.basename(program) in _FETCHING_PROGRAMS:
        return f"{said}\nIt fetches its package in the sandbox, so it needs --allow-host or --network public."
    return said
