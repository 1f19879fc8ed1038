"""Formats runs and comparisons as text, as JSON and as an exit code."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from astra.base.text import counted, listed
from astra.frontends.evals.figures import RunComparison, Summary
from astra.frontends.evals.records import CaseResult, EvalRun
from astra.info import Cost

_KINDS = {"scripted": "scripted", "jev": "jev (scripted)", "live": "live", "self": "self"}


def exit_code(run: EvalRun) -> int:
    """Return 1 for a failed trial and 3 for an unjudged one.

    A live run only measures, so wrong answers do not fail it.
    """
    failed = run.kind != "live" and any(result.outcome == "failed" for result in run.results)
    return 1 if failed else 3 if run.unjudged else 0


def run_data(run: EvalRun, *, results: bool = True) -> dict[str, Any]:
    summary = to_jsonable_python(Summary.of(run.results))
    stored = run.model_dump(mode="json", exclude=set() if results else {"results"})
    return stored | {"scripted": run.scripted, "summary": summary}


def comparison_data(baseline: EvalRun, run: EvalRun, comparison: RunComparison) -> dict[str, Any]:
    about = {"run": run.id, "baseline": baseline.id, "kind": run.kind, "scripted": run.scripted}
    return about | {"unjudged": run.unjudged} | dict(to_jsonable_python(comparison))


def run_text(run: EvalRun) -> str:
    rows = [["CASE", "OUTCOME", "ENDED", "STEPS", "TIME", "COST", ""], *(_result_row(run, r) for r in run.results)]
    summary = Summary.of(run.results)
    rate, cost, steps, seconds = _figures(run, summary)
    lines = [f"Run {run.id}: {_KINDS[run.kind]}" + ("" if run.scripted else f", on {run.model}"), "", _table(rows), ""]
    lines += [f"Passed: {rate}", f"Cost:   {cost}", f"Steps:  {steps} a trial"]
    lines += [f"Time:   {seconds} a trial, {run.seconds:.0f} s in all"]
    return "\n".join([*lines, *_caveats(run)])


def runs_text(runs: Sequence[EvalRun]) -> str:
    rows = [["RUN", "STARTED", "KIND", "MODEL", "PASSED", "COST", "STEPS", "TIME", "NOT JUDGED"]]
    for run in runs:
        about = [run.id, f"{run.created.astimezone():%Y-%m-%d %H:%M}", _KINDS[run.kind], run.model]
        rows.append([*about, *_figures(run, Summary.of(run.results)), str(run.unjudged or "")])
    return _table(rows)


def comparison_text(baseline: EvalRun, run: EvalRun, comparison: RunComparison) -> str:
    sides = (("Baseline", baseline, comparison.before), ("Run", run, comparison.after))
    rows = [["", "RUN", "KIND", "MODEL", "PASSED", "COST", "STEPS", "TIME"]]
    rows += [[title, side.id, _KINDS[side.kind], side.model, *_figures(side, sums)] for title, side, sums in sides]
    differing = [
        f"{name} {was} -> {now}" for name, was in baseline.settings.items() if (now := run.settings.get(name)) != was
    ]
    groups = {"Worse": comparison.worse, "Better": comparison.better, "Not compared": comparison.left_out}
    groups["Other settings"] = differing
    lines = [_table(rows), "", *(f"{title}: {listed(names, 30)}" for title, names in groups.items() if names)]
    verdict = "Regressed" if comparison.regressed else "Inconclusive" if run.unjudged else "No regression"
    lines.append(f"{verdict}: the pass rate changed by {comparison.change:+g} points.")
    old, new = comparison.before.interval, comparison.after.interval
    if comparison.change and not run.scripted and old and new and max(old[0], new[0]) <= min(old[1], new[1]):
        lines.append("The intervals overlap, so this may be chance. More --trials would narrow them.")
    return "\n".join([*lines, *_caveats(run)])


def _caveats(run: EvalRun) -> list[str]:
    lines = []
    if run.unjudged:
        lines.append(f"Not judged, and not in the pass rate: {run.unjudged} of {counted(run.planned, 'trial')}.")
    if run.scripted:
        lines.append("Scripted: this checks astra's plumbing, and says nothing about any model.")
    return lines


def _figures(run: EvalRun, summary: Summary) -> list[str]:
    if not summary.interval:
        return ["0/0", _cost(run, summary.cost), "-", "-"]
    low, high = summary.interval
    rate = f"{summary.passed}/{summary.judged}, {summary.pass_rate:.0%} (95% interval {low:.0%} to {high:.0%})"
    return [rate, _cost(run, summary.cost), f"{summary.mean_steps:.1f}", f"{summary.mean_seconds:.1f} s"]


def _result_row(run: EvalRun, result: CaseResult) -> list[str]:
    spent = [str(result.steps), f"{result.seconds:.1f} s", _cost(run, result.cost)]
    return [result.case, result.outcome, result.exit_status or "-", *spent, result.detail]


def _cost(run: EvalRun, cost: Cost) -> str:
    return "none" if run.scripted else str(cost).removeprefix("cost ")


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
