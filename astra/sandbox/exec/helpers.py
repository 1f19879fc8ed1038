"""The commands that call the helpers, which are the programs that astra adds to every sandbox.

A native tool call becomes one of these commands, and a model without native tools types them itself. Any text is safe
as an argument. A helper refuses a bad one with a message for the model and an exit status other than 0.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

NAMED_KEYS = {
    "enter": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "none": "",
}
"""These keys can be sent to a terminal, and so can `ctrl-a` to `ctrl-z`. `none` sends a text without Enter."""
DEFAULT_WAIT = 5
"""A terminal that has printed nothing new is waited for this many seconds. The action's timeout still applies."""

GUIDE = """\
- To change part of a file, give exact text that occurs once. Several blocks may follow each other:
astra-edit path/to/file <<'EOF'
<<<<<<< SEARCH
old text
=======
new text
>>>>>>> REPLACE
EOF
  An empty SEARCH creates the file. `astra-edit --all FILE` replaces every occurrence. If the text itself has a line \
such as ======= or EOF, leave out the markers, and put - before each old line and + before each new one.
- `astra-view FILE` shows you a PNG, JPEG, GIF or WebP image.
- For a server, a REPL or a debugger, `astra-terminal start NAME 'COMMAND'` leaves it running on a terminal. Then use \
`astra-terminal send NAME 'a line'`, `send NAME --key ctrl-c`, `read NAME` and `stop NAME`. Each prints what is new."""
"""This text teaches the helpers to a model that types its commands."""


def edit(path: str, old: str, new: str, *, replace_all: bool = False) -> str:
    """Replace `old`, which must occur once unless `replace_all` is set. An empty `old` creates a new file.

    Every line of the texts gets a sign before it, so none can be taken for a marker or end the here-document.
    """
    arguments = ["--all", path] if replace_all else [path]
    removed, added = old.replace("\n", "\n-"), new.replace("\n", "\n+")
    return f"astra-edit {shlex.join(arguments)} <<'EOF'\n-{removed}\n+{added}\nEOF"


def view(path: str) -> str:
    """Put an image into the action's `Result.images`."""
    return shlex.join(["astra-view", path])


def terminal_start(name: str, command: str, wait: float | None = None) -> str:
    """Start a shell command on a new terminal, and read its first output."""
    return _terminal(wait, "start", name, command)


def terminal_send(name: str, text: str = "", keys: Sequence[str] = (), wait: float | None = None) -> str:
    """Type `text`, press `keys` or else Enter, and read the answer."""
    presses = [word for key in keys for word in ("--key", key)]
    return _terminal(wait, "send", name, *([text] if text or not keys else []), *presses)


def terminal_read(name: str, wait: float | None = None) -> str:
    """Print what is new, as soon as the output goes quiet or the program ends, and at the latest after `wait`."""
    return _terminal(wait, "read", name)


def terminal_stop(name: str) -> str:
    """End all that runs on a terminal, and print its last output."""
    return _terminal(None, "stop", name)


def mcp_call(tool: str, arguments: Mapping[str, object]) -> str:
    """Call a tool of an MCP server. `mcp/command.py` reads this back."""
    return shlex.join(["astra-mcp", tool, json.dumps(arguments, ensure_ascii=False)])


def is_quiet_wait(command: str, output: str) -> bool:
    """Say whether an action only waited for a terminal whose program still runs, and has printed nothing new."""
    is_read = re.search(r"\bastra-terminal (--wait \S+ )?read ", command)
    return bool(is_read and re.fullmatch(r"\[The terminal \S+ is still running\.\]\n", output))


def _terminal(wait: float | None, *arguments: str) -> str:
    return shlex.join(["astra-terminal", *([] if wait is None else ["--wait", str(wait)]), *arguments])
