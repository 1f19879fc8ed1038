"""`astra diff`, `undo`, `rewind`, `apply` and `shell`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from astra.base.text import counted, listed
from astra.cli.common import Id, Yes, has_terminal, print_notice, require_confirmation, say, show
from astra.cli.options import DECLARED, SANDBOX, Flags, with_flags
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
    from astra.workbench.history.undos import latest
    from astra.workbench.home import Home

    with Home() as home:
        timeline = home.recorded(session, print_notice)
        checkpoints = latest(timeline) if step is None else timeline.until(step)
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

    with claimed(session) as (_, workspace):
        _confirm_and_perform(operations.undo(workspace), yes)


def rewind(
    session: Id,
    step: Annotated[int, typer.Option(metavar="N", help="The last step to keep. 0 is the start.")],
    yes: Yes = False,
) -> None:
    """Go back to just after a step. That covers the conversation, the agent's changes and the container."""
    from astra.runtime.forking import plan_rewind

    with claimed(session) as (home, workspace):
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
    markers: Annotated[
        bool, typer.Option("--markers", help="Where you changed the same lines, write git's conflict markers.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Bring what waits in a session into your folder. It writes all of a copy's changes or held files, or none."""
    from astra.frontends.console.diff import plan_lines
    from astra.workbench.workspace.applying import MARKED, apply_changes

    with claimed(session) as (_, workspace):
        operation = apply_changes(workspace, paths or (), markers=markers)
        if markers or not operation.clashes:
            return _confirm_and_perform(operation, yes)
        marking = apply_changes(workspace, paths or (), markers=True)
        can_mark = any(step.clash == MARKED for step in marking.clashes)
        if can_mark and has_terminal() and not yes:
            return _confirm_and_perform(marking, yes, question="Apply it with conflict markers?")
        command = shlex.join(["astra", "apply", workspace.session.id, *(paths or ()), "--markers"])
        remedy = "writes it all, with conflict markers" if can_mark else "writes all that does not clash"
        show("\n".join(["Your changes clash with the agent's:", *plan_lines(operation.clashes)]))
        sys.stdout.flush()
        say(f"Nothing was changed. `{command}` {remedy}.")
        raise typer.Exit(1)


@with_flags(SANDBOX, DECLARED)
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
def claimed(name: str) -> "Iterator[tuple[Home, HostWorkspace]]":
    """Lock a session that is not running, and give its workspace."""
    from astra.workbench.home import Home

    with (
        Home() as home,
        home.sessions.claim(identity := home.sessions.resolve(name)),
        home.at_rest(home.sessions.load(identity), print_notice) as workspace,
    ):
        yield home, workspace


def _confirm_and_perform(
    operation: "Operation", yes: bool, *, question: str = "Go ahead?", even_if_empty: bool = False
) -> None:
    from astra.frontends.console.diff import plan_lines
    from astra.workbench.workspace.applying import MARKED

    steps, clashes = operation.steps, operation.clashes
    if operation.is_done:
        return say(f"{operation.title}.")
    if not (steps or even_if_empty):
        return say("There is nothing to change.")
    show("\n".join([f"{operation.title}:", *plan_lines(steps)]))
    sys.stdout.flush()
    require_confirmation(question, yes)
    failed = operation.carry_out()
    for line in plan_lines(failed):
        say(line)
    if failed and operation.is_all_or_nothing:
        say("Nothing was changed, as not everything could be written. Put that right, and try again.")
        raise typer.Exit(1)
    marked = [step.path for step in clashes if step.clash == MARKED]
    left = len(clashes) + len(failed) - len(marked)
    outcome = f"Done, except for {counted(left, 'path')}." if left else "Done."
    say(f"{outcome} Resolve the conflict markers in {listed(marked)}." if marked else outcome)
    if clashes or failed:
        raise typer.Exit(1)
    return None
