"""The toolchains that astra can fetch from conda-forge, and the choice of a version for a project."""

from collections.abc import Iterable
from dataclasses import dataclass

from astra.project.recipes.versions import Range, Version, overlap, series

FOLDER = "/opt/astra"
"""Each toolchain has a folder here, and its programs are linked from `bin`."""


@dataclass(frozen=True)
class Toolchain:
    title: str
    program: str
    """The program that stands for it among a recipe's tools."""
    series_length: int
    """How many of a version's numbers name its series: two for Python 3.12, and one for Node.js 22."""
    preferred: tuple[Version, ...] = ()
    """The series to choose from, with the best first. With none, the newest version is best."""


TOOLCHAINS = {
    "python": Toolchain("Python", "python3", 2, tuple((3, n) for n in (*range(13, 5, -1), *range(14, 30)))),
    "node": Toolchain("Node.js", "npm", 1, tuple((n,) for n in (22, 24, 20, 18, 16, 14, 26, *range(40, 7, -1)))),
    "rust": Toolchain("Rust", "cargo", 2),
    "go": Toolchain("Go", "go", 2),
    "java": Toolchain("Java", "javac", 1, tuple((n,) for n in (21, 17, 25, 11, 8, *range(40, 6, -1)))),
    "dotnet": Toolchain(".NET", "dotnet", 1),
}


@dataclass(frozen=True)
class Need:
    """The versions of one toolchain that something in a project allows."""

    language: str
    ranges: list[Range]
    reason: str
    """It ends a message, as in `.nvmrc names 18`."""
    is_hint: bool = False
    """Whether it is only inferred. A hint gives way to all that the project declares."""


@dataclass(frozen=True)
class Choice:
    language: str
    versions: Range
    reason: str


def allowed(language: str, needs: Iterable[Need]) -> tuple[list[Range], list[Need]]:
    """Return the versions that the needs allow, and the needs that count. One that clashes with an earlier does not."""
    ranges, counted = [Range()], []
    for need in sorted(needs, key=lambda need: need.is_hint):
        if need.language == language and (narrowed := overlap(ranges, need.ranges)):
            ranges = narrowed
            counted.append(need)
    return ranges, counted


def choose(language: str, needs: Iterable[Need], in_image: Version | None) -> Choice | None:
    """Return the versions to fetch, or None if the image's own fits."""
    ranges, counted = allowed(language, needs)
    if in_image and any(in_image in versions for versions in ranges):
        return None
    unmet = [need for need in counted if not (in_image and any(in_image in versions for versions in need.ranges))]
    fitting = (found for prefix in TOOLCHAINS[language].preferred for found in overlap(ranges, [series(prefix)])[-1:])
    versions = next(fitting, max(ranges, key=lambda versions: versions.high))
    decisive = max(unmet, key=_tightness, default=None)
    return Choice(language, versions, decisive.reason if decisive else "the image has none")


def _tightness(need: Need) -> tuple[bool, Version]:
    return need.ranges[-1].high < Range().high, need.ranges[0].low
