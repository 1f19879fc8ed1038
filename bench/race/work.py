"""The repository and the actions that every agent gets, with what each action must be seen to do."""

import hashlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

FILES = 500
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@dataclass(frozen=True)
class Step:
    command: str
    prints: str
    """A part of the output that is not in the command, so an agent can only know it by running the command."""
    writes: Mapping[str, str] = field(default_factory=dict)


def _folder(n: int) -> str:
    return f"src/part{n % 20:02}"


def _path(n: int) -> str:
    return f"{_folder(n)}/module{n:03}.py"


def _mark(n: int) -> str:
    return hashlib.sha256(_path(n).encode()).hexdigest()[:12]


def _source(n: int, limit: int = 10) -> str:
    functions = (f"\n\ndef scale_{n}_{i}(value):\n    return min(value * {i}, LIMIT_{n})\n" for i in range(30))
    return f"LIMIT_{n} = {limit}  # {_mark(n)}\n" + "".join(functions)


def _step(index: int) -> Step:
    """List, search, read and edit in turn, and move to another module after each edit."""
    n = (index // 4 * 47 + 3) % FILES
    path = _path(n)
    return [
        Step(f"ls {_folder(n)}", Path(path).name),
        Step(f"grep -rn 'LIMIT_{n} =' src", _mark(n)),
        Step(f"cat {path}", f"scale_{n}_29"),
        Step(f"sed -i '1s/= 10/= 20/' {path} && head -n 1 {path}", f"LIMIT_{n} = 20", {path: _source(n, 20)}),
    ][index % 4]


def ordinary(count: int) -> list[Step]:
    return [_step(index) for index in range(count)]


SCRATCH = Step(f"cp {_path(0)} /tmp/notes.py && head -n 1 /tmp/notes.py", _mark(0))


def files_after(steps: Sequence[Step]) -> dict[str, str]:
    files = {_path(n): _source(n) for n in range(FILES)}
    for step in steps:
        files |= step.writes
    return files


def make_repository(root: Path) -> None:
    for name, text in files_after([]).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git = ["git", "-C", str(root), "-c", "user.name=bench", "-c", "user.email=bench@example.org"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}  # This keeps out hooks and signing keys.
    for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], env=environment, check=True)


def faults(steps: Sequence[Step], observations: Sequence[str], root: Path) -> list[str]:
    """List every sign that an agent did not do the work, since one that skipped it would otherwise win."""
    if len(observations) != len(steps):
        return [f"it reported on {len(observations)} actions, not {len(steps)}"]
    unseen = [step for step, seen in zip(steps, observations, strict=True) if step.prints not in seen]
    wrong = [name for name, text in files_after(steps).items() if not _holds(root / name, text)]
    return [f"`{step.command}` did not print {step.prints}" for step in unseen] + [f"{name} is wrong" for name in wrong]


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text() == text
