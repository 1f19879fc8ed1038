"""Statistics for an evaluation run, and the comparison of two runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import sqrt
from typing import Self

from astra.errors import UsageError
from astra.frontends.evals.records import CaseResult, EvalRun
from astra.info import Cost

_Z = 1.959964


def wilson(passed: int, judged: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval, which stays sensible for few trials and for rates near 0 or 1."""
    centre = passed + _Z**2 / 2
    spread = _Z * sqrt(passed * (judged - passed) / judged + _Z**2 / 4)
    return round(abs(centre - spread) / (judged + _Z**2), 4), round((centre + spread) / (judged + _Z**2), 4)


@dataclass(frozen=True)
class Summary:
    """A run's statistics.

    Cost and tokens cover all trials. Rates and means cover the judged ones, and need at least one.
    """

    passed: int
    judged: int
    errors: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    mean_steps: float | None
    mean_seconds: float | None
    tokens: int
    cost: Cost

    @classmethod
    def of(cls, results: Sequence[CaseResult]) -> Self:
        judged = [result for result in results if result.outcome != "error"]
        passed, count = sum(result.outcome == "passed" for result in judged), len(judged)
        return cls(
            passed=passed,
            judged=count,
            errors=len(results) - count,
            pass_rate=passed / count if count else None,
            interval=wilson(passed, count) if count else None,
            mean_steps=round(sum(result.steps for result in judged) / count, 2) if count else None,
            mean_seconds=round(sum(result.seconds for result in judged) / count, 2) if count else None,
            tokens=sum(result.tokens for result in results),
            cost=_total([result.cost for result in results]),
        )


@dataclass(frozen=True)
class RunComparison:
    """A comparison of two runs, over the cases that both judged in the same version."""

    before: Summary
    after: Summary
    change: float
    """The change in the pass rate, in percentage points. Each case weighs the same, however many trials it had."""
    worse: list[str]
    better: list[str]
    left_out: list[str]
    regressed: bool

    @classmethod
    def of(cls, baseline: EvalRun, run: EvalRun, tolerance: float = 0) -> Self:
        if baseline.kind != run.kind:
            raise UsageError(
                f"{run.id} is a {run.kind} run and {baseline.id} a {baseline.kind} run. They measure different things."
            )
        old, new = _by_case(baseline), _by_case(run)
        if not (shared := sorted(old.keys() & new.keys())):
            raise UsageError(f"No case was judged in both {run.id} and {baseline.id}. Run the same cases again.")
        changes = {key[0]: _rate(new[key]) - _rate(old[key]) for key in shared}
        change = 100 * sum(changes.values()) / len(changes)
        worse = [case for case in changes if changes[case] < 0]
        return cls(
            before=Summary.of([result for key in shared for result in old[key]]),
            after=Summary.of([result for key in shared for result in new[key]]),
            change=round(float(change), 1),
            worse=worse,
            better=[case for case in changes if changes[case] > 0],
            left_out=sorted({result.case for result in (*baseline.results, *run.results)} - changes.keys()),
            # A scripted run is deterministic, so no tolerance applies.
            regressed=bool(worse) if run.scripted else change < -tolerance,
        )


def _by_case(run: EvalRun) -> dict[tuple[str, str], list[CaseResult]]:
    cases = defaultdict(list)
    for result in run.results:
        if result.outcome != "error":
            cases[result.case, result.digest].append(result)
    return cases


def _rate(results: Sequence[CaseResult]) -> Fraction:
    return Fraction(sum(result.outcome == "passed" for result in results), len(results))


def _total(costs: Sequence[Cost]) -> Cost:
    sources = {cost.source for cost in costs if cost.source}
    return Cost(
        usd=sum(cost.usd or 0 for cost in costs) if sources else None,
        source="mixed" if len(sources) > 1 else next(iter(sources), None),
        reported_usd=sum(cost.reported_usd or 0 for cost in costs),
        estimated_usd=sum(cost.estimated_usd or 0 for cost in costs),
        unpriced_calls=sum(cost.unpriced_calls for cost in costs),
    )
