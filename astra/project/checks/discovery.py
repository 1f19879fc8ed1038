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
_ASIDE = r"(?i)(?:^|/)(?:\.|(?:(?:example|sample|demo|doc|fixture|template|benchmark)s?|bench|third.party)(?:/|$))"


def discover(workspace: Path) -> list[Check]:
    """The checks of the root, then of projects up to two folders down that those do not take in."""
    root = Folder(workspace)
    checks = runners.declared(root) or [*runners.make(root)]
    for folder in subprojects(workspace):
        outer = {_family(check) for check in checks if check.covers(folder.inside("."))}
        inner = runners.declared(folder)
        if not inner and folder.first(*runners.PYTHON_MANIFESTS):
            inner = runners.implied_pytest(folder)
        # Runners take in the projects below them, but `go test ./...` stops at another module.
        checks += [check for check in inner if _family(check) not in outer - {"go"}]
    if not any(check.kind in ("pytest", "django", "make") for check in checks):
        checks += runners.implied_pytest(root) if not checks or root.first(*runners.PYTHON_MANIFESTS) else []
    checks.sort(key=lambda check: check.folder)
    return [replace(check, definition=fingerprint(workspace, check)) for check in checks]


def custom(workspace: Path, command: str) -> Check:
    """The check that `--verify` names."""
    root = Folder(workspace)
    needs = runners.programs(command) | runners.dependencies(root)
    needs |= {need for check in (*runners.node(root), *runners.make(root)) for need in check.needs}
    check = Check("custom", command, command, "--verify", needs=runners.foreign(root, needs))
    return replace(check, definition=fingerprint(workspace, check))


def _family(check: Check) -> str:
    return {"django": "pytest", "gradle": "maven"}.get(check.kind, check.kind)


def subprojects(workspace: Path) -> list[Folder]:
    found = (path for path in walk(workspace, limit=_MAX_ENTRIES, depth=2) if _marks_project(path))
    folders = dict.fromkeys(posixpath.dirname(path) for path in found)
    return [Folder(workspace, path) for path in folders if path and not re.search(_ASIDE, path)][:_MAX_PROJECTS]


def _marks_project(path: str) -> bool:
    return bool(roles.ecosystem(path) or path.endswith("/manage.py")) and not roles.is_test(path)
