"""A check, and recognising it in a command."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from astra.project.command_hints import simple_commands

_PREFIX = r"(?:(?:\w+=\S*|env|time|exec|timeout \S+|(?:uv|poetry|pdm|pipenv) run|npx|then|do|if) )*"
_PYTHON = r"python[\d.]* "
_RUNNERS = {
    "node": r"(?:npm|pnpm|yarn|bun)(?: -\S+)*(?: run| run-script)? (?:t|test\S*|typecheck)"
    r"|jest|vitest|mocha|node --test",
    "pytest": rf"(?:{_PYTHON}(?:-\w )*-m )?py\.?test|{_PYTHON}-m unittest",
    "django": rf"(?:{_PYTHON})?(?:\S*/)?(?:manage\.py test|runtests\.py)",
    "go": r"go test",
    "cargo": r"cargo(?: \+\S+)? (?:test|nextest)",
    "maven": r"(?:sh )?(?:\./)?mvnw?(?: \S+)* (?:test|verify)",
    "gradle": r"(?:sh )?(?:\./)?gradlew?(?: \S+)* (?:\S*:)?(?:test|check)",
    "make": r"make(?: \S+)* (?:tests?|check)",
}
_WEB = ("js", "jsx", "ts", "tsx", "json", "css", "html", ".vue", ".svelte", "lock", "lock.yaml")


@dataclass(frozen=True)
class Check:
    """Plain data, so `Check(**asdict(check))` survives JSON. Everything in it dates from the start of the run."""

    kind: str
    """node, pytest, django, go, cargo, maven, gradle, make or custom."""
    label: str
    """The command as a person would type it in `folder`."""
    run: str
    """The exact command, to which arguments can be added."""
    evidence: str
    folder: str = ""
    needs: list[str] = field(default_factory=list)
    """Programs and declared dependencies. If one is missing, the fault is not the agent's."""
    definition: dict[str, str] = field(default_factory=dict)
    """A digest of each part of a file that says what the check does."""

    @property
    def command(self) -> str:
        """For a POSIX shell in /workspace."""
        return f"cd {shlex.quote('./' + self.folder)} && {self.run}" if self.folder else self.run

    def covers(self, path: str) -> bool:
        return not self.folder or path.startswith(self.folder + "/")


def applicable(checks: Sequence[Check], changed: Collection[str]) -> list[Check]:
    """The checks whose folder holds a change. If there are none, shared code may have changed, so all of them."""
    touched = [check for check in checks if any(map(check.covers, changed))]
    if not any(path.endswith(_WEB) for path in changed):
        # Many projects have a package.json for their pages alone.
        touched = [check for check in touched if check.kind != "node" or not _has_neighbour(check, touched)]
    return touched or list(checks)


def _has_neighbour(check: Check, checks: Iterable[Check]) -> bool:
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
    """The kinds of test runner that a command starts."""
    found = set()
    for words in simple_commands(command):
        line = re.sub(f"^{_PREFIX}", "", " ".join(word.replace(" ", "_") for word in words[:40]))
        program, space, arguments = line.partition(" ")
        line = posixpath.basename(program) + space + arguments
        found |= {kind for kind, runner in _RUNNERS.items() if re.match(f"(?:{runner})(?: |$)", line)}
    return found
