"""How often the briefing's first five files hold the right one: `python -m bench.repo_ranking [tuning|held-out]`."""

import re
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from astra.project.map.context import RepoContext
from bench import arguments
from bench.repo_sources import source
from bench.repo_tasks import TASKS

PARTS = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}


def rank(workspace: Path, cache: Path, path: str, task: str) -> int:
    """Return the position of `path` among the files in the task's briefing, counting from 1."""
    with closing(RepoContext(workspace, cache)) as repo_context:
        files = re.findall(r"(?m)^[^\s:]+", repo_context.briefing(task).partition("best first")[2])[1:]
    return files.index(path) + 1 if path in files else sys.maxsize


def main(parts: list[str]) -> None:
    print(f"{'project':8} {'part':9} {'tasks':>5} {'warm top 1':>11} {'warm top 5':>11} {'cold top 5':>11}")
    for project, lines in TASKS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            workspace = shutil.copytree(source(project), folder / project, symlinks=True)
            with closing(RepoContext(workspace, folder / "warm")) as repo_context:
                repo_context.index.wait(repo_context.index.is_idle, time.monotonic() + 600)
            for part in parts:
                tasks = [line.split(" ", 1) for line in lines.strip().splitlines()[PARTS[part]]]
                warm = [rank(workspace, folder / "warm", *task) for task in tasks]
                cold = [rank(workspace, Path(tempfile.mkdtemp(dir=folder)), *task) for task in tasks]
                counts = (warm.count(1), sum(found <= 5 for found in warm), sum(found <= 5 for found in cold))
                print(f"{project:8} {part:9} {len(tasks):5}", *(f"{count:11}" for count in counts))


if __name__ == "__main__":
    main(arguments.parts(__doc__, PARTS))
