"""What the runners of all ecosystems share: making a check, and naming what it needs."""

import posixpath
import re
from collections.abc import Iterator

from astra.project import manifests
from astra.project.checks.check import Check
from astra.project.command_hints import simple_commands
from astra.project.inventory import walk
from astra.project.manifests import Folder

_MAX_ENTRIES = 20_000


def new_check(folder: Folder, kind: str, label: str, evidence: str, needs: set[str], run: str = "") -> Check:
    place = evidence if evidence.startswith(".git") else folder.inside(evidence)  # Workflows lie at the top.
    return Check(kind, label, run or label, place, folder.path, third_party(folder, needs | programs(label)))


def third_party(folder: Folder, names: set[str]) -> list[str]:
    """Drop the names of the project's own modules. If one of those is missing, no setup would bring it back."""
    own = {name.removesuffix(".py") for name in folder.names | folder.child("src").names}
    return sorted(name for name in names if name.replace("-", "_") not in own)


def dependencies(folder: Folder) -> set[str]:
    """Return the folder's dependencies in every language, for a check that could start any runner."""
    readers = (manifests.python_dependencies, manifests.node_dependencies, manifests.go_dependencies)
    return {
        name for read in (*readers, manifests.cargo_dependencies, manifests.jvm_dependencies) for name in read(folder)
    }


def programs(command: str) -> set[str]:
    """Return the programs that a command may start. Arguments count too, as in `python3 -m pytest`."""
    return {word for words in simple_commands(command) for word in words if is_external(word)}


def is_external(program: str) -> bool:
    """Whether a program comes from outside the project. The agent must keep the project's own scripts working."""
    return "/" not in program or re.search(r"^/(?!workspace/)|venv/|node_modules/|vendor/", program) is not None


def files_named(folder: Folder, pattern: str) -> Iterator[str]:
    """Yield the paths, relative to `folder`, of the files below it whose name matches. Those among tests come first."""
    for start in (*map(folder.inside, folder.matching("test", "tests")), folder.path):
        for path in walk(folder.workspace, start, limit=_MAX_ENTRIES):
            if re.fullmatch(pattern, posixpath.basename(path)) and "/." not in f"/{path}":
                yield path.removeprefix(folder.inside(""))


def find_file(folder: Folder, pattern: str) -> str | None:
    """Return the path of one test, or None. A runner that finds no tests would fail every run, or pass every run."""
    return next(files_named(folder, pattern), None)
