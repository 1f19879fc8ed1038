"""Every command at the usual size and at ten times it, with a scripted model.

python -m bench.scale [files] [steps] [sessions] [checkpoints]
"""

import itertools
import json
import statistics
import time

from astra import api
from astra.frontends.evals.scripted_model import Request
from astra.workbench.history.fork import duplicate
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home
from bench import arguments
from bench.fixture import THINKING, edits, temporary_fixture


def waits(requests: list[Request], thinking: float = THINKING) -> list[float]:
    return [later.time - earlier.time - thinking for earlier, later in itertools.pairwise(requests)]


def by_files(count: int) -> dict[str, float]:
    with temporary_fixture(count) as fixture:
        figures = {"cp -r": fixture.copy(), "first one-step run": fixture.run([])[0]}
        figures["later one-step run"] = statistics.median(fixture.run([])[0] for _ in range(3))
        began = time.monotonic()
        with api.open_sandbox(fixture.workspace) as sandbox:
            sandbox.run("true")
        figures["Python API: open, run, close"] = time.monotonic() - began
        figures |= {"record": fixture.time("record", "--", "true")} | fixture.app() | fixture.other_runs()
        figures["wait a step"] = statistics.median(waits(fixture.run(edits(20))[1]))
        return figures | fixture.history_commands() | {"land": fixture.land()}


def by_steps(count: int) -> dict[str, float]:
    with temporary_fixture(500) as fixture:
        requests = fixture.run(edits(count), "sandbox", "--context-window", "32000", thinking=0)[1]
        print(f"{count} steps: the largest request was {max(len(request.body) for request in requests) // 4} tokens")
        each = waits(requests, 0)
        figures = {"a step, first 50": statistics.mean(each[:50]), "a step, last 50": statistics.mean(each[-50:])}
        figures["resume for one step"] = fixture.run([], "resume", "last")[0]
        return figures | fixture.app("--resume", "last") | fixture.history_commands()


def by_sessions(count: int) -> dict[str, float]:
    with temporary_fixture(500) as fixture:
        fixture.run(edits(10), thinking=0)
        with Home() as home:
            first = Timeline(home.sessions.load("last"), home.trees)
            for _ in range(count - 1):
                home.sessions.write_file(duplicate(home.sessions, first, home.identity(first.session.id)).session)
        quick = {"--version": ["--version"], "--help": ["--help"], "sessions list": ["sessions", "list"]}
        quick["completing a session's id"] = ["--complete", "resume", ""]
        figures = {name: statistics.median(fixture.time(*words) for _ in range(5)) for name, words in quick.items()}
        return figures | fixture.app() | {"one-step run": fixture.run([])[0], "gc": fixture.time("gc")}


def checkpoints() -> None:
    install = "mkdir ~/lib && head -c 200M /dev/urandom | split -b 50k -a 4 - ~/lib/"
    with temporary_fixture(500) as fixture, api.open_sandbox(fixture.workspace) as sandbox:
        sandbox.run(install)
        sandbox.run("true")
        before = fixture.stored_bytes()
        for n, edit in enumerate([*edits(20), "true"]):
            sandbox.run(f"{edit}; echo {n} >>~/lib/aaaa")
        print(
            json.dumps(
                {
                    "MB after a 200 MB install": before >> 20,
                    "MB for 20 more steps": (fixture.stored_bytes() - before) / 1e6,
                }
            )
        )


def main() -> None:
    sizes = {
        "files": (by_files, (500, 20_000, 200_000)),
        "steps": (by_steps, (100, 1000)),
        "sessions": (by_sessions, (100, 1000)),
    }
    for part in arguments.parts(__doc__, [*sizes, "checkpoints"]):
        if part == "checkpoints":
            checkpoints()
            continue
        measure, counts = sizes[part]
        columns = [measure(count) for count in counts]
        print(f"| ms | {' | '.join(f'{count:,} {part}' for count in counts)} |\n|{'---|' * (len(counts) + 1)}")
        for name in columns[0]:
            print(f"| {name} | {' | '.join(f'{column[name] * 1000:,.0f}' for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
