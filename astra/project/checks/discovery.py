"""Finding a project's checks from its manifests. Prose is never read, and nothing is run."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from astra.project import roles
from astra.project.checks import runners
from astra.project.checks.check import Check
from astra.project.checks.definition import fingerprint
from astra.project.inventory import walk
from astra.project.manifests import Folder

_MAX_ENTRIES, _MAX_PROJECTS = 5000, 50
_NOT_A_SUBPROJECT = (
    r"(?i)(?:^|/)(?:\.|(?:(?:example|sample|demo|doc|fixture|template|benchmark)s?|bench|third.party)(?:/|$))"
)


def discover(workspace: Path) -> list[Check]:
    """Find the root's checks, and those of projects up to two folders down that the root's do not already run."""
    root = Folder(workspace)
    checks = runners.declared(root) or [*runners.make(root)]
    for folder in subprojects(workspace):
        outer = {_runner_family(check) for check in checks if check.covers(folder.inside("."))}
        inner = runners.declared(folder)
        if not inner and folder.first(*runners.PYTHON_MANIFESTS):
            inner = runners.implied_pytest(folder)
        # A runner also tests the projects below it, except that `go test ./...` stops at another module.
        checks += [check for check in inner if _runner_family(check) not in outer - {"go"}]
    if not any(check.kind in ("pytest", "django", "make") for check in checks):
        checks += runners.implied_pytest(root) if not checks or root.first(*runners.PYTHON_MANIFESTS) else []
    checks.sort(key=lambda check: check.folder)
    return [replace(check, definition=fingerprint(workspace, check)) for check in checks]


def custom(workspace: Path, command: str) -> Check:
    """Make a check from the command that `--verify` names."""
    root = Folder(workspace)
    needs = runners.programs(command) | runners.dependencies(root)
    needs |= {need for check in (*runners.node(root), *runners.make(root)) for need in check.needs}
    check = Check("custom", command, command, "--verify", needs=runners.third_party(root, needs))
    return replace(check, definition=fingerprint(workspace, check))


def _runner_family(check: Check) -> str:
    return {"django": "pytest", "gradle": "maven"}.get(check.kind, check.kind)


def subprojects(workspace: Path) -> list[Folder]:
    """Find the folders, up to two levels down, that have a manifest and are not examples, docs or fixtures."""
    found = (path for path in walk(workspace, limit=_MAX_ENTRIES, depth=2) if _marks_project(path))
    folders = dict.fromkeys(posixpath.dirname(path) for path in found)
    return [Folder(workspace, path) for path in folders if path and not re.search(_NOT_A_SUBPROJECT, path)][
        :_MAX_PROJECTS
    ]


def _marks_project(path: str) -> bool:
    return bool(roles.ecosystem(path) or path.endswith("/manage.py")) and not roles.is_test(path)
