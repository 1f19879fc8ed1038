"""What a check is, which checks a change calls for, and whether a command runs one."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from astra.project import roles
from astra.project.command_hints import runner_of, simple_commands

PYTEST = "python3 -m pytest"
"""A bare `pytest` cannot import from the folder that it runs in."""
_WEB_SUFFIXES = ("js", "jsx", "ts", "tsx", "json", "css", "html", ".vue", ".svelte", "lock", "lock.yaml")
_SUFFIXES = {
    "node": _WEB_SUFFIXES,
    **dict.fromkeys(("pytest", "django", "unittest"), (".py",)),
    **dict.fromkeys(("maven", "gradle"), (".java", ".kt")),
    **dict.fromkeys(("cargo", "cmake", "meson", "autotools"), ()),
    "go": (".go",),
    "ruby": (".rb",),
    "php": (".php",),
    "elixir": (".ex", ".exs"),
    "dotnet": (".cs", ".fs"),
}
_LANGUAGE_SUFFIXES = (
    *(suffix for kind, suffixes in _SUFFIXES.items() if kind != "node" for suffix in suffixes),
    *(".js", ".jsx", ".mjs", ".ts", ".tsx", ".css", ".vue", ".svelte", "package.json", "package-lock.json"),
)
# The sandbox lists there the variables that it sets to keep tools quiet. A project's tests do not expect them.
_RESET_VARIABLES = "unset $ASTRA_QUIET_VARIABLES ASTRA_QUIET_VARIABLES"


@dataclass(frozen=True)
class Check:
    """A command that tests the project, as it was found at the start of the run.

    It is plain data, so `Check(**asdict(check))` survives a trip through JSON.
    """

    kind: str
    """The runner: one that `command_hints.runner_of` knows, autotools or custom."""
    label: str
    """The command as a person would type it in `folder`."""
    run: str
    """The exact command, to which arguments can be added."""
    evidence: str
    """Where the check was found, such as `package.json: scripts.test`."""
    folder: str = ""
    needs: list[str] = field(default_factory=list)
    """The programs and declared dependencies that it needs. If one is missing, the fault is not the agent's."""
    definition: dict[str, str] = field(default_factory=dict)
    """A digest of each part of a file that says what the check does."""
    build: list[str] = field(default_factory=list)
    """The function of `build.sh` that is called before `run`, and its arguments."""

    @property
    def plain_command(self) -> str:
        """The command as a person would type it in /workspace."""
        return self.in_folder(self.label)

    @property
    def command(self) -> str:
        """The full command, for a POSIX shell that starts in /workspace."""
        if not self.build:
            return f"{_RESET_VARIABLES}; {self.in_folder(self.run)}"
        functions = shell_functions("editable") + shell_functions("build")
        return f"{functions}{_RESET_VARIABLES}; {self.in_folder(f'{shlex.join(self.build)} && {self.run}')}"

    def in_folder(self, command: str) -> str:
        return f"cd {shlex.quote('./' + self.folder)} && {command}" if self.folder else command

    def covers(self, path: str) -> bool:
        return not self.folder or path.startswith(self.folder + "/")


def pytest_options(*words: str) -> str:
    """Return an assignment that gives pytest these options. As arguments, the tests would find them in `sys.argv`."""
    return f'PYTEST_ADDOPTS="$PYTEST_ADDOPTS "{shlex.quote(shlex.join(words))}'


def shell_functions(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sh").read_text()


def applicable(checks: Sequence[Check], changed: Collection[str]) -> list[Check]:
    """Return the checks that a change could affect, or all of them if none seems to be concerned."""
    paths = [(path, any(check.covers(path) for check in checks)) for path in changed]
    chosen = [
        check for check in checks if any(_could_affect(path, has_check, check, checks) for path, has_check in paths)
    ]
    return chosen or list(checks)


def _could_affect(path: str, has_check: bool, check: Check, checks: Sequence[Check]) -> bool:
    """Whether a file matters to a check. `has_check` says whether the file lies in the folder of any check."""
    is_own_language = path.endswith(_SUFFIXES.get(check.kind, ("",)))
    if check.covers(path):
        # Many projects have a package.json only for their web pages, which other changes do not touch.
        return check.kind != "node" or is_own_language or not _shares_folder_with_other_kind(check, checks)
    if roles.role(path) in ("docs", "instructions", "ci") or (has_check and roles.is_test(path)):
        return False
    # Another project's code can be imported in its own language, and its data and compiled code in any.
    is_other_language = path.endswith(_LANGUAGE_SUFFIXES) and not is_own_language
    return not (has_check and is_other_language)


def _shares_folder_with_other_kind(check: Check, checks: Iterable[Check]) -> bool:
    return any(other.folder == check.folder and other.kind != check.kind for other in checks)


def is_check(command: str, checks: Iterable[Check]) -> bool:
    """Whether `command` runs one of the checks, or a part of one."""
    typed, kinds = simple_commands(command), kinds_in(command)
    for check in checks:
        if check.kind in kinds or kinds & kinds_in(check.label):
            return True
        own = simple_commands(check.label)
        if own and all(any(words[: len(part)] == part for words in typed) for part in own):
            return True
    return False


def kinds_in(command: str) -> set[str]:
    """Return the kinds of test runner that a command starts."""
    return set(filter(None, map(runner_of, simple_commands(command))))
