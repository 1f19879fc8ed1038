"""Time astra beside mini-swe-agent, on Docker and on SWE-ReX, with a scripted model.

A step is one reply and its action, and a run's last step submits. The model thinks for 250 ms a reply, which is
subtracted. The wait that a step adds also excludes the time that its command takes in a shell that is already open.
Exits with 1 if astra misses a goal, and with 2 if an agent could not be measured.
"""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from statistics import mean, median

from astra.events import Event, Notice
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from bench.race import agents, install, trial, work

NAMES = ("astra", "mini-docker", "mini-swerex")


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    goal: int | None = None
    """The factor by which astra's figure must be lower than the better peer's."""


STEP = Measure("Wait added to each step", "ms", 2)
WHOLE_STEP = Measure("The same with the command's own time", "ms")
SHORT = Measure("A one-step run, start to exit", "ms", 3)
LONG = Measure("A 40-step run", "ms", 3)
MEMORY = Measure("Peak host memory", "MB", 2)
SCRATCH = Measure("A write to /tmp, then submit", "ms")

Samples = Mapping[str, Sequence[Mapping[Measure, float]]]
"""For each agent, the figures of each repeat."""


def figures(run: Callable[..., trial.Result], bare: float) -> dict[Measure, float]:
    """Take each measure once for one agent. `bare` is the mean time of the commands with no agent, in seconds."""
    steps = work.ordinary(39)
    long = run(steps)
    return {
        # A median would hide the cost of edits. The first wait is left out, since it is part of start-up.
        STEP: (mean(long.waits[1:]) - bare) * 1000,
        WHOLE_STEP: mean(long.waits[1:]) * 1000,
        SHORT: run([]).seconds * 1000,
        LONG: long.seconds * 1000,
        MEMORY: run(steps, measure_memory=True).peak_bytes / 1e6,
        SCRATCH: run([work.SCRATCH]).seconds * 1000,
    }


def race(names: Sequence[str], repeats: int, base: str | None) -> Samples:
    with ExitStack() as stack:
        engine = stack.enter_context(closing(Engine()))
        print("Installing the agents and building their image", file=sys.stderr)
        images.ensure(engine, base, _show)
        image = install.image(base or images.default_name())
        makers: dict[str, Callable[[], agents.Agent]] = {
            "astra": lambda: agents.Astra(install.astra()),
            "mini-docker": lambda: agents.Mini(install.mini()),
            "mini-swerex": lambda: agents.MiniOnRex(
                install.mini(), stack.enter_context(agents.loopback_network(engine))
            ),
        }
        runs = {name: partial(trial.run, engine, image, makers[name]()) for name in names}
        for name, run in runs.items():
            print(f"Warming up: {name}", file=sys.stderr)
            run(work.ordinary(4))
        samples: dict[str, list[dict[Measure, float]]] = {name: [] for name in names}
        for repeat in range(repeats):
            first = repeat % len(names)  # Each takes a turn at going first, so drift favours none.
            bare = trial.bare_seconds(image, work.ordinary(39)[1:])
            for name in [*names[first:], *names[:first]]:
                print(f"Repeat {repeat + 1} of {repeats}: {name}", file=sys.stderr)
                samples[name].append(figures(runs[name], bare))
        return samples


def _show(event: Event) -> None:
    if isinstance(event, Notice):
        print(event.text, file=sys.stderr)


def report(samples: Samples) -> bool:
    """Print a Markdown table of medians and ranges, and tell whether a goal was missed."""
    compared = "astra" in samples and len(samples) > 1
    rows = [["Median (least to most)", *samples, *(["Better peer / astra", "Goal"] if compared else [])]]
    missed = False
    for measure in (STEP, WHOLE_STEP, SHORT, LONG, MEMORY, SCRATCH):
        values = {name: [repeat[measure] for repeat in repeats] for name, repeats in samples.items()}
        row = [
            measure.title,
            *(f"{median(v):,.0f} {measure.unit} ({min(v):,.0f} to {max(v):,.0f})" for v in values.values()),
        ]
        if compared:
            ours = median(values.pop("astra"))
            ratio = min(map(median, values.values())) / ours
            met = ratio >= (measure.goal or 0)
            missed |= not met
            row += [f"{ratio:.2f}", f"{measure.goal}, {'met' if met else 'MISSED'}" if measure.goal else "none"]
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    if not compared:
        print("\nThe goals were not judged: that takes astra and a peer.")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="how often to measure each agent (default: 5)")
    parser.add_argument("--agents", nargs="+", choices=NAMES, default=NAMES, help="which to run (default: all)")
    parser.add_argument("--image", help="a base image with bash, python3 and glibc (default: astra's own)")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    with trial.exiting_on_failure(parser):
        samples = race([name for name in NAMES if name in options.agents], options.repeats, options.image)
    return int(report(samples))


if __name__ == "__main__":
    sys.exit(main())
