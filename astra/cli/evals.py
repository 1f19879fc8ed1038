"""`astra eval`."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from astra.base.signals import interruptible
from astra.cli.common import AsJson, say, show
from astra.cli.options import LOOP, MODEL, SANDBOX, Flags, with_flags
from astra.errors import UsageError

if TYPE_CHECKING:
    from astra.cancel import Cancel
    from astra.events import Emit, Event
    from astra.frontends.evals.records import EvalRun

app = typer.Typer(subcommand_metavar="[COMMAND [ARGS]...]")
baseline = typer.Typer(help="Choose and show the runs that others are compared with.", no_args_is_help=True)
app.add_typer(baseline, name="baseline")

Name = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `last`.")]
Cases = Annotated[
    list[str] | None, typer.Option("--case", "-c", metavar="PATTERN", help="Only these, such as 'py-*'. Repeatable.")
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, max=64, metavar="N", help="Trials to run at once.")]
Trials = Annotated[int, typer.Option(min=1, max=100, metavar="N", help="How often to run each case.")]

_MACHINE = {name: SANDBOX[name] for name in ("image", "memory", "cpus", "runtime")}
_LIMITS = {name: LOOP[name] for name in ("steps", "wall", "max_cost", "timeout")}


@app.callback(invoke_without_command=True)
@with_flags(_MACHINE)
def scripted(context: typer.Context, flags: Flags, case: Cases = None, jobs: Jobs = 2, as_json: AsJson = False) -> None:
    """Evaluate astra. With no command, check its plumbing with a scripted model, for free."""
    if command := context.invoked_subcommand:
        if flags or case or as_json or jobs != 2:
            raise UsageError(f"Put the options after the command: astra eval {command} [OPTIONS].")
        return
    from astra.frontends.evals.scripted import evaluate

    _run(partial(evaluate, case or [], jobs, flags), as_json)


@app.command()
@with_flags(_MACHINE)
def jev(flags: Flags, case: Cases = None, as_json: AsJson = False) -> None:
    """Check how astra acts on Jev's advice, with a scripted model and a local stub of Jev."""
    from astra.frontends.evals.jev import evaluate

    _run(partial(evaluate, case or [], flags), as_json)


@app.command()
@with_flags(MODEL, _LIMITS, _MACHINE)
def live(flags: Flags, case: Cases = None, trials: Trials = 1, jobs: Jobs = 2, as_json: AsJson = False) -> None:
    """Give the broken repositories to your model. The limits are for each trial."""
    from astra.frontends.evals.live import evaluate

    _run(partial(evaluate, "live", case or [], trials, jobs, flags), as_json)


@app.command("self")
@with_flags(MODEL, _LIMITS, _MACHINE)
def own(flags: Flags, case: Cases = None, trials: Trials = 1, jobs: Jobs = 2, as_json: AsJson = False) -> None:
    """Seed defects in copies of astra's source, and require verified fixes from your model."""
    from astra.frontends.evals.live import evaluate

    _run(partial(evaluate, "self", case or [], trials, jobs, flags), as_json)


@app.command()
def cases(as_json: AsJson = False) -> None:
    """List the cases of `eval live` and `eval self`."""
    from astra.frontends.evals.cases import defects, suite

    found = [*suite(), *defects()]
    if as_json:
        show(json.dumps([{"name": case.name, "language": case.language, "task": case.task} for case in found]))
    else:
        show("\n".join(f"{case.name:<20}{' '.join(case.task.split())[:96]}..." for case in found))


@app.command()
def history(as_json: AsJson = False) -> None:
    """List the runs, newest first."""
    from astra.frontends.evals.records import Records

    runs, problems = Records().history()
    for problem in problems:
        say(problem)
    _list(runs, as_json, "There are no evaluations yet. Start one with `astra eval`.")


@app.command("show")
def show_run(run: Name, as_json: AsJson = False) -> None:
    """Show a run, trial by trial."""
    from astra.frontends.evals.records import Records

    _show(Records().load(run), as_json)


@baseline.command("set")
def set_baseline(run: Name, as_json: AsJson = False) -> None:
    """Make a run the baseline of its kind."""
    from astra.frontends.evals.records import Records

    records = Records()
    records.set_baseline(found := records.load(run))
    say(f"{found.id} is now the baseline of {found.kind} runs.")
    _list([found], as_json, "")


@baseline.command("show")
def show_baselines(as_json: AsJson = False) -> None:
    """Show the baseline of each kind."""
    from astra.frontends.evals.records import Records

    _list(Records().baselines(), as_json, "There is no baseline. Use `astra eval baseline set RUN`.")


@app.command()
def compare(
    run: Name,
    against: Annotated[str | None, typer.Option(metavar="RUN", help="Another run, instead of the baseline.")] = None,
    tolerance: Annotated[
        int, typer.Option(min=0, max=100, metavar="POINTS", help="A fall in a real model's pass rate to let go.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare a run with the baseline of its kind. A regression exits 1."""
    from astra.frontends.evals import report
    from astra.frontends.evals.figures import RunComparison
    from astra.frontends.evals.records import Records

    records = Records()
    new = records.load(run)
    old = records.load(against) if against else records.baseline(new.kind)
    found = RunComparison.of(old, new, tolerance)
    show(json.dumps(report.comparison_data(old, new, found)) if as_json else report.comparison_text(old, new, found))
    raise typer.Exit(1 if found.regressed else 3 if new.unjudged else 0)


def _run(evaluate: Callable[["Emit", "Cancel"], "EvalRun"], as_json: bool) -> None:
    from astra.frontends.evals.report import exit_code

    with interruptible() as cancel:
        run = evaluate(_print_notice, cancel)
    _show(run, as_json)
    raise typer.Exit(cancel.reason.exit_code if cancel.reason else exit_code(run))


def _print_notice(event: "Event") -> None:
    from astra.events import Notice

    if isinstance(event, Notice) and event.level != "progress":
        with suppress(OSError):  # Keep working even if the output's reader has gone away.
            say(event.text)


def _show(run: "EvalRun", as_json: bool) -> None:
    from astra.frontends.evals import report

    show(json.dumps(report.run_data(run)) if as_json else report.run_text(run))


def _list(runs: list["EvalRun"], as_json: bool, if_none: str) -> None:
    from astra.frontends.evals import report

    if as_json:
        show(json.dumps([report.run_data(run, results=False) for run in runs]))
    elif runs:
        show(report.runs_text(runs))
    else:
        say(if_none)
