"""`astra diff`, `undo`, `rewind`, `apply` and `shell`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from astra.base.text import counted
from astra.cli.common import Id, Yes, has_terminal, print_notice, require_confirmation, say, show
from astra.cli.options import SANDBOX, Flags, with_flags
from astra.errors import UsageError

if TYPE_CHECKING:
    from astra.workbench.home import Home
    from astra.workbench.workspace.host import HostWorkspace
    from astra.workbench.workspace.operations import Operation


def diff(
    session: Id,
    step: Annotated[int | None, typer.Option(metavar="N", help="Only what this step changed.")] = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only the paths, with counts of lines.")] = False,
    patch: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a patch for `git apply`.")] = None,
) -> None:
    """Show what the agent changed, apart from what you did."""
    from astra.frontends.console.diff import print_changes
    from astra.workbench.history.ignored import patch_of
    from astra.workbench.history.outputs import OutputFile
    from astra.workbench.home import Home

    with Home() as home:
        timeline = home.recorded(session, print_notice)
        checkpoints = timeline.until(timeline.session.info.n_steps if step is None else step)
        changes = timeline.changes(saved for saved in checkpoints if step in (None, saved.step))
        if patch:
            OutputFile(patch, Path(timeline.session.header.workspace or "")).write(patch_of(timeline, changes))
        if stat or not patch:
            print_changes(timeline, changes, timeline.sides.set_aside if step is None else [], stat=stat)
        for change in changes:
            if not change.recorded:
                say(f"{change.path} changed too, but was too large or unreadable to record.")


def undo(session: Id, yes: Yes = False) -> None:
    """Take back the agent's changes, and keep yours. Doing it again takes back the undo."""
    from astra.workbench.workspace import operations

    with _claimed(session) as (_, workspace):
        _confirm_and_perform(operations.undo(workspace), yes)


def rewind(
    session: Id,
    step: Annotated[int, typer.Option(metavar="N", help="The last step to keep. 0 is the start.")],
    yes: Yes = False,
) -> None:
    """Put the conversation, the agent's changes and the container back to just after a step."""
    from astra.runtime.forking import plan_rewind

    with _claimed(session) as (home, workspace):
        last = workspace.session.info.n_steps

        def kept_as(backup: str) -> None:
            say(f"All as it was is kept as session {backup}: `astra rewind {backup} --step {last}` brings it back.")

        _confirm_and_perform(plan_rewind(home, workspace, step, kept_as), yes, even_if_empty=True)
        say(f"Go on with `astra resume {workspace.session.id}`.")


def apply(
    session: Id,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Only these. A clash, or what a check built, has to be named."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Bring a copy's changes, or the files that were held back, into the workspace."""
    from astra.workbench.workspace import operations

    with _claimed(session) as (_, workspace):
        _confirm_and_perform(operations.apply_changes(workspace, paths or ()), yes)


@with_flags(SANDBOX)
def shell(
    flags: Flags,
    session: Id,
    step: Annotated[int | None, typer.Option(metavar="N", help="A throwaway copy as of just after this step.")] = None,
) -> None:
    """Open a terminal in a session's sandbox, under the same limits."""
    if not (has_terminal() and sys.stdout.isatty()):
        raise UsageError("`astra shell` needs a terminal. To run one command, use `astra record -- CMD`.")
    from astra.runtime.launch import launching
    from astra.runtime.shell import open_shell

    with launching(flags, None, session, print_notice) as launch:
        raise typer.Exit(open_shell(launch, step))


@contextmanager
def _claimed(name: str) -> "Iterator[tuple[Home, HostWorkspace]]":
    from astra.workbench.home import Home

    with (
        Home() as home,
        home.sessions.claim(identity := home.sessions.resolve(name)),
        home.at_rest(home.sessions.load(identity), print_notice) as workspace,
    ):
        yield home, workspace


def _confirm_and_perform(operation: "Operation", yes: bool, *, even_if_empty: bool = False) -> None:
    from astra.frontends.console.diff import plan_lines

    steps, clashes = operation.steps, operation.clashes
    if operation.is_done:
        return say(f"{operation.title}.")
    if not (steps or even_if_empty):
        return say("There is nothing to change.")
    show("\n".join([f"{operation.title}:", *plan_lines(steps)]))
    sys.stdout.flush()
    require_confirmation("Go ahead?", yes)
    failed = operation.carry_out()
    for line in plan_lines(failed):
        say(line)
    if clashes or failed:
        say(f"Done, except for {counted(len(clashes) + len(failed), 'path')}.")
        raise typer.Exit(1)
    return say("Done.")


COMMANDS = (diff, undo, rewind, apply, shell)
