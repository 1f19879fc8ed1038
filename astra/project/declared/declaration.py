"""One declared way of testing a project, and what each of its command lines adds to it."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from astra.project.command_hints import runner_of, simple_commands

MAX_ITEMS = 200
_MAX_WORD = 500
# These describe the machine of whoever wrote them, or only change how output looks.
_FOREIGN_VARIABLE = (
    r"(?i)PATH|HOME|TERM|CC|CXX|ENV|BASH_ENV|VIRTUAL_ENV|PYTHONHOME|RUST(?:DOC)?FLAGS|MAKEFLAGS|\w*COLORS?|\w*PROXY"
    r"|\w*(?:CACHE|CACHE_DIR|_HOME)|(?:PIP|UV|TOX|POETRY|PDM|HATCH|COV|COVERAGE|CARGO|RUSTUP|LD|GITHUB|ASTRA)_\w*"
)
_INSTALL = r"(?:uv )?pip[\d.]* (?:install|sync)|(?:uv|pdm|poetry) (?:sync|install)"
# pytest runs what these run. Their own arguments mean nothing to it.
_OTHER_RUNNER = (
    r"(?:python -m )?(?:nosetests|nose2?|green|stestr run)(?: |$)|python setup\.py (?:-q )?(?:py)?test(?: |$)"
)
_OPTION_FIELDS = {
    **dict.fromkeys(("-r", "--requirement", "--with-requirements"), "requirement_files"),
    **dict.fromkeys(("-E", "--extra", "--extras"), "extras"),
    **dict.fromkeys(("-G", "--group", "--only-group"), "groups"),
}
_OPTION_WITH_VALUE = (
    r"-[cfipt]|--(?:constraint|find-links|(?:extra-)?index(?:-url)?|python|(?:no|only)-binary|upgrade-strategy|target"
    r"|resolution|config-settings|progress-bar|without|no-group|no-extra|package|project|directory|timeout)"
)


@dataclass
class Declaration:
    """A tox environment, nox session, script or CI job that runs tests. Paths are relative to the project's folder."""

    source: str
    """Where it is declared, such as `tox.ini: py312-tests`."""
    commands: list[list[str]] = field(default_factory=list)
    """The words of each command that runs tests, without wrappers such as `uv run` or `coverage run`."""
    folder: str = ""
    """The folder in which the first of those commands runs."""
    variables: dict[str, str] = field(default_factory=dict)
    dependencies: list[str] = field(default_factory=list)
    """Python requirements by name, such as `pytest>=8`. URLs and local paths are left out."""
    requirement_files: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    system_packages: list[str] = field(default_factory=list)
    """The packages that it installs with apt."""
    pythons: list[str] = field(default_factory=list)
    """The CPython versions that it is run with, such as `3.12`, oldest first."""
    is_nightly: bool = False
    """Whether it runs only on nightly Rust."""

    def add_script(self, script: str) -> None:
        for words in simple_commands(script)[:MAX_ITEMS]:
            self.add_command(words)

    def add_command(self, words: list[str]) -> None:
        """Take in one command. It counts if it installs packages, sets variables, changes folder or runs tests."""
        words, assigned = self._unwrap(words[:MAX_ITEMS])
        line = re.sub(r"^python (?:-\w+ )*-m (?=pip|uv)", "", " ".join(words))
        if not words:
            self.add_variables(assigned)
        elif install := re.match(_INSTALL, line):
            self.add_install_arguments(words[words.index(install[0].split()[-1]) + 1 :])
        elif re.match(r"apt(?:-get)? (?:-\S+ )*install ", line):
            names = words[words.index("install") + 1 :]
            _extend(self.system_packages, (name for name in names if re.fullmatch(r"[a-z\d][a-z\d.+-]+", name)))
        elif words[0] == "cd" and words[1:]:
            self.change_folder(words[1])
        elif re.match(_OTHER_RUNNER, line):
            self.add_variables(assigned)
            self.add_command(["pytest"])
        elif runner_of(words) and len(self.commands) < MAX_ITEMS:
            self.add_variables(assigned)
            self.commands.append(words)

    def change_folder(self, path: str) -> None:
        if not self.commands:
            self.folder = re.sub(r"^\.$", "", posixpath.normpath(posixpath.join(self.folder, path)))[:_MAX_WORD]

    def add_variables(self, variables: Mapping[str, object]) -> None:
        for name, value in list(variables.items())[:MAX_ITEMS]:
            is_own = re.fullmatch(r"[A-Za-z_]\w{0,99}", name, re.ASCII) and not re.fullmatch(_FOREIGN_VARIABLE, name)
            if is_own and isinstance(value, str | int) and is_literal(str(value)) and len(self.variables) < MAX_ITEMS:
                self.variables[name] = str(value)

    def add_requirements(self, lines: Iterable[str]) -> None:
        """Take in the lines of a requirements list, which may hold options such as `-r tests.txt`."""
        for line in lines:
            self.add_install_arguments(line.split() if line.startswith("-") else [line])

    def add_install_arguments(self, words: list[str]) -> None:
        """Take in the arguments of `pip install`, `uv sync` or the like."""
        waiting = words[:MAX_ITEMS]
        while waiting:
            word = waiting.pop(0)
            if word.startswith("-"):
                self._take_option(word, waiting, with_means="groups")
            elif own := re.fullmatch(r"\./?\[([\w ,.-]+)\]", word):
                self.add_names("extras", [own[1]])
            elif re.fullmatch(r"[A-Za-z][\w.-]*(?:\[[\w ,.-]*\])? *(?:[<>=!~;(][^@/]*)?", word) and is_literal(word):
                _extend(self.dependencies, [] if word.endswith((".whl", ".gz", ".txt")) else [word])

    def add_names(self, kind: str, lists: Iterable[str]) -> None:
        """Add extras or groups, from texts that each name one or more."""
        names = (name for text in lists for name in re.split(r"[\s,]+", text[:_MAX_WORD]))
        _extend(getattr(self, kind), (name for name in names if re.fullmatch(r"\w[\w.-]*", name)))

    def add_pythons(self, names: Iterable[str]) -> None:
        """Add the versions among names such as `3.12`, `py312` and `python3.12`."""
        found = (re.fullmatch(r"(?:py|python)?3\.?(\d\d?)(?:\.\w+)?", name) for name in names)
        _extend(self.pythons, (f"3.{int(match[1])}" for match in found if match))
        self.pythons.sort(key=lambda version: int(version[2:]))

    def _take_option(self, option: str, waiting: list[str], with_means: str) -> None:
        """Take in an installer's option, and remove its value from the front of `waiting` if it has one there."""
        name, _, value = option.partition("=") if option.startswith("--") else (option[:2], "", option[2:])
        kind = with_means if name == "--with" else _OPTION_FIELDS.get(name)
        if not value and waiting and (kind or re.fullmatch(_OPTION_WITH_VALUE, name)):
            value = waiting.pop(0)
        if kind == "requirement_files":
            path = posixpath.normpath(value)
            _extend(self.requirement_files, [path] if is_literal(path) and not path.startswith(("/", "..")) else [])
        elif kind == "dependencies":
            self.add_install_arguments([value] if value[:1].isalpha() else [])
        elif kind:
            self.add_names(kind, [value])

    def _unwrap(self, words: list[str]) -> tuple[list[str], dict[str, str]]:
        """Strip what only starts another command. Returns the rest, and the variables that were set in front of it."""
        assigned = {}
        while words:
            first = re.sub(r"^(?:python[\d.]*|py|pypy3?)$", "python", re.sub(r"^\S*bin/(?=py|coverage)", "", words[0]))
            words = [first, *words[1:]]
            if re.match(r"\w+=", first):
                assigned[first.partition("=")[0]] = words.pop(0).partition("=")[2]
            elif first in ("env", "export", "sudo", "time", "exec", "xvfb-run", "-", "!"):
                words = words[1:]
            elif first in ("uv", "poetry", "pdm", "pipenv") and words[1:2] == ["run"]:
                words = words[2:]
                while words and words[0].startswith("-"):
                    self._take_option(words.pop(0), words, with_means="dependencies")
            elif covered := re.match(r"(?:python (?:-\S+ )*-\w?m )?coverage run ", shlex.join(words)):
                words = ["python", *_without_coverage_options(words[covered[0].count(" ") :])]
            else:
                break
        return words, assigned


