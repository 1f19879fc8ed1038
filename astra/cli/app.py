"""Registers the commands, expands their short forms, and turns errors into exit codes."""

import re

import typer

from astra.cli import (
    acp,
    ask,
    auth,
    batch,
    bundles,
    chat,
    check,
    completion,
    evals,
    history,
    land,
    maintenance,
    mcp,
    models,
    sandbox,
    sessions,
)
from astra.cli.common import say
from astra.cli.debug import with_debug
from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX
from astra.errors import AstraError

_GROUPS = (sandbox, chat, acp, ask, check, history, land, bundles, batch, models, maintenance, completion)
_SUBCOMMANDS = {"sessions": sessions.app, "auth": auth.app, "eval": evals.app, "mcp": mcp.app}

app = typer.Typer(
    help="A coding agent that you can leave alone with a repository you do not trust.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in _GROUPS:
    for command in group.COMMANDS:
        app.command(cls=sandbox.COMMAND_CLASSES.get(command))(command)
for name, subcommands in _SUBCOMMANDS.items():
    app.add_typer(subcommands, name=name)


def run(words: list[str]) -> int:
    try:
        with_debug(app)(expand(words), prog_name="astra")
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
    commands = {command.__name__ for group in _GROUPS for command in group.COMMANDS} | _SUBCOMMANDS.keys()
    if words[:1] == ["--debug"]:
        return ["--debug", *expand(words[1:])]
    if words and words[0] in (*commands, "-h", "--help"):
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
