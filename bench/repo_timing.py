"""How long astra waits for repository awareness: `python -m bench.repo_timing [FILES...]`.

The workspace is a git checkout of real Python, Rust and Go files, repeated up to the size asked for. A wait counts from
the moment that `RepoContext` is made, so it has no head start.
"""

import itertools
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from astra.project.checks.discovery import discover
from astra.project.map.context import RepoContext
from bench import arguments
from bench.repo_sources import PROJECTS, source

TASK = "After rolling back to a savepoint, commit callbacks that were registered inside it should be discarded"
RUNS = 9


def make_workspace(workspace: Path, count: int) -> list[str]:
    files = sorted(
        path for name in PROJECTS for path in source(name).rglob("*") if path.suffix in (".py", ".rs", ".go")
    )
    random.Random(0).shuffle(files)
    names = []
    for number, file in zip(range(count), itertools.cycle(files)):
        names.append(f"part{number // len(files)}/{file.relative_to(source('django').parent)}")
        (workspace / names[-1]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, workspace / names[-1])
    for words in ("init -q", "add .", "-c gc.auto=0 -c user.name=b -c user.email=b@example.org commit -qm files"):
        subprocess.run(["git", *words.split()], cwd=workspace, check=True)
    return names


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_call(workspace: Path, cache: Path) -> tuple[float, float]:
    """Return the seconds that a new `RepoContext` takes to give its briefing, and then to close."""
    started = time.perf_counter()
    repo_context = RepoContext(workspace, cache)
    briefing = repo_context.briefing(TASK)
    waits = time.perf_counter() - started, seconds(repo_context.close)
    if "best first" not in briefing:
        print("  (one briefing had no map)")
    return waits


def report(label: str, times: list[float]) -> None:
    print(f"  {label:24} median {statistics.median(times) * 1000:8.1f} ms   worst {max(times) * 1000:8.1f} ms")


def measure(folder: Path, count: int) -> None:
    workspace, cache = folder / "workspace", folder / "cache"
    names = make_workspace(workspace, count)
    print(f"{count} files, {sum((workspace / name).stat().st_size for name in names) >> 20} MiB")
    cold = [first_call(workspace, folder / f"cold{run}") for run in range(RUNS)]
    report("briefing, cold", [wait for wait, _ in cold])
    report("briefing, second run", [first_call(workspace, folder / f"cold{run}")[0] for run in range(RUNS)])
    with closing(RepoContext(workspace, cache)) as repo_context:
        index = repo_context.index
        report("reading everything", [seconds(lambda: index.wait(index.is_idle, time.monotonic() + 900))])
    report("briefing, warm", [first_call(workspace, cache)[0] for _ in range(RUNS)])
    report("close", [wait for _, wait in cold])
    with closing(RepoContext(workspace, cache)) as repo_context:
        repo_context.index.wait(repo_context.index.is_idle, time.monotonic() + 60)
        steps = []
        for name in names[:100]:
            (workspace / name).touch()
            started = time.perf_counter()
            repo_context.refresh([name])
            repo_context.instructions_for(f"sed -i s/a/b/ {name}", [name])
            steps.append(time.perf_counter() - started)
            time.sleep(0.01)
        report("after an action", steps)
        report("linked tests", [seconds(lambda: repo_context.tests_for(names[:5])) for _ in range(RUNS)])
    report("finding checks", [seconds(lambda: discover(workspace)) for _ in range(RUNS)])
    print(f"  {'profile':24} {index.profile.file.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    for size in arguments.sizes(__doc__, 500, 20_000):
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary), size)
