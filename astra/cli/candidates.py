"""What may come next on a command line. The scripts in `shells` ask for it with `astra --complete WORD...`."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, get_args

from astra.base.effort import Effort
from astra.base.text import visible
from astra.cli.app import expand, root_command
from astra.errors import AstraError

_UNLISTED_VALUES = {
    "effort": get_args(Effort),
    "accept": ("passed", "no-new-failures"),
}
"""The fixed values of options whose help shows a placeholder instead."""
_PATHS = {
    **dict.fromkeys(("FILE", "PATH", "BUNDLE", "TASKS.jsonl"), "files"),
    **dict.fromkeys(("FOLDER", "WORKSPACE"), "folders"),
}
_MAX_SESSIONS, _MAX_DESCRIPTION = 50, 60


def completions(words: list[str]) -> str:
    """Complete the last of the words that follow `astra`.

    The first line says which paths the shell should add: `files`, `folders` or `none`. Each other line is a candidate,
    a tab and a description. For `--option=VALUE`, the candidates are bare values.
    """
    *before, typed = words or [""]
    if typed.startswith("--") and "=" in typed:
        option, _, typed = typed.partition("=")
        before.append(option)
    paths, candidates = _candidates([word for word in before if word != "--debug"], typed)
    rows = (f"{value}\t{_one_line(text)}" for value, text in candidates.items() if value.startswith(typed))
    return "".join(f"{line}\n" for line in (paths, *rows))


def _candidates(before: list[str], typed: str) -> tuple[str, dict[str, str]]:
    root = root_command()
    if not before and not typed.startswith("-"):
        return "folders" if typed else "none", _subcommands(root)
    if before[-1:] == ["--resume"]:
        return "none", dict(_sessions(typed))
    command, rest = root, expand(before)
    while rest and rest[0] in getattr(command, "commands", ()):
        command, rest = command.commands[rest[0]], rest[1:]
    options = _options(command)
    if before[:1] != ["chat"] and command.name == "chat":  # A task may yet follow, and make this an unattended run.
        options = _options(root.commands["sandbox"]) | options
    position, waiting = _read(rest, options)
    if waiting:
        return _values(waiting, typed)
    if typed.startswith("-"):
        common = {"--help": "Show the help.", "--debug": "Write a log with no secrets in it."}
        return "none", {name: option.help or "" for name, option in options.items()} | common
    if hasattr(command, "commands"):
        return "none", _subcommands(command)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    due = [each for at, each in enumerate(arguments) if at == position or (at < position and each.nargs < 0)]
    return _values(due[0], typed) if due else ("none", {})


def _read(words: list[str], options: dict[str, Any]) -> tuple[int, Any]:
    """Return how many arguments there are among the words, and the option that still waits for its value, if any."""
    position, waiting = 0, None
    for word in words:
        if waiting:
            waiting = None
        elif word.startswith("-"):
            waiting = options[word] if word in options and not options[word].is_flag else None
        else:
            position += 1
    return position, waiting


def _subcommands(group: Any) -> dict[str, str]:
    return {name: command.help or "" for name, command in group.commands.items() if not command.hidden}


def _options(command: Any) -> dict[str, Any]:
    shown = (each for each in command.params if each.param_type_name == "option" and not each.hidden)
    return {name: option for option in shown for name in (*option.opts, *option.secondary_opts)}


def _values(parameter: Any, typed: str) -> tuple[str, dict[str, str]]:
    placeholder = (parameter.metavar or parameter.name.upper()).strip("[].")
    if placeholder == "ID":
        return "none", dict(_sessions(typed))
    listed = [word for word in placeholder.split("|") if word.islower()]
    return _PATHS.get(placeholder, "none"), dict.fromkeys(_UNLISTED_VALUES.get(parameter.name, listed), "")


def _sessions(typed: str) -> Iterator[tuple[str, str]]:
    """Yield the newest sessions whose ids start with `typed`, with their titles."""
    from astra.base import config
    from astra.storage.sessions.catalogue import Catalogue

    if not config.home().is_dir():
        return
    with suppress(AstraError, OSError), closing(Catalogue(config.home())) as catalogue:
        ids = [name for name in catalogue.updated() if re.fullmatch(r"[\w.-]+", name)]
        yield from [("last", "The newest session")] if ids else []
        for name in [name for name in ids if name.startswith(typed)][:_MAX_SESSIONS]:
            stored = catalogue.database.rows("SELECT header FROM sessions WHERE id = ?", name)
            yield name, (json.loads(stored[0][0]).get("title") or "") if stored else ""


def _one_line(text: str) -> str:
    return visible(" ".join(text.split()).partition(" [default")[0][:_MAX_DESCRIPTION])
