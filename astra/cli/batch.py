"""`astra batch`."""

from pathlib import Path
from typing import Annotated

import typer

from astra.base.signals import interruptible
from astra.cli.common import print_notice, show
from astra.cli.options import LOOP, MODEL, SANDBOX, Flags, with_flags

_SETTINGS = {
    name: row
    for name, row in (MODEL | LOOP | SANDBOX).items()
    if name not in ("auto", "plan", "copy", "mount", "publish", "own_skills", "accept_edits")
} | {
    "max_cost": (float, "--max-cost", "USD", "The most for all tasks together to spend."),
}


@with_flags(_SETTINGS)
def batch(
    flags: Flags,
    tasks: Annotated[Path, typer.Argument(metavar="TASKS.jsonl", help="A task or a SWE-bench instance on each line.")],
    jobs: Annotated[int, typer.Option("-j", "--jobs", min=1, max=4096, metavar="N", help="Tasks at a time.")] = 4,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FOLDER", help="For the results.  [default: TASKS.results]")
    ] = None,
    cwd: Annotated[
        Path | None,
        typer.Option("-C", "--cwd", metavar="FOLDER", help="For tasks that name no workspace.  [default: this folder]"),
    ] = None,
    max_task_cost: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="The most for one task to spend.  [default: 10]")
    ] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the tasks on this Ray cluster.")] = None,
    quiet: Annotated[bool, typer.Option("-q", "--quiet", help="Print only warnings, failures and the totals.")] = False,
) -> None:
    """Run many tasks, each in its own sandbox on its own copy. Running it again skips those that finished."""
    from astra.frontends.batch.batch import Batch
    from astra.frontends.console.ci_commands import escape_ci_commands_in_output

    escape_ci_commands_in_output()
    folder = output or tasks.parent / f"{tasks.stem}.results"
    code = Batch(tasks, folder, flags, print_notice, jobs, cwd, max_task_cost, ray, quiet).run(interruptible)
    show(str(folder / "results.jsonl"))
    raise typer.Exit(code)
