"""Finding a project's checks from its manifests. Prose is never read, and nothing is run."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from astra.project import roles
from astra.project.checks import runners
from astra.project.checks.check import Check
from astra.project.checks.definition import fingerprint
from astra.project.checks.focus import pytest_reaches
from astra.project.checks.runners import make, native, node, python
from astra.project.checks.runners.base import dependencies, programs, third_party
from astra.project.inventory import walk
from astra.project.manifests import Folder

_MAX_ENTRIES, _MAX_PROJECTS = 5000, 50
_NOT_A_SUBPROJECT = (
    r"(?i)(?:^|/)(?:\.|(?:(?:example|sample|demo|doc|fixture|template|benchmark)s?|bench|third.party)(?:/|$))"
)
_FAMILIES = {
    **dict.fromkeys(("pytest", "django", "unittest"), "python"),
    **dict.fromkeys(("cmake", "meson", "autotools"), "native"),
    "gradle": "maven",
}


def discover(workspace: Path) -> list[Check]:
    """Find the root's checks, and those of projects up to two folders down that the root's do not already run."""
    root = Folder(workspace)
    checks = runners.declared(root) or runners.from_makefile(root)
    for folder in subprojects(workspace):
        inner = runners.declared(folder)
        if not inner and folder.first(*python.MANIFESTS):
            inner = python.implied(folder)
        checks += [check for check in inner if not any(_takes_in(workspace, outer, check) for outer in checks)]
    tested = [check.folder for check in checks if _family(check) in ("python", "make")]
    if "" not in tested and (not checks or root.first(*python.MANIFESTS)):
        checks += python.implied(root, apart_from=tested)
    checks = checks or _native_projects(workspace)
    checks.sort(key=lambda check: check.folder)
    return [replace(check, definition=fingerprint(workspace, check)) for check in checks]


def custom(workspace: Path, command: str) -> Check:
    """Make a check from the command that `--verify` names."""
    root = Folder(workspace)
    needs = programs(command) | dependencies(root)
    needs |= {need for check in (*node.find(root), *make.find(root)) for need in check.needs}
    check = Check("custom", command, command, "--verify", needs=third_party(root, needs))
    return replace(check, definition=fingerprint(workspace, check))


def _family(check: Check) -> str:
    return _FAMILIES.get(check.kind, check.kind)


def _takes_in(workspace: Path, outer: Check, inner: Check) -> bool:
    """Whether one check also runs the tests of another, whose project lies below its own."""
    if not outer.covers(f"{inner.folder}/") or _family(outer) != _family(inner):
        return False
    if outer.kind == "pytest":
        return pytest_reaches(workspace, outer, inner.folder)
    # These stop at another module or package.
    return outer.kind not in ("go", "ruby", "php")


def _native_projects(workspace: Path) -> list[Check]:
    """Find the outermost C and C++ projects below the root. Their build files alone do not mark a project."""
    checks: list[Check] = []
    for folder in _folders_with(workspace, lambda path: posixpath.basename(path) in native.MANIFESTS):
        if not any(check.covers(folder.inside(".")) for check in checks):
            checks += native.find(folder)
    return checks


def subprojects(workspace: Path) -> list[Folder]:
    """Find the folders, up to two levels down, that have a manifest and are not examples, docs or fixtures."""
    return _folders_with(workspace, _marks_project)


def _folders_with(workspace: Path, is_mark: Callable[[str], bool]) -> list[Folder]:
    found = filter(is_mark, walk(workspace, limit=_MAX_ENTRIES, depth=2))
    folders = dict.fromkeys(posixpath.dirname(path) for path in found)
    return [Folder(workspace, path) for path in folders if path and not re.search(_NOT_A_SUBPROJECT, path)][
        :_MAX_PROJECTS
    ]


def _marks_project(path: str) -> bool:
    return bool(roles.ecosystem(path) or path.endswith("/manage.py")) and not roles.is_test(path)
