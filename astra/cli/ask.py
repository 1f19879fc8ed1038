"""`astra ask`: a question about the workspace, or about what is piped in."""

from typing import Annotated

import typer

from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX, Flags, with_flags
from astra.cli.sandbox import Attach, Events, Output, Quiet, Workspace, checked_task, read_task
from astra.errors import UsageError
from astra.frontends.console.ci_commands import escape_ci_commands_in_output

_LIMITS = {name: LOOP[name] for name in ("steps", "wall", "max_cost", "timeout", "long_timeout", "max_output")}
_SANDBOX = {name: row for name, row in SANDBOX.items() if name != "copy"}

Question = Annotated[list[str] | None, typer.Argument(metavar="QUESTION", show_default=False)]
InputFile = Annotated[
    str | None,
    typer.Option("-f", "--file", metavar="FILE", help="Send this file along. With -, wait for all of standard input."),
]


@with_flags(MODEL, _LIMITS, _SANDBOX, DECLARED)
def ask(
    flags: Flags,
    question: Question = None,
    file: InputFile = None,
    attach: Attach = None,
    cwd: Workspace = None,
    output: Output = None,
    quiet: Quiet = False,
    as_json: Events = False,
) -> None:
    """Answer a question on standard output, and change no file. What is piped in goes with the question."""
    from astra.agent.task_input import with_input
    from astra.cli.piped import read_piped
    from astra.cli.unattended import UnattendedCommand, deliverables

    def read_question() -> str | None:
        words = checked_task(" ".join(question)) if question else None
        if file:
            return read_task(words, file)
        piped = read_piped()
        if not (words or piped):
            raise UsageError('There is no question. Give one, as in `astra ask "Where are the routes defined?"`.')
        return with_input(words, piped) if words else piped

    escape_ci_commands_in_output()
    flags, files = flags | {"plan": True, "question": True}, deliverables(output, None)
    UnattendedCommand(flags, read_question, cwd, files, quiet, as_json, attach or ()).run(None)
