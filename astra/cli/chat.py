"""`astra [WORKSPACE]`: the interactive assistant."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from astra.base.signals import interruptible, run_until_cancelled
from astra.cli.common import has_terminal, say
from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX, Flags, with_flags
from astra.errors import UsageError

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[WORKSPACE]",
        help="The folder, or a first message of several words in quotes, or both.  [default: this folder]",
        show_default=False,
    ),
]
Cwd = Annotated[Path | None, typer.Option("-C", "--cwd", metavar="FOLDER", help="The workspace, as an option.")]
Plain = Annotated[bool, typer.Option("--plain", help="A line REPL instead of the full screen.")]
Resume = Annotated[str | None, typer.Option("--resume", metavar="ID", help="Go on with this session.")]


@with_flags(MODEL, LOOP, SANDBOX, DECLARED)
def chat(
    context: typer.Context,
    flags: Flags,
    words: Words = None,
    cwd: Cwd = None,
    plain: Plain = False,
    resume: Resume = None,
) -> None:
    """Work with the agent, approving what it does. `astra [WORKSPACE] ["FIRST MESSAGE"]` is the same."""
    from astra.cli.first_words import folder_and_message

    workspace, message = folder_and_message(words or (), cwd, list(_command_names(context.find_root().command)))
    if message and not plain:  # The line REPL would take each line of a piped diff for a request of its own.
        from astra.agent.task_input import with_input
        from astra.cli.piped import read_piped

        message = with_input(message, read_piped())
    run_chat(flags, workspace, resume, plain=plain, message=message)


def _command_names(group: object) -> Iterator[str]:
    for name, command in getattr(group, "commands", {}).items():
        yield name
        yield from (f"{name} {inner}" for inner in _command_names(command))


def run_chat(
    flags: Flags, workspace: Path | None, resume: str | None, *, plain: bool = False, message: str | None = None
) -> None:
    from astra.cli.unattended import choose_endpoint
    from astra.frontends.chat.controller import Chat
    from astra.frontends.chat.shutdown import close_chat

    if sys.stdin is None:
        raise UsageError('Standard input is closed. For an unattended run, give a task with -t "TASK".')
    is_piped, on_terminal = not sys.stdin.isatty(), sys.stdin.isatty() and sys.stdout.isatty()
    conversation = Chat(flags, workspace, resume, choose_endpoint, is_piped=is_piped, has_terminal=on_terminal)
    conversation.submit(message or "")
    is_plain = plain or not (on_terminal and has_terminal()) or os.environ.get("TERM") == "dumb"
    with interruptible(ctrl_c=not is_plain) as stop:
        try:
            if is_plain:
                from astra.frontends.chat.repl import Repl

                code = run_until_cancelled(Repl(conversation).run, stop)
            else:
                from astra.frontends.tui.app import run_app

                code = run_app(conversation, stop)
        finally:
            with interruptible():
                close_chat(conversation, say)
    raise typer.Exit(code)
