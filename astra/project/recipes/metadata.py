"""What a Python project declares in pyproject.toml, setup.cfg and setup.py. The last is parsed, never run."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from astra.project.declared import Declaration, declarations
from astra.project.manifests import Folder, as_table
from astra.project.recipes.recipe import locate, tables, texts
from astra.project.recipes.requirements import is_includable

_TEST_NAMES, _DEVELOPMENT_NAMES = {"test", "tests", "testing"}, {"dev", "develop", "development"}
_PYPROJECT = "pyproject.toml"


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_in(requirement: str) -> str:
    """Return the canonical name in a requirement, or "" for a line that is an option or a bare URL."""
    found = re.match(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\s\[(<>=!~;@])", requirement)
    return canonical(found[1]) if found else ""


class Project:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        setup, options = _setup_arguments(folder.text("setup.py")), folder.table("setup.cfg", "options")
        names = [self.value("project name"), self.value("tool poetry name"), setup.get("name")]
        self.name = canonical(str(next(filter(None, names), folder.value("setup.cfg", "metadata", "name") or "")))
        self.groups = self.table("dependency-groups")
        extras = folder.table("setup.cfg", "extras") | folder.table("setup.cfg", "options.extras_require")
        extras |= self.table("project optional-dependencies")
        extras |= next(iter(tables([setup.get("extras_require")])), {})
        self.extras = {canonical(name): _lines(lines) for name, lines in extras.items()}
        lists = [self.value("project dependencies"), options.get("install_requires"), setup.get("install_requires")]
        self._needed = [line for lines in lists for line in _lines(lines)]
        lists = [self.value("tool uv dev-dependencies"), options.get("tests_require"), setup.get("tests_require")]
        lists += [lines for name, lines in self.table("tool pdm dev-dependencies").items() if _is_for_tests(name, [])]
        self._for_tests = [line for lines in lists for line in _lines(lines) if "file:" not in line]
        required = {_PYPROJECT: self.value("project requires-python"), "setup.py": setup.get("python_requires")}
        required["setup.cfg"] = options.get("python_requires")
        self.required_pythons = {file: constraint for file, constraint in required.items() if constraint}
        """The constraint on Python's version in each file that has one."""
        self._to_build = _lines(options.get("setup_requires")) + _lines(setup.get("setup_requires"))

    def value(self, keys: str) -> Any:
        return self.folder.value(_PYPROJECT, *keys.split())

    def table(self, keys: str) -> dict[str, Any]:
        return self.folder.table(_PYPROJECT, *keys.split())

    @cached_property
    def declaration(self) -> Declaration:
        """What tox, nox, Hatch, PDM or the CI workflow installs for the tests."""
        return next(declarations(self.folder), Declaration(""))

    def test_extras(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if _is_for_tests(name, self.declaration.extras)]

    def test_groups(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if _is_for_tests(name, self.declaration.groups)]

    def test_requirement_files(self) -> list[str]:
        """Return the requirements files that are declared for the tests, or else those that lie among the tests."""
        beside = [f"{name}/requirements.txt" for name in ("test", "tests") if name in self.folder.names]
        names = self.declaration.requirement_files or [name for name in beside if self.folder.text(name)]
        places = filter(None, (locate(self.folder, name) for name in names))
        return [place.path for place in places if is_includable(place.path)]

    def requirements(self, extras: Iterable[str] = (), *, to_test: bool) -> list[str]:
        """List the project's requirements with those of `extras`, and those of its tests if `to_test`.

        An extra may ask for other extras of the project itself, as `all = ["project[a,b]"]` does.
        """
        lines, asked, taken = list(self._needed), set(extras), set[str]()
        if to_test:
            lines += self._for_tests + self.declaration.dependencies
            lines += self._group_requirements(self.test_groups(self.groups))
            asked.update(self.test_extras(self.extras))
        asked |= self._own_extras(lines)
        while fresh := set(map(canonical, asked)) - taken:
            added = [line for extra in sorted(fresh) for line in self.extras.get(extra, [])]
            asked = self._own_extras(added)
            lines += added
            taken |= fresh
        return [line for line in lines if not self._names_this_project(line)]

    def requirement_files(self) -> list[str]:
        """Return the requirements files that pyproject.toml tells setuptools to read."""
        named = _lines(self.value("tool setuptools dynamic dependencies file"))
        places = filter(None, (locate(self.folder, name) for name in named))
        return [place.path for place in places if re.search(r"(?i)req|dep", posixpath.basename(place.path))]

    @property
    def is_package(self) -> bool:
        """Whether it is meant to be installed, and not only a list of an application's dependencies."""
        if False in (self.value("tool uv package"), self.value("tool poetry package-mode")):
            return False
        has_source = bool(self.name) and "src" in self.folder.names
        return has_source or bool(self.table("build-system")) or "setup.py" in self.folder.names

    def build_requirements(self) -> list[str]:
        """List what is needed to build the project, including what the usual backends ask for only once they run."""
        lines = (texts(self.value("build-system requires")) or ["setuptools"]) + self._to_build
        lines += self._hook_requirements() + texts(self.value("tool scikit-build build requires"))
        lines += ["setuptools"] if self.value("tool pdm build run-setuptools") else []
        asked = {"setuptools": "wheel", "hatchling": "editables", "pdm-backend": "editables"}
        return lines + [asked[name] for name in map(name_in, lines) if name in asked]

    def _hook_requirements(self) -> list[str]:
        """List what Hatch's build hooks and its wheel target ask for, which may include the project's own needs."""
        build = self.table("tool hatch build") | self.folder.table("hatch.toml", "build")
        wheel = as_table(as_table(build.get("targets")).get("wheel"))
        lines = []
        for part in (build, wheel, *tables(build.get("hooks")), *tables(wheel.get("hooks"))):
            lines += texts(part.get("dependencies"))
            extras = texts(part.get("require-runtime-features"))
            if extras or part.get("require-runtime-dependencies"):
                lines += self.requirements(extras, to_test=False)
        return lines

    def _names_this_project(self, line: str) -> bool:
        return bool(self.name) and name_in(line) == self.name

    def _own_extras(self, lines: list[str]) -> set[str]:
        brackets = (line.partition("[")[2].partition("]")[0] for line in lines if self._names_this_project(line))
        return set(re.findall(r"[\w.-]+", ",".join(brackets)))

    def _group_requirements(self, names: list[str]) -> list[str]:
        seen = set(names)
        for name in names:  # The list grows as groups include others.
            included = {str(entry.get("include-group")) for entry in tables(self.groups.get(name))} - seen
            names += sorted(included)
            seen |= included
        return [line for name in names for line in texts(self.groups.get(name))]


