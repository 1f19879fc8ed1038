"""`--debug`, which every command takes. It is a real option of each, so the parser tells it from an option's value."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

Debug = Annotated[
    bool,
    typer.Option("--debug", expose_value=False, help="Write a log with no secrets in it. ASTRA_DEBUG=1 does the same."),
]


def with_debug(root: Any) -> Any:
    """Return the root command, with --debug added to it and to every command beneath it."""
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def declare(debug: Debug = False) -> None:
        """Typer makes options only from a function's parameters."""

    _add_everywhere(typer.main.get_command(holder).params[0], root)
    return root


def _add_everywhere(option: Any, command: Any) -> None:
    command.params.append(option)
    subcommands = getattr(command, "commands", {})
    for subcommand in subcommands.values():
        _add_everywhere(option, subcommand)
    if not subcommands or command.invoke_without_command:
        command.invoke = partial(_invoke_with_log, command.invoke)


def _invoke_with_log(invoke: Callable[[Any], object], context: Any) -> object:
    from astra.base import debug, redaction

    values = [entry.partition("=")[2] for entry in context.params.get("env") or ()]
    redaction.remember(context.params.get("api_key") or "", *values)
    options = [each for each in context.command.params if each.param_type_name == "option"]
    names = [max(option.opts, key=len) for option in options if _is_given(context, option.name)]
    with debug.logged(" ".join([context.command_path, *names]), asked=_has_debug_flag(context)):
        return invoke(context)


def _has_debug_flag(context: Any) -> bool:
    return context is not None and (_is_given(context, "debug") or _has_debug_flag(context.parent))


def _is_given(context: Any, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"
