"""Registers the commands, expands their short forms, and turns errors into exit codes."""

import re
from importlib import import_module
from typing import Any

import typer

from astra.cli.common import say
from astra.cli.debug import with_debug
from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX
from astra.errors import AstraError

_COMMANDS = {
    **dict.fromkeys(("sandbox", "resume", "fork"), "sandbox"),
    **{name: name for name in ("chat", "acp", "ask", "check")},
    **dict.fromkeys(("diff", "undo", "rewind", "apply", "shell"), "history"),
    "land": "land",
    **dict.fromkeys(("record", "export", "replay"), "bundles"),
    **{name: name for name in ("batch", "models")},
    **dict.fromkeys(("doctor", "gc"), "maintenance"),
    **{name: name for name in ("completion", "sessions", "auth")},
    "eval": "evals",
    "mcp": "mcp",
}
"""The module of each command. That has a function of the command's name, or an `app` with its subcommands."""


def root_command(only: str | None = None) -> Any:
    """Return the command `astra`, with all the commands beneath it or `only` one, which is much quicker to make."""
    app = typer.Typer(
        help="A coding agent that you can leave alone with a repository you do not trust.\n\n"
        'With no command, astra starts a chat in this folder. `astra -t "TASK"` works unattended.',
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [only] if only else _COMMANDS:
        module = vars(import_module(f"astra.cli.{_COMMANDS[name]}"))
        if "app" in module:
            app.add_typer(module["app"], name=name)
        else:
            app.command(cls=module.get("COMMAND_CLASSES", {}).get(name))(module[name])
    return typer.main.get_group(app)


def run(words: list[str]) -> int:
    words = expand(words)
    first = next(word for word in words if word != "--debug")
    try:
        with_debug(root_command(first if first in _COMMANDS else None))(words, prog_name="astra")
    except SystemExit as end:
        return int(end.code or 0)
    except AstraError as error:
        say(f"astra: {error}")
        return error.exit_code
    except BrokenPipeError:
        raise
    except OSError as error:
        say(f"astra: {error}. Check the disk and the permissions. What has been saved can be resumed.")
        return 3
    except Exception:
        import traceback

        say(f"{traceback.format_exc()}astra: This is a bug in astra.")
        return 3
    return 0


def expand(words: list[str]) -> list[str]:
    """Spell out the short forms: `astra [WORKSPACE]`, `astra -t TASK`, `astra --resume ID` and `astra --sessions`."""
    if words[:1] == ["--debug"]:
        return ["--debug", *expand(words[1:])]
    if words and words[0] in (*_COMMANDS, "-h", "--help"):
        return words
    if "--sessions" in words:
        return ["sessions", "list", *(word for word in words if word != "--sessions")]
    for index, word in enumerate(words):
        if word.partition("=")[0] == "--resume":
            if _names_a_folder(words):
                return ["chat", *words]
            return ["resume", *words[:index], *filter(None, [word.partition("=")[2]]), *words[index + 1 :]]
    has_task = any(re.match("-[qy]*[tf]|--task", word) for word in words)
    return ["sandbox" if has_task else "chat", *words]


def _names_a_folder(words: list[str]) -> bool:
    """Say whether some word is neither an option nor an option's value, and so must be the workspace."""
    rows = (MODEL | LOOP | SANDBOX | DECLARED).values()
    switches = {name for kind, names, *_ in rows if kind is bool for name in names.replace("/", " ").split()}
    switches |= {"--plain", "--json", "--quiet", "--debug"}
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            return True
        # -q and -y are the only short switches, and may be run together with another short option.
        if word not in switches and re.fullmatch("--[^=]*|-[qy]*[^qy]", word):
            next(rest, None)
    return False
