"""What a check is, which checks a change calls for, and whether a command runs one."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from astra.project.command_hints import runner_of, simple_commands

_WEB_SUFFIXES = ("js", "jsx", "ts", "tsx", "json", "css", "html", ".vue", ".svelte", "lock", "lock.yaml")


@dataclass(frozen=True)
class Check:
    """A command that tests the project, as it was found at the start of the run.

    It is plain data, so `Check(**asdict(check))` survives a trip through JSON.
    """

    kind: str
    """The runner: node, pytest, django, go, cargo, maven, gradle, make or custom."""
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

    @property
    def command(self) -> str:
        """The full command, for a POSIX shell that starts in /workspace."""
        return f"cd {shlex.quote('./' + self.folder)} && {self.run}" if self.folder else self.run

    def covers(self, path: str) -> bool:
        return not self.folder or path.startswith(self.folder + "/")


def applicable(checks: Sequence[Check], changed: Collection[str]) -> list[Check]:
    """Return the checks whose folder holds a change.

    If there are none, shared code may have changed, so all checks are returned.
    """
    touched = [check for check in checks if any(map(check.covers, changed))]
    if not any(path.endswith(_WEB_SUFFIXES) for path in changed):
        # Many projects have a package.json only for their web pages, which this change does not touch.
        touched = [
            check for check in touched if check.kind != "node" or not _shares_folder_with_other_kind(check, touched)
        ]
    return touched or list(checks)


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
