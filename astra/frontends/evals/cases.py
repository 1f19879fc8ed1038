"""The broken repositories: those of the suite, and copies of astra's own source with a defect put in."""

import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from astra.base.untrusted.git import Git
from astra.errors import StorageError, UsageError

_HERE = Path(__file__).parent
_PACKAGE = _HERE.parents[1]
_SOURCE_SUFFIXES = (".py", ".scm", ".sh", ".tcss", ".toml", ".txt")


class Language(NamedTuple):
    tests: str
    """The command that runs the tests which the agent can see."""
    probe: str
    check: str
    """The template for one check in the probe, which is the program that the grader runs."""
    command: str
    """The command that runs the probe from inside the repository."""


LANGUAGES = {
    "python": Language("python3 -m pytest -q", "probe.py", "check(lambda: ({}))", "python3 -IB ../probe.py"),
    "javascript": Language("npm test", "probe.mjs", "await check(async () => ({}));", "node ../probe.mjs"),
    "c": Language(
        "make test",
        "probe.c",
        "CHECK({});",
        "cc -fsanitize=address -Isrc -o ../probe ../probe.c src/*.c && ASAN_OPTIONS=detect_leaks=0 ../probe",
    ),
}


class Edit(NamedTuple):
    path: str
    old: str
    new: str


@dataclass(frozen=True)
class Case:
    """A broken repository, with its reference fix and its hidden checks. The agent sees only `task` and `files`."""

    name: str
    language: str
    task: str
    files: Mapping[str, str] = field(repr=False)
    fix: Sequence[Edit]
    setup: str
    checks: Sequence[tuple[str, str]]
    """Pairs of an expression and the text that the probe must print for it."""
    digest: str

    def fixed(self) -> dict[str, str]:
        """Return the files that the reference fix changes, with the fix applied."""
        return self._edited(self.fix)

    def with_defect_in(self, source: Mapping[str, str]) -> "Case":
        """Return this case with `source` as its files, broken by applying the reference fix in reverse."""
        whole = replace(self, files={**source, **self.files})
        return replace(whole, files={**whole.files, **whole._edited([Edit(p, new, old) for p, old, new in self.fix])})

    def _edited(self, edits: Sequence[Edit]) -> dict[str, str]:
        edited: dict[str, str] = {}
        for path, old, new in edits:
            text = edited.get(path, self.files.get(path, ""))
            if text.count(old) != 1:
                raise UsageError(f"The case {self.name} does not fit {path}. Reinstall astra, or choose other cases.")
            edited[path] = text.replace(old, new)
        return edited


def suite(patterns: Sequence[str] = ()) -> list[Case]:
    return _load("suite", patterns)


def defects(patterns: Sequence[str] = ()) -> list[Case]:
    """Load the cases that put a defect in a copy of astra's source.

    The copy omits this package, which has the answers.
    """
    paths = (path for path in _PACKAGE.rglob("*") if path.suffix in _SOURCE_SUFFIXES and _HERE not in path.parents)
    source = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_text("utf-8") for path in paths}
    return [
        case.with_defect_in(source | {"pytest.ini": "[pytest]\npythonpath = .\n"})
        for case in _load("defects", patterns)
    ]


def choose(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Return the names that match any of the shell-style patterns, or all names if there are no patterns."""
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (found := {name for name in names if fnmatchcase(name, pattern.strip().lower())}):
            raise UsageError(f"No case matches {pattern!r}. Choose from {', '.join(names)}.")
        chosen |= found
    return [name for name in names if name in chosen]


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    except OSError as error:
        raise StorageError(f"Cannot write in {folder}: {error.strerror}. Free some space or set TMPDIR.") from error


def check_out(case: Case, folder: Path) -> None:
    """Write the case as a git repository with a single commit, so that its history gives nothing away."""
    write_files(folder, case.files)
    git = Git(folder / ".git", folder)
    git("init", "--quiet", "--template=", "--initial-branch=main")
    git("add", "--all")
    git("-c", "user.name=astra", "-c", "user.email=", "commit", "--quiet", "--message=Import")


def _load(folder: str, patterns: Sequence[str]) -> list[Case]:
    names = sorted(path.stem for path in (_HERE / folder).glob("*.toml"))
    return [_read(_HERE / folder / f"{name}.toml") for name in choose(names, patterns)]


def _read(path: Path) -> Case:
    text = path.read_text("utf-8")
    data = tomllib.loads(text)
    checks = (line.partition(" ==> ") for line in data["grader"]["checks"].splitlines())
    return Case(
        name=path.stem,
        language=data["language"],
        task=data["task"],
        files=data["files"],
        fix=[Edit(**edit) for edit in data["fix"]],
        setup=data["grader"]["setup"],
        checks=[(expression, answer) for expression, _, answer in checks],
        digest=hashlib.sha256(text.encode()).hexdigest()[:12],
    )
