"""`astra [WORKSPACE]`: the interactive assistant."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from astra.base.signals import interruptible, run_until_cancelled
from astra.cli.common import has_terminal, say
from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX, Flags, with_flags
from astra.errors import UsageError

Folder = Annotated[
    Path | None, typer.Argument(metavar="[WORKSPACE]", help="[default: this folder]", show_default=False)
]
Cwd = Annotated[Path | None, typer.Option("-C", "--cwd", metavar="FOLDER", help="The workspace, as an option.")]
Plain = Annotated[bool, typer.Option("--plain", help="A line REPL instead of the full screen.")]
Resume = Annotated[str | None, typer.Option("--resume", metavar="ID", help="Go on with this session.")]


@with_flags(MODEL, LOOP, SANDBOX, DECLARED)
def chat(flags: Flags, workspace: Folder = None, cwd: Cwd = None, plain: Plain = False, resume: Resume = None) -> None:
    """Work with the agent, approving what it does. `astra [WORKSPACE]` is the same."""
    if workspace and cwd:
        raise UsageError("Give the workspace once: as an argument or with -C.")
    run_chat(flags, workspace or cwd, resume, plain=plain)


def run_chat(flags: Flags, workspace: Path | None, resume: str | None, *, plain: bool = False) -> None:
    from astra.cli.unattended import choose_endpoint
    from astra.frontends.chat.controller import Chat
    from astra.frontends.chat.shutdown import close_chat

    if sys.stdin is None:
        raise UsageError('Standard input is closed. For an unattended run, give a task with -t "TASK".')
    is_piped, on_terminal = not sys.stdin.isatty(), sys.stdin.isatty() and sys.stdout.isatty()
    conversation = Chat(flags, workspace, resume, choose_endpoint, is_piped=is_piped, has_terminal=on_terminal)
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


COMMANDS = (chat,)
