"""Time `astra batch` beside mini-swe-agent's own batch runner, on the same SWE-bench style instances.

The model is scripted, and thinks for 250 ms a reply. Every prediction is checked. Exits with 1 if astra does not do
twice the tasks a minute, and with 2 if a runner could not be measured.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from astra.frontends.evals.scripted_model import Line, Request, Response, ScriptedServer, say
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from bench.race import agents, install, trial, work
from bench.race.agents import RunSetup

GOAL = 2


@dataclass(frozen=True)
class AstraBatch(agents.Astra):
    jobs: int
    submit = work.SUBMIT

    def command(self, setup: RunSetup) -> list[str]:
        model = ["-m", "scripted", "--base-url", setup.url, "-s", "0"]
        return [str(self.program), "batch", "instances/test.jsonl", "-j", str(self.jobs), "-o", "results", *model]

    def predictions(self, folder: Path) -> list[dict[str, str]]:
        return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


@dataclass(frozen=True)
class MiniBatch(agents.Mini):
    jobs: int = 1
    submit = f"{work.SUBMIT} && git diff"  # What this prints is its prediction. astra runs git for that itself.

    def command(self, setup: RunSetup) -> list[str]:
        docker = json.dumps(["--rm", "--network", self.network, "--label", setup.label])
        return [
            *[str(self.program.with_name("mini-extra")), "swebench", "--subset", "./instances", "--split", "test"],
            *["-w", str(self.jobs), "-o", "results", "-m", "openai/scripted"],
            *["--config=swebench.yaml", f"--config=environment.run_args={docker}"],
        ]

    def environment(self, setup: RunSetup) -> dict[str, str]:
        return super().environment(setup) | {"HF_HOME": str(setup.home), "HF_HUB_OFFLINE": "1"}

    def predictions(self, folder: Path) -> list[dict[str, str]]:
        return list(json.loads((folder / "preds.json").read_text()).values())


class Model(ScriptedServer):
    """A scripted model that takes each conversation through the same steps, and notes any missing output."""

    request_queue_size = 1024

    def __init__(self, agent: AstraBatch | MiniBatch, steps: Sequence[work.Step]) -> None:
        super().__init__(())
        self._agent, self._steps = agent, steps
        self.calls, self.first_call, self.faults = itertools.count(), 0.0, list[str]()

    def answer(self, request: Request) -> Response:
        self.first_call = self.first_call or request.time
        next(self.calls)
        messages = request.json["messages"]
        done = sum(message["role"] == "assistant" for message in messages)
        if done and (done > len(self._steps) or self._steps[done - 1].prints not in str(messages[-1]["content"])):
            self.faults.append(f"step {done} printed {str(messages[-1]['content'])[:300]!r}")
        time.sleep(trial.THINKING)
        reply: Line = self._agent.reply(self._steps[done].command if done < len(self._steps) else self._agent.submit)
        return reply if isinstance(reply, Response) else say(str(reply))


def measure(engine: Engine, image: str, agent: AstraBatch | MiniBatch, tasks: int, steps: int) -> tuple[float, float]:
    """Run one batch. Returns the tasks a minute from start to exit, and from the first model call to exit."""
    script, ids = work.ordinary(steps - 1), [f"bench__limits-{number}" for number in range(tasks)]
    with tempfile.TemporaryDirectory(prefix="astra-bench-") as name, Model(agent, script) as model:
        folder = Path(name).resolve()
        setup, log = RunSetup(folder, folder / "home", model.url, image), folder / "log"
        rows = ({"instance_id": each, "problem_statement": agents.TASK, "image_name": image} for each in ids)
        (folder / "instances").mkdir()
        (folder / "instances/test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        start = time.monotonic()
        with trial.running(engine, agent, setup, log, log.parent, timeout=trial.TIMEOUT + tasks * steps) as process:
            status, end = process.wait(), time.monotonic()
        faults = [f"it exited with {status}"] if status else _faults(agent.predictions(folder / "results"), ids, script)
        if (calls := next(model.calls)) != tasks * steps:
            faults.append(f"it made {calls} model calls, not {tasks * steps}")
        if faults := faults + model.faults:
            raise trial.TrialError(f"{'; '.join(faults[:3])}. Its last output:\n{log.read_text()[-2000:]}")
    return tasks * 60 / (end - start), tasks * 60 / (end - model.first_call)


def _faults(predictions: list[dict[str, str]], ids: list[str], script: Sequence[work.Step]) -> list[str]:
    if sorted(row["instance_id"] for row in predictions) != sorted(ids):
        return ["it lost or doubled a task"]
    edits = sorted(text.partition("\n")[0] for step in script for text in step.writes.values())
    return [
        f"the patch of {row['instance_id']} is wrong"
        for row in predictions
        if sorted(re.findall(r"(?m)^\+([^+].*)", row["model_patch"] or "")) != edits
    ]


@contextmanager
def instance_image(engine: Engine, base: str) -> Iterator[str]:
    """Build a temporary image that has the repository at `/testbed`, as SWE-bench's images do."""
    with tempfile.TemporaryDirectory() as context:
        work.make_repository(testbed := Path(context, "testbed"))
        for path in work.files_after([]):  # As in a real image, the files are older than the index.
            os.utime(testbed / path, (time.time() - 60,) * 2)
        subprocess.run(["git", "update-index", "-q", "--refresh"], cwd=testbed, check=True)
        Path(context, "Dockerfile").write_text(f"FROM {base}\nCOPY testbed /testbed\n")
        name = f"astra-bench-batch:{uuid.uuid4().hex[:8]}"
        subprocess.run(["docker", "build", "-qt", name, "--force-rm", context], check=True, stdout=subprocess.DEVNULL)
    try:
        yield name
    finally:
        engine.api.remove_image(name, force=True)


