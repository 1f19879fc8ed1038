"""Four attempts beside one. The goal is that they take under 1.5 times as long.

python -m bench.attempts

The workspace is a git repository of 500 files, and every default is on but for `--verify`, which greps for the right
answer. The scripted model thinks for 2 s before each reply. An attempt has ten steps: eight edits, its answer, and the
submission. Only the third of four attempts answers rightly. The other three fail the check, are told so, and submit the
same files again, which takes them an eleventh reply. The single run is the right attempt without `--attempts`.

A time lasts from launching astra until it exits, thinking included. After one untimed run that fills the caches, the
two kinds take turns, and each figure is the median of the rounds. After every run, the folder must hold the right
attempt's changes and nothing else.
"""

import argparse
import statistics
import sys
import time
from itertools import repeat
from typing import NamedTuple

from astra.agent.parse.actions import SENTINEL
from astra.frontends.evals.scripted_model import Line, Request, ScriptedServer, act
from bench.fixture import Fixture, edits, source_path, temporary_fixture
from bench.git_history import git

THINKING = 2.0
EDITS = 8
GOAL = 1.5
ONE, FOUR = ["right"], ["wrong1", "wrong2", "right", "wrong3"]


class Timing(NamedTuple):
    whole: float
    before_first_request: float
    replies: float
    """From the first request until the last reply."""
    after_last_reply: float


def timed_run(fixture: Fixture, models: list[str], thinking: float) -> Timing:
    scripts = {name: iter([*edits(EDITS), f"echo {name} >answer; touch by-{name}"]) for name in models}

    def reply(request: Request) -> Line:
        time.sleep(thinking)
        return act(next(scripts[request.json["model"]], f"echo {SENTINEL}"))

    with ScriptedServer(repeat(reply)) as server:
        words = ["-t", "Edit.", "-m", ",".join(models), "--base-url", server.url, "--verify", "grep -qx right answer"]
        began = time.monotonic()
        whole = fixture.time(*words, *(["--attempts", str(len(models))] if models[1:] else []))
    check_and_reset(fixture)
    first, last = server.requests[0].time - began, server.requests[-1].time + thinking - began
    return Timing(whole, first, last - first, whole - last)


def check_and_reset(fixture: Fixture) -> None:
    git(fixture.workspace, "add", "-A")
    changed = set(git(fixture.workspace, "diff", "--cached", "--numstat").splitlines())
    if changed != {"1\t0\tanswer", "0\t0\tby-right", *(f"1\t0\t{source_path(n)}" for n in range(EDITS))}:
        sys.exit(f"The folder does not hold just the right attempt's changes: {sorted(changed)}")
    git(fixture.workspace, "reset", "-q", "--hard")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="by default %(default)s")
    rounds = parser.parse_args().rounds
    with temporary_fixture(500) as fixture:
        timed_run(fixture, ONE, 0)
        timings = [[timed_run(fixture, models, THINKING) for models in (ONE, FOUR)] for _ in range(rounds)]
    one, four = (Timing(*map(statistics.median, zip(*kind, strict=True))) for kind in zip(*timings, strict=True))
    print("| Seconds | Whole run | Before the first request | Until the last reply | After it |\n|---|---|---|---|---|")
    for name, timing in (("One attempt", one), ("Four attempts", four)):
        print(f"| {name} | {' | '.join(f'{seconds:.1f}' for seconds in timing)} |")
    print(f"\nFour take {four.whole / one.whole:.2f} times as long as one. The goal is under {GOAL}.")
    sys.exit(four.whole / one.whole >= GOAL)


if __name__ == "__main__":
    main()
