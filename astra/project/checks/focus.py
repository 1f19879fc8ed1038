"""Narrowing a check to the tests that a change concerns, for a quick first answer."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from astra.project.checks.check import PYTEST, Check, pytest_options
from astra.project.checks.definition import PYTEST_SECTIONS
from astra.project.command_hints import simple_commands
from astra.project.manifests import Folder, as_table, strings

_MAX_TESTS = 10
_NODE_RUNNER = r"(?:jest|vitest|vitest run|mocha|node --test)(?: -\S+)*"


def focused(workspace: Path, check: Check, tests: Sequence[str]) -> Check | None:
    """Narrow `check` to the first few of `tests`. Returns None if it runs none of them or cannot be narrowed."""
    folder = Folder(workspace, check.folder)
    inside = [path.removeprefix(folder.inside("")) for path in tests if check.covers(path) and path.isprintable()]
    narrow = _NARROWING_ARGUMENTS.get(check.kind)
    arguments = narrow(folder, check, inside) if narrow else []
    if not arguments:
        return None
    # The narrower places take the place of those that the check names.
    named = "./..." if check.kind == "go" else shlex.join(_named_places(check))
    label, run = (command.removesuffix(f" {named}") for command in (check.label, check.run))
    if check.kind == "pytest":
        run = f"export {pytest_options('-o', f'testpaths={shlex.join(arguments)}')} && {run}"
    else:
        run = f"{run} {shlex.join(arguments)}"
    return replace(check, label=f"{label} {shlex.join(arguments)}", run=run)


def _matching(pattern: str, tests: list[str]) -> list[str]:
    return [path for path in tests if re.fullmatch(pattern, posixpath.basename(path))]


def _as_paths(tests: list[str]) -> list[str]:
    """Turn the first few tests into arguments. They start with `./`, so that none is taken for an option."""
    return [f"./{path}" for path in dict.fromkeys(tests)][:_MAX_TESTS]


def pytest_reaches(workspace: Path, check: Check, path: str) -> bool:
    """Whether a pytest check looks for tests in a folder of the workspace, or in some folder below that."""
    folder = Folder(workspace, check.folder)
    inside = f"{path.removeprefix(folder.inside(''))}/"
    roots = _pytest_roots(folder, check)
    return not roots or any(inside.startswith(root) or root.startswith(inside) for root in roots)


def _named_places(check: Check) -> list[str]:
    """Return the files and folders that a pytest check ends with."""
    found = re.fullmatch(rf"{PYTEST}((?: -\S+)*?)((?: \w[\w./-]*| \.)*)", check.label)
    return found[2].split() if found and not re.search(r" -\w$| --pyargs", found[1]) else []


def _pytest_settings(folder: Folder) -> dict[str, object]:
    tables = [folder.table(*section) for section in PYTEST_SECTIONS]
    return {key: value for table in tables for key, value in (table | as_table(table.get("ini_options"))).items()}


def _pytest_roots(folder: Folder, check: Check) -> tuple[str, ...]:
    """Return the places where pytest looks, each with a slash at its end. There are none if it looks everywhere."""
    named = _named_places(check) or " ".join(strings(_pytest_settings(folder).get("testpaths"))).split()
    roots = tuple(f"{posixpath.normpath(root)}/" for root in named)
    return () if "./" in roots else roots


def _pytest_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    # pytest runs a named file even where the project's settings or the check's own options leave it out.
    settings = _pytest_settings(folder)
    if re.search("ignore|norecursedirs|python_files", " ".join([*settings, *strings(settings.get("addopts"))])):
        return []
    if check.label != " ".join([PYTEST, *_named_places(check)]):
        return []
    if "collect_ignore" in folder.text("conftest.py") + folder.text("tests/conftest.py"):
        return []
    roots = _pytest_roots(folder, check)
    tests = [path for path in tests if not roots or f"{path}/".startswith(roots)]
    # Brackets and double colons are pytest's own syntax.
    return _as_paths([path for path in _matching(r"test_.*\.py|.*_test\.py", tests) if not re.search(r"\[|::", path)])


def _django_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    if check.label not in ("python3 manage.py test", "python3 tests/runtests.py"):
        return []
    start = "tests/" if "runtests" in check.label else ""
    modules = [path[len(start) : -len(".py")] for path in _matching(r"test.*\.py", tests) if path.startswith(start)]
    return [module.replace("/", ".") for module in modules if re.fullmatch(r"[\w/]+", module)][:_MAX_TESTS]


def _node_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    """Narrow only a script that is just a known runner, because any other might misread the arguments."""
    commands = simple_commands(str(folder.value("package.json", "scripts", check.label.split()[-1])))
    if len(commands) != 1 or not re.fullmatch(_NODE_RUNNER, " ".join(commands[0])):
        return []
    # Jest takes a name as a regular expression, and Yarn passes it through a shell.
    plain = [path for path in tests if re.fullmatch(r"[\w./-]+", path)]
    suffix = "[cm]?js" if commands[0][0] == "node" else "[cm]?[jt]sx?"
    names = _as_paths(_matching(rf".*\.(?:test|spec)\.{suffix}", plain))
    return ["--", *names] if names and check.label.startswith("npm") else names


def _go_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    packages = [posixpath.dirname(path) for path in _matching(r".*_test\.go", tests)]
    own = [path for path in packages if not re.search(r"(?:^|/)(?:[._]|testdata)|\.\.\.", path)]
    return _as_paths([path for path in own[:100] if not _in_other_module(folder, path)])


def _in_other_module(folder: Folder, path: str) -> bool:
    return bool(path) and ("go.mod" in folder.child(path).names or _in_other_module(folder, posixpath.dirname(path)))


def _cargo_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    # Targets that are declared by hand may have other names, or need features.
    if folder.value("Cargo.toml", "test") or folder.value("Cargo.toml", "package", "autotests") is False:
        return []
    return [f"--test={match[1]}" for path in tests if (match := re.fullmatch(r"tests/([\w-]+)\.rs", path))][:_MAX_TESTS]


def _test_classes(tests: list[str]) -> list[str]:
    named = _matching(r"(?:Test\w*|\w*Tests?)\.(?:java|kt)", tests)
    return [posixpath.basename(path).partition(".")[0] for path in named][:_MAX_TESTS]


def _maven_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    classes = ",".join(_test_classes(tests))
    return [f"-Dtest={classes}", "-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false"] if classes else []


def _gradle_arguments(folder: Folder, check: Check, tests: list[str]) -> list[str]:
    # Gradle fails in each subproject that has no test of the name, so only a single project is narrowed.
    if "include" in folder.text("settings.gradle") + folder.text("settings.gradle.kts"):
        return []
    return [f"--tests={name}" for name in _test_classes([path for path in tests if path.startswith("src/test/")])]


_NARROWING_ARGUMENTS = {
    "pytest": _pytest_arguments,
    "django": _django_arguments,
    "node": _node_arguments,
    "go": _go_arguments,
    "cargo": _cargo_arguments,
    "maven": _maven_arguments,
    "gradle": _gradle_arguments,
}