def _is_for_tests(name: str, declared: list[str]) -> bool:
    """Whether the tests are likely to need an extra or a group, given those that are declared for them.

    The one for development is often large, and is not needed if the project runs its tests with one of their own.
    """
    wanted = set(map(canonical, declared))
    return canonical(name) in wanted | _TEST_NAMES | (set() if wanted & _TEST_NAMES else _DEVELOPMENT_NAMES)


def _lines(value: object) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else texts(value)
    return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith(("#", "file:"))]


def _setup_arguments(source: str) -> dict[str, object]:
    """Return the keyword arguments of `setup(...)`, as far as they are literals, sums of lists, or names for those."""
    if not source:
        return {}
    names: dict[str, object] = {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        module = ast.parse(source[: 256 << 10])
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    names[name] = _literal(value, names)
        for node in ast.walk(module):
            match node:
                case ast.Call(ast.Name("setup") | ast.Attribute(attr="setup"), _, keywords):
                    return {keyword.arg: _literal(keyword.value, names) for keyword in keywords if keyword.arg}
    return {}


def _literal(node: ast.expr | None, names: dict[str, object]) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names.get(name)
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item, names) for item in items]
        case ast.Dict(keys, values):
            pairs = ((_literal(key, names), value) for key, value in zip(keys, values, strict=True))
            return {key: _literal(value, names) for key, value in pairs if isinstance(key, str)}
        case ast.BinOp(left, ast.Add(), right):
            return list(dict.fromkeys(texts(_literal(left, names)) + texts(_literal(right, names))))
    return None