def is_literal(word: str) -> bool:
    """Whether a word is plain text, with no substitution left in it whose value is unknown."""
    return len(word) <= _MAX_WORD and word.isprintable() and not re.search(r"[${}`]", word)


def _without_coverage_options(words: list[str]) -> list[str]:
    while words and words[0].startswith("-") and not re.fullmatch(r"-\w?m|--module", words[0]):
        words = words[2 if words[0] in ("--source", "--omit", "--include", "--rcfile", "--data-file") else 1 :]
    return ["-m", *words[1:]] if words and words[0].startswith("-") else words


def _extend(items: list[str], added: Iterable[str]) -> None:
    items[:] = list(dict.fromkeys([*items, *added]))[:MAX_ITEMS]


def rank(name: str) -> tuple[bool, bool]:
    """Return a sort key for the name of an environment, session or job, which puts the ordinary test run first."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    unusual = (
        "min minimal minimum lowest oldest old legacy pypy jython graalpy dev devel main master nightly pre upstream"
        " lint docs doc doctest doctests typing type types mypy bench benchmark benchmarks perf fuzz stress slow e2e"
        " integration functional release publish wheel wheels downstream examples windows win macos miri cross"
    )
    return not words.isdisjoint(unusual.split()), not words <= {"py", "python", "test", "tests", "unit", "pytest"}