def race(options: argparse.Namespace) -> dict[str, list[tuple[float, float]]]:
    print("Installing the runners and building their image", file=sys.stderr)
    runners: dict[str, AstraBatch | MiniBatch] = {
        "astra": AstraBatch(install.astra(), options.jobs),
        "mini-swe-agent": MiniBatch(install.mini(), jobs=options.jobs),
    }
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in runners}
    with closing(Engine()) as engine:
        images.ensure(engine, options.image, lambda _: None)
        with instance_image(engine, options.image or images.default_name()) as image:
            for name, runner in runners.items():
                print(f"Warming up: {name}", file=sys.stderr)
                measure(engine, image, runner, 2, 5)
            for repeat in range(options.repeats):
                for name in sorted(runners, reverse=repeat % 2 == 1):  # Alternate, so that drift favours neither.
                    print(f"Repeat {repeat + 1} of {options.repeats}: {name}", file=sys.stderr)
                    samples[name].append(measure(engine, image, runners[name], options.tasks, options.steps))
    return samples


def report(samples: dict[str, list[tuple[float, float]]]) -> bool:
    """Print a Markdown table, and return whether the goal was missed. It must be met even without start-up time."""
    print(f"| Tasks a minute: median (least to most) | {' | '.join(samples)} | Ratio | Goal |\n|{' --- |' * 5}")
    missed = False
    for at, title in enumerate(("From start to exit", "From the first model call to exit")):
        ours, theirs = ([sample[at] for sample in repeats] for repeats in samples.values())
        ratio = median(ours) / median(theirs)
        missed |= ratio < GOAL
        cells = (f"{median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f})" for rates in (ours, theirs))
        print(f"| {title} | {' | '.join(cells)} | {ratio:.2f} | {GOAL}, {'MISSED' if ratio < GOAL else 'met'} |")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.batch", description=__doc__)
    for name, default in {"tasks": 64, "steps": 20, "jobs": 16, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--image", help="a base image with bash and git (default: astra's own)")
    options = parser.parse_args()
    if min(options.tasks, options.steps, options.jobs, options.repeats) < 1:
        parser.error("each number must be 1 or more")
    with trial.exiting_on_failure(parser):
        return int(report(race(options)))


if __name__ == "__main__":
    sys.exit(main())
