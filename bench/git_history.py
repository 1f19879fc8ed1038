"""What a long git history adds to the start of a run. The goal for a later run is under 0.3 s at 100,000 commits.

python -m bench.git_history

Two repositories have the same 500 files. One has a single commit, and the other 100,000 more, each of which changes
one file. A start lasts from launching astra until the model has the result of its first action, since that action is
what waits for the history. The scripted model answers at once, so no thinking hides the wait. The two repositories
take turns, and a later run's figure is the median of five.
"""

import argparse
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.fixture import Fixture, temporary_fixture

COMMITS = 100_000
ROUNDS = 5


def git(folder: Path, *words: str, stdin: bytes = b"") -> str:
    settings = ("-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0")
    done = subprocess.run(["git", *settings, *words], cwd=folder, input=stdin, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode().strip()


def history(branch: str) -> Iterator[str]:
    """Yield the input of `git fast-import`. The last commit removes the file that the others change."""
    for n in range(1, COMMITS + 1):
        yield f"commit {branch}\ncommitter bench <bench@example.org> {1_600_000_000 + n} +0000\ndata <<.\nEdit {n}\n.\n"
        yield f"from {branch}^0\n" if n == 1 else ""
        yield f"M 644 inline counter\ndata <<.\n{n}\n.\n" if n < COMMITS else "D counter\n"


def start(fixture: Fixture, workspace: Path, first_commit: str) -> float:
    fixture.workspace, began = workspace, time.monotonic()
    requests = fixture.run([f"git cat-file -e {first_commit} && echo has$((1+1))"], thinking=0)[1]
    assert "has2" in str(requests[1].body), "The sandbox lacks the history."
    return requests[1].time - began


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with temporary_fixture(500) as fixture:
        short, long = fixture.workspace, fixture.folder / "long"
        shutil.copytree(short, long)
        git(long, "fast-import", "--quiet", stdin="".join(history(git(long, "symbolic-ref", "HEAD"))).encode())
        first_commit = git(short, "rev-parse", "HEAD")
        print(f"| ms | 1 commit | {COMMITS:,} commits | Added |\n|---|---|---|---|")
        for name, rounds, commits in (
            ("first run", 1, False),
            ("later run", ROUNDS, False),
            ("after a commit", ROUNDS, True),
        ):
            times: dict[Path, list[float]] = {short: [], long: []}
            for workspace in [short, long] * rounds:
                if commits:
                    git(workspace, "commit", "-qm", "More", "--allow-empty")
                times[workspace].append(start(fixture, workspace, first_commit))
            without, with_history = (statistics.median(each) * 1000 for each in times.values())
            print(f"| {name} | {without:,.0f} | {with_history:,.0f} | {with_history - without:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
