"""Reading the command `astra-mcp`, which every call of a server's tool becomes.

The host answers it only if it is a whole action, which is what the user approves. No process in the sandbox has a way
to make such a call.
"""

import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Literal

USAGE = """\
The whole action must be one of these, with nothing before or after it:
astra-mcp TOOL '{"argument": "value"}'   Call a tool. The JSON may also follow in a here-document, <<'EOF'.
astra-mcp --list [SERVER]                List the tools.
astra-mcp --describe TOOL                Show a tool's description and schema.
astra-mcp --restart SERVER               Start a server again."""

_START = re.compile(r"\s*+(?:#.*\n\s*+)*+astra-mcp(?=\s|$)")
_HERE_DOCUMENT = re.compile(r"""[ \t]+([\w-]+)[ \t]*<<[ \t]*(['"]?)(\w+)\2[ \t]*\n(.*)\n\3""", re.DOTALL)
_ONE_QUOTED = re.compile(r"[ \t]+([\w-]+)[ \t]+'((?:[^']++|'\"'\"'|'\\'')*+)'")
_MAX_OTHER_FORMS = 100_000


@dataclass(frozen=True)
class Command:
    verb: Literal["call", "list", "describe", "restart", "invalid"]
    name: str = ""
    """The tool or the server. For an invalid command, it is what is wrong."""
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def server(self) -> str:
        return self.name.removeprefix("mcp__").partition("__")[0]


def parse(text: str) -> Command | None:
    """Return None unless the action starts with `astra-mcp`. No shell reads it, so nothing in it is expanded."""
    if not (start := _START.match(text)):
        return None
    match _words(text[start.end() :].rstrip()):
        case [] | ["--list"]:
            return Command("list")
        case ["--list", name]:
            return Command("list", name)
        case ["--describe", name]:
            return Command("describe", name)
        case ["--restart", name]:
            return Command("restart", name)
        case [name, *rest] if len(rest) < 2 and re.fullmatch(r"\w[\w-]*", name, re.ASCII):
            return _call(name, rest[0] if rest else "{}")
    return Command("invalid", USAGE)


def _words(text: str) -> list[str] | None:
    if found := _HERE_DOCUMENT.fullmatch(text):
        return [found[1], found[4]]
    if found := _ONE_QUOTED.fullmatch(text):  # shlex takes seconds for a long argument.
        return [found[1], re.sub(r"'\"'\"'|'\\''", "'", found[2])]
    try:
        return shlex.split(text.replace("\\\n", "")) if len(text) < _MAX_OTHER_FORMS else None
    except ValueError:
        return None


def _call(name: str, text: str) -> Command:
    try:
        arguments = json.loads(text)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        return Command("invalid", f"The arguments are not valid JSON: {error}.\n{USAGE}")
    if not isinstance(arguments, dict):
        return Command("invalid", f"The arguments are not a JSON object.\n{USAGE}")
    return Command("call", name, arguments)
