"""The checks of CMake, Meson and autotools projects. Each is built outside the workspace, by `build.sh`."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from astra.project.checks.check import Check
from astra.project.checks.runners.base import files_named, new_check
from astra.project.manifests import Folder

MANIFESTS = ("CMakeLists.txt", "meson.build", "configure.ac", "configure.in")
_MAX_FILES, _MAX_OPTIONS = 100, 8
_COMPILERS = {"cc", "c++", "gcc", "g++", "make", "ninja", "pkg-config"}
_ADDS_TESTS = r"(?i)\b(?:add_test|\w+_(?:discover|add)_tests|ParseAndAddCatchTests)\s*\("
_ENABLES_TESTS = r"(?i)enable_testing\s*\(|include\s*\(\s*CTest\s*\)"
_LEAVES_OUT_TESTS = r"(?i)add_(?:executable\s*\(\s*|subdirectory\s*\(\s*(?=\W?test))[^\s()]+\s+EXCLUDE_FROM_ALL"
_GATHERS_TESTS = r"(?i:add_custom_target)\s*\(\s*((?:build|all|unit)?[-_]?tests|check)[\s)]"
_RUNS_TESTS = (
    r"(?i:add_custom_target)\s*\(\s*(check|(?:run[-_]?)?(?:unit[-_]?)?tests?)\s[^()]{0,300}?COMMAND\s+\S*(?i:test)"
)
_TEST_WORD = r"(?:unit|self)?test(?:s|ing|suite)?"
_NEUTRAL_WORDS = {"build", "enable", "with", "unit", "opt", "option", "compile", "do", "lib"}
_SPECIAL_WORDS = (
    r"no|not|disable|skip|without|install|use|run|fuzz\w*|cuda|gpu|mpi|perf\w*|bench\w*|stress|slow|long|large|extra"
    r"|external|integration|network|online|valgrind|coverage|python|java|gui|system|all|cross|win32|msvc"
)


def find(folder: Folder) -> Iterator[Check]:
    """Yield the check of the first build system that has tests. Several would only build the same tests."""
    return islice(chain(_cmake(folder), _meson(folder), _autotools(folder)), 1)


def _code(folder: Folder, path: str) -> str:
    return re.sub(r"(?m)^[ \t]*#.*", "", folder.text(path))


def _cmake(folder: Folder) -> Iterator[Check]:
    if "CMakeLists.txt" not in folder.names:
        return
    paths = dict.fromkeys(islice(files_named(folder, r"CMakeLists\.txt|.*\.cmake"), _MAX_FILES))
    files = {path: _code(folder, path) for path in ("CMakeLists.txt", *paths)}
    # CTest sees the tests at and below the folder that enables them. A module is included by the top folder.
    enabling = [path for path, text in files.items() if re.search(_ENABLES_TESTS, text)]
    places = ("." if path.endswith(".cmake") else path.rpartition("/")[0] or "." for path in enabling)
    place = min((path for path in places if re.fullmatch(r"\.|(?:src/)?(?:unit.?)?tests?|src", path)), default=None)
    everything = "\n".join(files.values())
    has_ctest, own_runner = place and re.search(_ADDS_TESTS, everything), re.search(_RUNS_TESTS, everything)
    if not (re.search(r"(?i)\bproject\s*\(", files["CMakeLists.txt"]) and (has_ctest or own_runner)):
        return
    own = "\n".join(text for path, text in files.items() if re.fullmatch(r"(?i)(?:(?:cmake|src)/)?[^/]+", path))
    options = [f"-D{name}=ON" for name in _cmake_switches(own)]
    steps = [["cmake", "-B", "/tmp/build", *options], ["cmake", "--build", "/tmp/build"]]
    if place and has_ctest:
        # Some projects leave their tests out of the default build, and gather them under a target.
        gathering = re.search(_GATHERS_TESTS, everything)
        target = gathering[1] if gathering and re.search(_LEAVES_OUT_TESTS, everything) else ""
        steps += [[*steps[1], "--target", target]] if target else []
        steps += [["ctest", "--test-dir", f"/tmp/build/{place}".removesuffix("/.")]]
        evidence, run = "tests for CTest", "ctest --output-on-failure --no-tests=error"
        build = ["build_for_ctest", place, target, *options]
    elif own_runner:
        steps += [[*steps[1], "--target", own_runner[1]]]
        evidence, run, build = own_runner[1], f"cmake --build . --target {own_runner[1]}", ["build_cmake", *options]
    label = " && ".join(map(shlex.join, steps))
    yield replace(new_check(folder, "cmake", label, f"CMakeLists.txt: {evidence}", _COMPILERS, run), build=build)


def _cmake_switches(code: str) -> list[str]:
    """Return the variables that turn on the ordinary tests, from those that the project declares or asks about."""
    project = re.search(r"(?i)\bproject\s*\(\s*\"?([\w-]+)", code)
    name = project[1] if project else ""
    code = code.replace("${PROJECT_NAME}", name)
    mentions = re.findall(r"(?i)(?:option|\bif)\s*\(([^()\"]{1,200})", code)
    variables = dict.fromkeys(word for mention in mentions for word in re.findall(r"(?<![\w}])[A-Za-z]\w*", mention))
    return [variable for variable in variables if _turns_tests_on(variable, name)][:_MAX_OPTIONS]


def _turns_tests_on(option: str, project: str) -> bool:
    """Whether an option is named like `FMT_TEST` or `ENABLE_UNIT_TESTS`, and not like `BUILD_FUZZ_TESTS`."""
    own = re.sub(r"[-_]", "", project.lower())
    words = re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", option).lower())
    if words[-2:] == ["developer", "mode"]:
        return True
    others = [word for word in words if not re.fullmatch(_TEST_WORD, word)]
    if any(
        re.fullmatch(_SPECIAL_WORDS, word) and not re.match(rf"{word}(?![a-z])", project.lower()) for word in others
    ):
        return False
    # One unknown word in front is taken for the project's prefix.
    unexplained = [word for word in others if word not in _NEUTRAL_WORDS and word not in own]
    return option != "TEST" and len(others) < len(words) and unexplained in ([], words[:1])


def _meson(folder: Folder) -> Iterator[Check]:
    if "meson.build" not in folder.names:
        return
    project = re.search(r"\bproject\s*\(\s*'([^']*)", _code(folder, "meson.build"))
    paths = islice(files_named(folder, r"meson\.build"), _MAX_FILES)
    if project and any(re.search(r"(?m)^[ \t]*test\s*\(", folder.text(path)) for path in paths):
        options = _meson_switches(_code(folder, folder.first("meson.options") or "meson_options.txt"), project[1])
        label = f"{shlex.join(['meson', 'setup', '/tmp/build', *options])} && meson test -C /tmp/build"
        check = new_check(folder, "meson", label, "meson.build: test", _COMPILERS, "meson test --print-errorlogs")
        yield replace(check, build=["build_meson", *options])


def _meson_switches(code: str, project: str) -> list[str]:
    switches = []
    for declaration in re.split(r"\boption\s*\(", code)[1:]:
        name, kind = (
            re.match(r"\s*'(\w[\w-]*)'", declaration),
            re.search(r"type\s*:\s*'(boolean|feature)'", declaration),
        )
        if name and kind and _turns_tests_on(name[1], project):
            switches.append(f"-D{name[1]}={'true' if kind[1] == 'boolean' else 'enabled'}")
    return switches[:_MAX_OPTIONS]


def _autotools(folder: Folder) -> Iterator[Check]:
    if not folder.first("configure.ac", "configure.in", "configure"):
        return
    # Automake gives every project a `check` target, which passes if there are no tests.
    template = "Makefile.am" if "Makefile.am" in folder.names else "Makefile.in"
    paths = islice(files_named(folder, r".*\.am|(?:local|Makemodule)\.mk"), _MAX_FILES)
    has_tests = r"(?m)^(?:TESTS[ \t]*\+?=|check-local[ \t]*:)"
    rule = re.search(r"(?m)^(check|tests?)[ \t]*:(?!=)", folder.text(template))
    evidence = next((path for path in paths if re.search(has_tests, folder.text(path))), None)
    if evidence or rule:
        target = rule[1] if rule and not evidence else "check"
        label = f"{'' if 'configure' in folder.names else 'autoreconf -fi && '}./configure && make {target}"
        needs = {"autoreconf", "aclocal", "automake", "libtoolize", "autopoint", "bison", "flex", "makeinfo"}
        make = f"make -k VERBOSE=1 {target}"  # With VERBOSE, Automake prints the log of each test that fails.
        run = f"echo {make} && {make}"  # make's own output does not always show that it went on after a failure.
        check = new_check(folder, "autotools", label, f"{evidence or template}: tests", _COMPILERS | needs, run)
        yield replace(check, build=["build_autotools"])
