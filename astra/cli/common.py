"""The arguments, output functions and questions that the commands share."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from astra.base.text import visible
from astra.errors import UsageError

if TYPE_CHECKING:
    from astra.events import Event

Id = Annotated[str, typer.Argument(metavar="ID", help="A session's id, a unique prefix of it, or `last`.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def say(text: str) -> None:
    """Print progress or an error on standard error."""
    sys.stderr.write(visible(text) + "\n")


def show(text: str) -> None:
    """Print a result on standard output."""
    sys.stdout.write(visible(text) + "\n")


def print_notice(event: "Event") -> None:
    from astra.events import Notice

    if isinstance(event, Notice):
        say(event.text)


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str, *, default: bool = False) -> bool:
    with redirect_stdout(sys.stderr):
        return typer.confirm(visible(question), default=default, err=True)


def require_confirmation(question: str, yes: bool) -> None:
    """Ask the question unless --yes was given, and raise unless the user agrees."""
    if yes:
        return
    if not has_terminal():
        raise UsageError("Nothing was changed. There is no terminal to ask on, so pass --yes.")
    if not ask(question):
        raise typer.Abort
