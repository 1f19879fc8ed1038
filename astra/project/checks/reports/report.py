"""What a test runner said, in a form that is the same for all of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field


@dataclass
class Report:
    """A test's name is the same from run to run. Two tests may share one, and it is then listed twice."""

    failing: list[str] = field(default_factory=list)
    passing: list[str] = field(default_factory=list)
    """This is empty for a runner that names only failures."""
    skipped: list[str] = field(default_factory=list)
    n_passed: int = 0
    symptoms: list[str] = field(default_factory=list)
    """How the failures looked where one name stands for many tests, as for a module that cannot be imported."""
    is_complete: bool = False
    """The runner came to its end, and `failing` accounts for every failure that it counted."""
    is_understood: bool = True
    """The output was that of a known runner, and was not cut. Otherwise `n_passed` means nothing."""
    is_cut_short: bool = False
    """A runner began and never gave its totals, as when the code under test ends the process."""
    names_programs: bool = False
    """Each name stands for a program, which may hold many tests."""
    unimported: list[str] = field(default_factory=list)
    """The modules for want of which tests skipped themselves."""

    def add(self, name: str, *, failed: bool, passed: bool) -> None:
        (self.failing if failed else self.passing if passed else self.skipped).append(name)
        self.n_passed += passed and not failed

    @property
    def tests(self) -> list[str]:
        return [*self.failing, *self.passing, *self.skipped]


def merged(reports: Sequence[Report]) -> Report:
    """Join the reports of all the runners that spoke in one output."""
    return Report(
        [name for report in reports for name in report.failing],
        [name for report in reports for name in report.passing],
        [name for report in reports for name in report.skipped],
        sum(report.n_passed for report in reports),
        [symptom for report in reports for symptom in report.symptoms],
        bool(reports) and all(report.is_complete for report in reports),
        bool(reports),
        names_programs=any(report.names_programs for report in reports),
    )


def matching(pattern: str, lines: Iterable[str]) -> Iterator[re.Match[str]]:
    return filter(None, map(re.compile(pattern).fullmatch, lines))


def has(pattern: str, lines: Iterable[str]) -> bool:
    return any(map(re.compile(pattern).search, lines))


def occurrences(pattern: str, lines: Iterable[str]) -> int:
    return sum(map(bool, map(re.compile(pattern).search, lines)))


def total(pattern: str, lines: Iterable[str]) -> int:
    """Add up the numbers that the pattern's one group finds."""
    return sum(int(number) for line in lines for number in re.findall(pattern, line))
