"""Finding a Python project's tests by their content, and how to run them where the project does not say."""

import posixpath
import re
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from astra.project import roles
from astra.project.checks.runners.base import files_named, find_file
from astra.project.manifests import Folder

TEST_FILE = r"test_.*\.py|.*_test\.py"
"""The names of the files that pytest collects by default."""
_NOT_THE_SUITE = ("example", "examples", "samples", "doc", "docs", "bench", "benchmark", "benchmarks", "third_party")
_MAX_READ, _MAX_PATTERNS = 200, 20
_TEST_FUNCTION = r"(?m)^(?:async )?def test"
_TEST_METHOD = r"(?m)^[ \t]+(?:async )?def test"
_TEST_CASE = r"(?m)^class \w+\([^)\n]*TestCase"
_SELF_TEST = r"(?m)^def test\((?:\s*(?:\*+\w*|\w+[^,()=]*=[^,()]+),?)*\s*\)"
_RUNS_DOCTESTS = r"-m doctest|doctest\.testmod\(|--with-doctest"


class Suite(NamedTuple):
    kind: str
    arguments: list[str]
    """The arguments of pytest, or of Python for any other kind."""
    evidence: str


def find(folder: Folder, apart_from: Collection[str] = ()) -> Suite | None:
    """Return the way to run the folder's tests. `apart_from` has the folders in it that are tested on their own."""
    ignored = [*left_out(folder), *(f"--ignore={path}" for path in apart_from)]
    outside = tuple(f"{path}/" for path in (*_NOT_THE_SUITE, *apart_from))
    paths = dict.fromkeys(path for path in files_named(folder, r".*\.py") if not path.startswith(outside))
    usual = [path for path in paths if re.fullmatch(TEST_FILE, posixpath.basename(path))]
    if test := next((path for path in usual[:_MAX_READ] if _has_tests(folder.text(path))), None):
        return _self_test(folder, usual) or Suite("pytest", ignored, test)
    named = (path for path in paths if _is_named_as_test(path) and re.fullmatch(r"\w[\w./-]*", path))
    if tests := [path for path in islice(named, _MAX_READ) if _has_tests(folder.text(path))]:
        ignored = [f"--ignore={path}" for path in (*folder.matching(*_NOT_THE_SUITE), *apart_from)]
        return _with_unittest(folder, tests) or Suite("pytest", [*ignored, *_patterns(tests)], tests[0])
    # Tests may be inherited or generated, and so not be plain to see.
    if stray := next(iter(usual), None) or (not apart_from and find_file(folder, TEST_FILE)):
        return Suite("pytest", ignored, stray)
    return _doctests(folder, list(paths))


def left_out(folder: Folder) -> list[str]:
    """Return the options that keep pytest out of examples and the like, whose tests have needs of their own."""
    suites = [folder.child(name) for name in folder.matching("test", "tests")]
    strays = [name for name in folder.matching(*_NOT_THE_SUITE) if find_file(folder.child(name), TEST_FILE)]
    return [f"--ignore={name}" for name in strays if any(find_file(suite, TEST_FILE) for suite in suites)]


def _is_named_as_test(path: str) -> bool:
    is_named = roles.is_test(path) or re.search(r"(?:^|[/_])(?:unit_?)?test", path)
    return bool(is_named) and not path.endswith("conftest.py")


def _has_tests(source: str) -> bool:
    has_class = re.search(r"(?m)^class (?:Test|\w+\([^)]*(?:Test|Case))", source) and re.search(_TEST_METHOD, source)
    return bool(has_class or re.search(_TEST_FUNCTION, source) or re.search(_TEST_CASE, source))


def _self_test(folder: Folder, tests: list[str]) -> Suite | None:
    """Call a package's own `test()`, if it holds all the tests and runs them with unittest. It knows which apply."""
    package = re.match(r"(?:src/)?([A-Za-z]\w*)/", tests[0])
    if not (package and all(path.startswith(package[0]) for path in tests)):
        return None
    source = folder.text(init := f"{package[0]}__init__.py")
    if re.search(_SELF_TEST, source) and any("TextTestRunner" in folder.text(path) for path in (init, *tests[:20])):
        return Suite("unittest", ["-c", f"import {package[1]}; {package[1]}.test()"], f"{init}: test")
    return None


def _with_unittest(folder: Folder, tests: list[str]) -> Suite | None:
    """Use unittest, which needs nothing installed, if its discovery would find every one of the tests."""
    starts = {_above_packages(folder, posixpath.dirname(path)) for path in tests}
    has_usual_names = all(re.fullmatch(r"test\w*\.py", posixpath.basename(path)) for path in tests)
    sources = [folder.text(path) for path in tests]
    are_cases = all(re.search(_TEST_CASE, text) and not re.search(_TEST_FUNCTION, text) for text in sources)
    if not (len(starts) == 1 and has_usual_names and are_cases):
        return None
    start = starts.pop()
    return Suite("unittest", ["-m", "unittest", *(["discover", "-s", start] if start else [])], tests[0])


def _above_packages(folder: Folder, path: str) -> str:
    while path and "__init__.py" in folder.child(path).names:
        path = posixpath.dirname(path)
    return path


def _patterns(tests: list[str]) -> list[str]:
    """Return the option with which pytest collects these files, and any that are added later with like names."""

    def pattern(path: str) -> str:
        place, _, name = path.rpartition("/")
        if ending := re.search(r"(?:_tests|_spec|(?<=\w)Tests?)\.py$", name):
            return f"*{ending[0]}"
        if start := re.match(r"[Tt]est(?!s?\.py)", name):
            return f"{start[0]}*.py"
        return f"{place}/*.py" if place and not name.startswith("test") else name

    patterns = [*dict.fromkeys(["test_*.py", *map(pattern, tests)])][:_MAX_PATTERNS]
    return ["-o", f"python_files={' '.join(patterns)}"]


def _doctests(folder: Folder, paths: list[str]) -> Suite | None:
    """Run the examples in docstrings, if the project does. Many are only illustrations, and would fail."""
    sources = {path: folder.text(path) for path in paths[:_MAX_READ] if re.fullmatch(r"\w[\w./-]*", path)}
    modules = [path for path, source in sources.items() if re.search(r"(?m)^\s*>>> ", source)]
    declaring = folder.matching("tox.ini", "pyproject.toml", "setup.cfg", "Makefile", ".travis.yml")
    evidence = next((path for path in (*declaring, *modules) if re.search(_RUNS_DOCTESTS, folder.text(path))), None)
    return Suite("pytest", ["--doctest-modules", *modules[:_MAX_PATTERNS]], evidence) if modules and evidence else None
