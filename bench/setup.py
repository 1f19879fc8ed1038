"""What dependencies cost: a first `--setup auto`, and a cached one beside a plain run of the same project.

Run it with `python -m bench.setup`. The model is scripted, and the packages come from an index on loopback.
"""
# mypy: allow-untyped-calls

import os
import statistics
import tempfile
import time
import timeit
from contextlib import closing
from pathlib import Path

from astra.frontends.evals.scripted_model import act
from astra.project.recipes.discovery import derive
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from bench.race import work
from bench.race.trial import Model
from tests.driver import Astra, clean_up
from tests.sandbox.network.servers import serving
from tests.workbench.setup.registries import Registry

ROUNDS = 5
SIZES = {"300 files": (3, 50), "20,000 files": (20, 500)}
"""Each size is a number of packages, and of modules in each. pip adds a bytecode file for every module."""


def run(astra: Astra, setup: str) -> tuple[float, float]:
    """Run one action and submit. Returns the seconds to the first model call, and to the exit."""
    probe = "test -d .venv/lib/*/site-packages/package0" if setup == "auto" else "true"
    model, began = Model([act(probe), act(work.SUBMIT)]), time.monotonic()
    finished = astra.run(model, model, flags=["--setup", setup])
    if finished.code or "<returncode>0" not in finished.seen(1):
        raise SystemExit(finished.err)
    return finished.requests[0].time - began, time.monotonic() - began


def compare(engine: Engine, folder: Path, packages: int, modules: int) -> str:
    os.environ["ASTRA_HOME"] = str(folder / "home")
    astra = Astra(engine, folder / "home", folder / "workspace", images.default_name())
    work.make_repository(astra.workspace)
    astra.write({"requirements.txt": "".join(f"package{n}\n" for n in range(packages))})
    with serving(folder=folder) as server:
        registry = Registry(server, folder)
        astra.env |= registry.env
        for name in (f"package{n}" for n in range(packages)):
            registry.wheel(name, files={f"{name}/module{n}.py": f"N = {n}\n" * 200 for n in range(modules)})
        try:
            run(astra, "none")
            first = run(astra, "auto")[1]
            rounds = [(*run(astra, "none"), *run(astra, "auto")) for _ in range(ROUNDS)]
        finally:
            clean_up(engine, astra.home)
    plain_start, plain, cached_start, cached = map(statistics.median, zip(*rounds, strict=True))
    return f"{first:.1f} s | {plain_start:.2f} s | {cached_start:.2f} s | {plain:.2f} s | {cached:.2f} s"


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="astra-bench-") as name, closing(Engine()) as engine:
        folder = Path(name).resolve()
        work.make_repository(folder / "bare")
        looking = statistics.median(timeit.repeat(lambda: derive(folder / "bare"), number=1, repeat=21))
        print(f"Finding that {work.FILES} files declare no dependencies: {looking * 1000:.1f} ms\n")
        print("| Virtualenv | First run | To the model, plain | Cached | Whole run, plain | Cached |")
        print("|---|---|---|---|---|---|")
        for label, size in SIZES.items():
            print(f"| {label} | {compare(engine, folder / str(size[0]), *size)} |", flush=True)


if __name__ == "__main__":
    main()
