"""`astra sandbox`, `resume` and `fork`: the unattended run."""

import json
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from astra.cli.chat import Plain, run_chat
from astra.cli.common import Id, say, show
from astra.cli.options import DECLARED, LOOP, MODEL, SANDBOX, Flags, with_flags
from astra.errors import UsageError
from astra.frontends.console.ci_commands import escape_ci_commands_in_output

_MAX_TASK = 1 << 20
_FILES = ("output", "patch", "summary", "junit")

TaskText = Annotated[str | None, typer.Option("-t", "--task", metavar="TASK", help="What to do.")]
TaskFile = Annotated[
    str | None,
    typer.Option(
        "-f",
        "--task-file",
        metavar="FILE",
        help="Read the task from this file, or with -t send it along. - is standard input.",
    ),
]
Attach = Annotated[
    list[Path] | None, typer.Option("--attach", metavar="PATH", help="Show the model this image too. Repeatable.")
]
Workspace = Annotated[
    Path | None, typer.Option("-C", "--cwd", metavar="FOLDER", help="The workspace.  [default: this folder]")
]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Keep the astra-1 trajectory here too.")
]
PatchFile = Annotated[
    Path | None, typer.Option("--patch", metavar="FILE", help="Write the changes as a patch for `git apply`.")
]
Summary = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the outcome as Markdown.")]
JUnit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the outcome as JUnit XML.")]
Attempts = Annotated[
    int | None,
    typer.Option(metavar="N", help="Make N attempts side by side, and keep the best. -m may then be NAME,NAME."),
]
Quiet = Annotated[bool, typer.Option("-q", "--quiet", help="Print only warnings, failures and the result.")]
Events = Annotated[bool, typer.Option("--json", help="Print events as JSON Lines on standard output.")]


@dataclass
class RunOptions:
    """The options of an unattended run that are not settings."""

    task: TaskText = None
    task_file: TaskFile = None
    attach: Attach = None
    attempts: Attempts = None
    cwd: Workspace = None
    output: Output = None
    patch: PatchFile = None
    summary: Summary = None
    junit: JUnit = None
    quiet: Quiet = False
    as_json: Events = False

    @property
    def fit_a_chat(self) -> bool:
        """Whether no option was given that only an unattended run can use."""
        return not any(value for name, value in vars(self).items() if name != "cwd")

    def run(self, flags: Flags, task: Callable[[], str | None], session: str | None) -> None:
        from astra.cli.unattended import UnattendedCommand, deliverables

        files = deliverables(self.output, self.patch, self.summary, self.junit)
        attached = self.attach or ()
        UnattendedCommand(flags, task, self.cwd, files, self.quiet, self.as_json, attached, self.attempts).run(session)


