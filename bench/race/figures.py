"""The figures of a race between agents: taking them in turns, and judging them against goals."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean, median

from astra.events import Event, Notice
from astra.sandbox.engine.client import Engine
from bench.race import trial, work
from bench.race.agents import Agent


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str


STEP = Measure("Wait added to each step", "ms")
WHOLE_STEP = Measure("The same with the command's own time", "ms")
SHORT = Measure("A one-step run, start to exit", "ms")
LONG = Measure("A 40-step run", "ms")
MEMORY = Measure("Peak host memory", "MB")
SCRATCH = Measure("A write to /tmp, then submit", "ms")

Goals = Mapping[Measure, int | None]
"""The measures to take, each with the factor by which astra's figure must be lower than the better peer's."""
Samples = Mapping[str, Sequence[Mapping[Measure, float]]]
"""For each agent, the figures of each repeat."""


def parser_for(module: str, description: str | None, names: Sequence[str]) -> argparse.ArgumentParser:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError
        return int(text)

    parser = argparse.ArgumentParser(prog=f"python -m bench.{module}", description=description)
    parser.add_argument("--repeats", type=positive, default=5, help="how often to measure each agent (default: 5)")
    parser.add_argument("--agents", nargs="+", choices=names, default=names, help="which to run (default: all)")
    return parser


def race(engine: Engine, image: str, agents: Mapping[str, Agent], goals: Goals, repeats: int) -> Samples:
    names = list(agents)
    for name, agent in agents.items():
        print(f"Warming up: {name}", file=sys.stderr)
        trial.run(engine, image, agent, work.ordinary(4))
    samples: dict[str, list[dict[Measure, float]]] = {name: [] for name in names}
    for repeat in range(repeats):
        first = repeat % len(names)  # Each takes a turn at going first, so drift favours none.
        bare = trial.bare_seconds(image, work.ordinary(39)[1:])
        for name in [*names[first:], *names[:first]]:
            print(f"Repeat {repeat + 1} of {repeats}: {name}", file=sys.stderr)
            samples[name].append(_figures(engine, image, agents[name], goals, bare))
    return samples


def _figures(engine: Engine, image: str, agent: Agent, goals: Goals, bare: float) -> dict[Measure, float]:
    """Take each measure once for one agent. `bare` is the mean time of the commands with no agent, in seconds."""
    run = partial(trial.run, engine, image, agent)
    one, forty = (work.ordinary(count - agent.submits_by_action) for count in (1, 40))
    long = run(forty)
    measures: dict[Measure, Callable[[], float]] = {
        # A median would hide the cost of edits. The first wait is left out, since it is part of start-up.
        STEP: lambda: (mean(long.waits[1:]) - bare) * 1000,
        WHOLE_STEP: lambda: mean(long.waits[1:]) * 1000,
        SHORT: lambda: run(one).seconds * 1000,
        LONG: lambda: long.seconds * 1000,
        MEMORY: lambda: run(forty, measure_memory=True).peak_bytes / 1e6,
        SCRATCH: lambda: run([work.SCRATCH]).seconds * 1000,
    }
    return {measure: measures[measure]() for measure in goals}


def show_notice(event: Event) -> None:
    if isinstance(event, Notice):
        print(event.text, file=sys.stderr)


def report(samples: Samples, goals: Goals) -> bool:
    """Print a Markdown table of medians and ranges, and tell whether a goal was missed."""
    compared = "astra" in samples and len(samples) > 1
    rows = [["Median (least to most)", *samples, *(["Better peer / astra", "Goal"] if compared else [])]]
    missed = False
    for measure, goal in goals.items():
        values = {name: [repeat[measure] for repeat in repeats] for name, repeats in samples.items()}
        row = [
            measure.title,
            *(f"{median(v):,.0f} {measure.unit} ({min(v):,.0f} to {max(v):,.0f})" for v in values.values()),
        ]
        if compared:
            ours = median(values.pop("astra"))
            ratio = min(map(median, values.values())) / ours
            met = ratio >= (goal or 0)
            missed |= not met
            row += [f"{ratio:.2f}", f"{goal}, {'met' if met else 'MISSED'}" if goal else "none"]
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    if not compared:
        print("\nThe goals were not judged: that takes astra and a peer.")
    return missed
