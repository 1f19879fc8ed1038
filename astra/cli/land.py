"""`astra land`."""

import sys
from typing import Annotated

import typer

from astra.cli.common import Id, Yes, require_confirmation, say, show
from astra.cli.history import claimed


def land(
    session: Id,
    branch: Annotated[
        str | None, typer.Option("--branch", "-b", metavar="NAME", help="By default, it is named after the task.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Commit the agent's work on a new branch and switch to it. Your own edits stay uncommitted."""
    from astra.frontends.console.landing import Proposal

    with claimed(session) as (_, workspace):
        proposal = Proposal(workspace, branch)
        if proposal.has_changes:
            show("\n".join([f"{proposal.title}:", *(f"  {line}" for line in proposal.lines())]))
            sys.stdout.flush()
            require_confirmation("Go ahead?", yes)
        outcome = proposal.carry_out()
    say(outcome.text)
    show("\n".join(f"  {command}" for command in outcome.commands))
