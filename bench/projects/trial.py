"""One project's two runs of the real command, and the judgement of them."""
# mypy: allow-untyped-calls

import fcntl
import hashlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.sandbox.engine.client import Engine
from bench.projects import edits
from tests.driver import SUBMIT, clean_up, git


@dataclass(frozen=True)
class Run:
    exit_code: int
    seconds: int
    missing: list[str]
    """The files that the model edited, but that are unchanged in the user's folder."""
    extra: list[str]
    """Every other path of the user's folder that was added, changed or removed."""


def judge(harmless: Run, breaking: Run, fails_by_hand: str) -> str:
    """Return `right` or `wrong`, or `look` if that depends on whether the tests also fail when set up by hand."""
    if breaking.exit_code != 4 or any(run.missing or run.extra for run in (harmless, breaking)):
        return "wrong"
    return {0: "right", 5: "right" if fails_by_hand else "look"}.get(harmless.exit_code, "wrong")


def run_both(archive: Path, language: str, homes: Path, logs: Path) -> tuple[Run, Run]:
    """Run each edit on a fresh checkout. Both have one path, so the second takes its setup from the cache."""
    with tempfile.TemporaryDirectory(prefix="astra-projects-") as scratch, _free_home(homes) as home:
        workspace, runs = Path(scratch) / "workspace", []
        for kind in ("harmless", "breaking"):
            _unpack(archive, workspace)
            chosen = edits.choose(workspace, language)
            for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
                git(workspace, *words)
            before, began = _contents(workspace), time.monotonic()
            code = _astra(workspace, home, chosen.command(getattr(chosen, kind)), logs / f"{kind}.log")
            seconds, changed = round(time.monotonic() - began), {path for path, _ in before ^ _contents(workspace)}
            runs.append(Run(code, seconds, sorted({*chosen.files} - changed), sorted(changed - {*chosen.files})))
        return runs[0], runs[1]


def _unpack(archive: Path, workspace: Path) -> None:
    shutil.rmtree(workspace, ignore_errors=True)
    workspace.mkdir()
    subprocess.run(["tar", "-xf", archive, "--strip-components=1", "-C", workspace], check=True)


def _contents(workspace: Path) -> set[tuple[str, bytes]]:
    def digest(path: Path) -> bytes:
        data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
        return hashlib.sha256(b"%o %b" % (path.lstat().st_mode, data)).digest()

    paths = (path for path in workspace.rglob("*") if not path.is_relative_to(workspace / ".git"))
    return {(str(path.relative_to(workspace)), digest(path)) for path in paths}


def _astra(workspace: Path, home: Path, edit: str, log: Path) -> int:
    """The model makes the edit and submits. Asked for a repair, it submits the same files again."""
    hosts = os.environ.get("TEST_REGISTRY_HOSTS", "").replace(",", " ").split()
    log.parent.mkdir(parents=True, exist_ok=True)
    with ScriptedServer([act(edit), *[SUBMIT] * 4]) as server, log.open("w") as output:
        command = [sys.executable, "-Pm", "astra", "-t", "Make the edit.", "--setup", "auto"]
        command += ["-m", "scripted", "--base-url", server.url, *(f"--allow-host={host}" for host in hosts)]
        variables = os.environ | {"ASTRA_HOME": str(home)}
        return subprocess.call(
            command, cwd=workspace, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )


@contextmanager
def _free_home(homes: Path) -> Iterator[Path]:
    """Yield a home that no other trial is using, and remove its images and volumes afterwards.

    Homes are used again, so that a toolchain is not fetched for every project.
    """
    homes.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        with (homes / f"{number}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            try:
                yield homes / str(number)
            finally:
                with closing(Engine()) as engine:
                    clean_up(engine, homes / str(number))
            return
