"""The check of a Node project: one of the scripts in its package.json, or else the runner that it depends on."""

import posixpath
import re
from collections.abc import Iterator

from astra.project import manifests
from astra.project.checks.check import Check
from astra.project.checks.runners.base import find_file, new_check, programs
from astra.project.command_hints import simple_commands
from astra.project.manifests import Folder

_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_RUNNERS = {"vitest": "node_modules/.bin/vitest run", "jest": "node_modules/.bin/jest"}


def find(folder: Folder) -> Iterator[Check]:
    scripts = folder.table("package.json", "scripts")
    name = next(
        (name for name in ("test", "test:ci", "test:unit", "typecheck") if _runs_tests(scripts.get(name))), None
    )
    if name:
        manager, why = _package_manager(folder)
        label = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
        needs = manifests.node_dependencies(folder) | manifests.node_dependencies(Folder(folder.workspace))
        needs |= {"node", *programs("\n".join(manifests.node_scripts(folder, name).values()))}
        yield new_check(folder, "node", label, f"package.json: scripts.{name}{why}", needs, f"CI=true {label}")
    elif "package.json" in folder.names:
        yield from _without_script(folder)


def _without_script(folder: Folder) -> Iterator[Check]:
    """Yield a check if the project has test files, and it is plain which runner they are for."""
    if not (test := find_file(folder, r".*\.(?:test|spec)\.[cm]?[jt]sx?")):
        return
    needs = manifests.node_dependencies(folder)
    label = next((command for runner, command in _RUNNERS.items() if runner in needs), None)
    if not label and re.search(r"\.test\.[cm]?js$", test) and "node:test" in folder.text(test):
        label = "node --test"
    if label:
        yield new_check(folder, "node", label, test, needs | {"node"}, f"CI=true {label}")


def _runs_tests(script: object) -> bool:
    """Whether a script does real work and ends. npm's placeholder only prints and exits, and a watcher never ends."""
    if not isinstance(script, str) or re.search(r"--watch(?:All)?(?:\s|$)", script):
        return False
    return any(words[0] not in ("echo", "exit", "true", "false", ":") for words in simple_commands(script))


def _package_manager(folder: Folder) -> tuple[str, str]:
    """Return the package manager, and words that say how it was chosen.

    The nearest folder that names one, or that has a lock file, decides.
    """
    while True:
        named = str(folder.value("package.json", "packageManager")).partition("@")[0]
        if named in ("npm", *_LOCK_FILES.values()):
            return named, ", with packageManager"
        if lock := folder.first(*_LOCK_FILES, "package-lock.json"):
            return _LOCK_FILES.get(lock, "npm"), f", with {folder.inside(lock)}"
        if not folder.path:
            return "npm", ""
        folder = Folder(folder.workspace, posixpath.dirname(folder.path))
