"""Try `astra -t … --setup auto` on real projects, with a harmless and a breaking edit. The model is scripted.

Run it as an ordinary user with `python -m bench.projects`. docs/benchmarks.md has the method.
"""

import argparse
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.projects import sources, trial
from bench.projects.sources import FetchError, Project

_ROOT = Path(__file__).parents[2]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="NAME", help="these projects, in this order")
    add("--held-out", action="store_true", help="include the held-out projects, which are for the final measurement")
    add("--continue", dest="goes_on", action="store_true", help="leave out the projects that have a result")
    add("--fetch-only", action="store_true", help="only fetch the source packages")
    add("--jobs", type=int, default=2, help="how many projects run at once; by default 2")
    add("--folder", type=Path, default=_ROOT / ".cache/projects", help="for results.json, logs, sources and homes")
    add("--commit", help="the commit under test, where this is an export and no checkout")
    options = parser.parse_args()
    known = {project.name: project for project in sources.listed() if options.held_out or not project.held_out}
    if unknown := [name for name in options.only or () if name not in known]:
        parser.error(f"{unknown[0]} is not listed, or is held out and needs --held-out.")
    options.projects, options.folder = [known[name] for name in options.only or known], options.folder.resolve()
    return options


def _measure(project: Project, folder: Path, commit: str) -> dict[str, Any]:
    try:
        archive = sources.archive(project, folder / "sources")
    except FetchError as error:
        return {"commit": commit, "error": str(error)}
    runs = trial.run_both(archive, project.language, folder / "homes", folder / "logs" / commit / project.name)
    return {"commit": commit, "harmless": asdict(runs[0]), "breaking": asdict(runs[1])}


def _judgement(project: Project, result: dict[str, Any]) -> str:
    if "error" in result:
        return "wrong"
    return trial.judge(trial.Run(**result["harmless"]), trial.Run(**result["breaking"]), project.fails_by_hand)


def _row(project: Project, result: dict[str, Any]) -> str:
    runs = [result[kind] for kind in ("harmless", "breaking") if kind in result]
    codes = [f"{run['exit_code']} in {run['seconds']} s" for run in runs] or ["not fetched"] * 2
    paths = sorted({path for run in runs for path in run["extra"] + run["missing"]})
    cells = [project.name, *codes, " ".join(paths[:3]), _judgement(project, result), result["commit"]]
    return f"| {' | '.join(cells)} |"


def _report(results: dict[str, Any]) -> None:
    for title, is_held_out in (("Open", False), ("Held out", True)):
        if part := [p for p in sources.listed() if p.held_out == is_held_out and p.name in results]:
            judgements = [_judgement(project, results[project.name]) for project in part]
            print(f"\n{title}: {judgements.count('right')} of {len(part)} right, {judgements.count('look')} to look at")
            print("\n| Project | Harmless | Breaking | Other changes | Result | Commit |\n|---|---|---|---|---|---|")
            print("\n".join(_row(project, results[project.name]) for project in part))


def _fetch(projects: list[Project], folder: Path) -> None:
    for project in projects:
        try:
            sources.archive(project, folder / "sources")
        except FetchError as error:
            print(f"{project.name}: {error}", flush=True)


def main() -> None:
    options = _options()
    if options.fetch_only:
        _fetch(options.projects, options.folder)
        return
    describe = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    commit = options.commit or subprocess.check_output(describe, cwd=_ROOT, text=True).strip()
    file = options.folder / "results.json"

    def stored() -> dict[str, Any]:
        return dict(json.loads(file.read_text())) if file.exists() else {}

    waiting = [project for project in options.projects if not (options.goes_on and project.name in stored())]
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = {pool.submit(_measure, project, options.folder, commit): project for project in waiting}
        for done in as_completed(trials):
            project, result = trials[done], done.result()
            file.write_text(json.dumps(stored() | {project.name: result}, indent=1))
            print(_row(project, result), flush=True)
    _report(stored())


if __name__ == "__main__":
    main()