class _FileWritingCommand(TyperCommand):
    """A command that writes the requested output files however it exits, even if a flag does not parse."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        escape_ci_commands_in_output()
        try:
            return super().parse_args(ctx, args.copy())
        except typer.TyperException as error:
            from astra.cli.unattended import deliverables

            ctx.resilient_parsing = ctx.ignore_unknown_options = True
            # Skip groups of short flags, as an `o` in an unknown one could be taken for -o.
            given = self.make_parser(ctx).parse_args([word for word in args if not _is_short_flag_group(word)])[0]
            *files, cwd = (given.get(name) and Path(given[name]) for name in (*_FILES, "cwd"))
            deliverables(*files).write_failure(UsageError(error.format_message()), cwd)
            raise

    def invoke(self, ctx: Any) -> Any:
        signal.pthread_sigmask(
            signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM)
        )  # Until `UnattendedCommand` can answer them.
        return super().invoke(ctx)


def _is_short_flag_group(word: str) -> bool:
    return len(word) > 2 and word[0] == "-" and word[1] not in "-oC" and " " not in word


@with_flags(MODEL, LOOP, SANDBOX, DECLARED)
def sandbox(flags: Flags, options: RunOptions) -> None:
    """Carry out a task in a sandbox, unattended. `astra -t TASK` is the same."""

    def needed_task() -> str:
        if (text := read_task(options.task, options.task_file)) is None:
            raise UsageError('There is no task. Give one with -t "TASK" or -f FILE.')
        return text

    options.run(flags, needed_task, None)


@with_flags(MODEL, LOOP, SANDBOX, DECLARED)
def resume(flags: Flags, session: Id, options: RunOptions, plain: Plain = False) -> None:
    """Go on with a session. It keeps its options unless given new ones. Without a task, a chat goes on as a chat."""
    from astra.storage.sessions.listing import is_interactive

    if options.fit_a_chat and (plain or is_interactive(session)):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGINT, signal.SIGTERM))
        run_chat(flags, options.cwd, session, plain=plain)

    def given_task() -> str | None:
        if plain:
            raise UsageError("--plain is for a chat. Leave it out, or leave out the task and the options for output.")
        return read_task(options.task, options.task_file)

    options.run(flags, given_task, session)


@with_flags(MODEL, LOOP, SANDBOX, DECLARED)
def fork(
    flags: Flags,
    session: Id,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="Start from just after this step.  [default: the last]")
    ] = None,
    task: TaskText = None,
    task_file: TaskFile = None,
    attach: Attach = None,
    output: Output = None,
    patch: PatchFile = None,
    quiet: Quiet = False,
    as_json: Events = False,
) -> None:
    """Start a new session from a step of another. It has its own copy, and with a task or a model it runs at once."""
    from astra.cli.unattended import UnattendedCommand, deliverables
    from astra.runtime.forking import fork_session
    from astra.workbench.home import Home

    escape_ci_commands_in_output()
    text = read_task(task, task_file)
    will_run = bool(text) or "model" in flags
    if (output or patch) and not will_run:
        raise UsageError("Nothing will run, so -o and --patch have nothing to write. Add -t or -m.")
    if attach and not text:
        raise UsageError("An image goes with a request. Say with -t what astra should do with it.")
    with Home() as home:
        forked = fork_session(home, session, step, flags)
    if will_run:
        files = deliverables(output, patch)
        return UnattendedCommand(flags, lambda: text, None, files, quiet, as_json, attach or ()).run(forked)
    say(f"Forked. Go on with `astra resume {forked}`, or look around with `astra shell {forked}`.")
    return show(json.dumps({"version": 1, "type": "forked", "session": forked}) if as_json else forked)


def read_task(text: str | None, file: str | None) -> str | None:
    """With both a text and a file, the text is the task and the file is what it is about."""
    if file is not None and text is not None:
        from astra.agent.task_input import with_input
        from astra.cli.piped import read_input

        task, material = checked_task(text), read_input(file)
        if not material:
            name = "Standard input" if file == "-" else file
            raise UsageError(f"{name} is empty, so there is nothing to work on. Check its source, or leave out -f.")
        return with_input(task, material)
    if file == "-" and sys.stdin is None:
        raise UsageError("Standard input is closed. Give the task with -t, or name a file with -f.")
    if file is not None:
        try:
            with open(sys.stdin.fileno() if file == "-" else file, encoding="utf-8-sig", closefd=file != "-") as source:
                text = source.read(_MAX_TASK + 1)
        except OSError as error:
            raise UsageError(f"Cannot read the task from {file}: {error.strerror}.") from error
        except UnicodeError as error:
            raise UsageError(f"The task in {file} is not UTF-8 text. Save it as UTF-8.") from error
    return None if text is None else checked_task(text)


def checked_task(text: str) -> str:
    if "\0" in text:
        raise UsageError("The task holds NUL bytes, as UTF-16 text does. Save it as UTF-8.")
    if len(text) > _MAX_TASK:
        raise UsageError("The task is longer than a million characters. Put the details in a file in the workspace.")
    if not text.strip():
        raise UsageError("The task is empty. Say what astra should do.")
    return text.strip()


COMMAND_CLASSES = {"sandbox": _FileWritingCommand, "resume": _FileWritingCommand}
