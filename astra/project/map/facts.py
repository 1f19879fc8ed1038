"""Facts about the project as a whole, derived from the list of its files."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from astra.project import roles


class ProjectFacts(NamedTuple):
    fingerprint: int
    """A checksum that changes when a file is added, removed or written."""
    roles: dict[str, int]
    ecosystems: list[str]
    manifests: list[str]
    source_roots: list[str]
    test_roots: list[str]


class GitState(NamedTuple):
    root: str
    branch: str
    head: str
    changed: list[str]


def summarise(stamps: Mapping[str, tuple[int, int, str]]) -> ProjectFacts:
    by_role: dict[str, list[str]] = {}
    for path, (_, _, role) in stamps.items():
        by_role.setdefault(role, []).append(path)
    manifests = sorted(filter(roles.ecosystem, by_role.get("manifest", ())), key=lambda path: (path.count("/"), path))
    return ProjectFacts(
        fingerprint=zlib.crc32(ascii(stamps).encode()),
        roles={role: len(paths) for role, paths in by_role.items()},
        ecosystems=[name for name in dict.fromkeys(map(roles.ecosystem, manifests)) if name],
        manifests=manifests[:8],
        source_roots=_roots(by_role.get("source", ())),
        test_roots=_roots(by_role.get("test", ())),
    )


def _roots(paths: Iterable[str]) -> list[str]:
    """Return the top folders that hold most of `paths`.

    A folder that only groups others, such as `packages` or the `src` of `src/main`, is reported one level deeper.
    """
    counts: Counter[str] = Counter()
    for folder, count in Counter(path.rpartition("/")[0] for path in paths).items():
        parts = folder.split("/")
        grouping = parts[0] in ("packages", "crates", "apps", "services") or parts[1:2] in (["main"], ["test"])
        counts["/".join(parts[: 1 + grouping]) or "."] += count
    return [root for root, _ in counts.most_common(8)]
