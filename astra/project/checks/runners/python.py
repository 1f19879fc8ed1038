"""The check of a Python project: pytest, Django's runner or unittest, in the way that the project runs it."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from astra.project import manifests
from astra.project.checks.check import PYTEST, Check, pytest_options
from astra.project.checks.definition import PYTEST_SECTIONS
from astra.project.checks.runners import python_suite
from astra.project.checks.runners.base import find_file, new_check
from astra.project.checks.runners.pytest_arguments import shared_arguments
from astra.project.checks.runners.python_suite import TEST_FILE, left_out
from astra.project.command_hints import runner_of
from astra.project.declared import Declaration, declarations
from astra.project.declared.declaration import is_literal
from astra.project.manifests import Folder

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt")
# python3 is the virtualenv's, if one is first on PATH. Where it lacks pytest, a `pytest` on PATH is next best.
_PYTEST_AS_RUN = "$(python3 -c 'import _pytest' 2>/dev/null && echo python3 -m) pytest"
_COMPILING_BACKENDS = r"meson-python|scikit.build|maturin|setuptools.rust|py-build-cmake"
_EXTENSION = r"ext.modules|cythonize|rust_extensions|cffi_modules|[Cc]ython|pybind11|nanobind"
# These ask for plugins or services that CI has and the sandbox lacks, or turn a dependency's warning into a failure.
_UNWANTED_VARIABLE = r"(?:PYTEST_ADDOPTS|PYTHONPATH|PYTHONWARNINGS|PYTHONDEVMODE)=.*|.*(?:://|localhost|127\.0\.0\.1).*"


def declared(folder: Folder) -> Iterator[Check]:
    """Yield the check that the folder's settings, dependencies, task runner or CI workflow declare."""
    if not folder.matching(*MANIFESTS, "*.py", "tox.*", "*pytest.*", "*requirements*", "test", "tests"):
        return
    needs = manifests.python_dependencies(folder)
    sections = [section for section in PYTEST_SECTIONS if folder.value(*section) is not None]
    evidence = [f"{name}: {'.'.join(keys)}" for name, *keys in sections] + folder.matching("pytest.ini", "conftest.py")
    settings = " ".join(manifests.strings([folder.value(*section) for section in sections]))
    is_django = "django" in folder.text("manage.py").lower()
    # A workflow is slow to read, and has little to add to settings that say where the tests are.
    asks_ci = ("testpaths" not in settings or "django" in needs) and bool(folder.matching(*MANIFESTS, "*.py"))
    for declaration in declarations(folder, with_workflows=asks_ci):
        if check := _as_declared(folder, declaration, prefers_pytest=bool(evidence)):
            yield check
            return
    if not evidence and ("pytest-django" if is_django else "pytest") in needs:
        evidence = [f"{folder.first(*MANIFESTS) or 'requirements'}: depends on pytest"]
    if evidence and (re.search("python_files|doctest", settings) or find_file(folder, TEST_FILE)):
        yield _check(folder, "pytest", [] if "testpaths" in settings else left_out(folder), Declaration(evidence[0]))
    elif is_django and find_file(folder, r"test.*\.py"):
        yield _check(folder, "django", ["manage.py", "test"], Declaration("manage.py"))
    elif "django" in folder.text("tests/runtests.py"):
        yield _check(folder, "django", ["tests/runtests.py"], Declaration("tests/runtests.py"))


def implied(folder: Folder, apart_from: Collection[str] = ()) -> list[Check]:
    """Return a check if the folder has tests outside the folders of `apart_from`, even though nothing declares one."""
    suite = python_suite.find(folder, apart_from)
    return [_check(folder, suite.kind, suite.arguments, Declaration(suite.evidence))] if suite else []


def has_compiling_backend(folder: Folder) -> bool:
    return bool(re.search(_COMPILING_BACKENDS, " ".join(_build_requirements(folder))))


def _build_requirements(folder: Folder) -> list[str]:
    return manifests.strings(folder.value("pyproject.toml", "build-system", "requires"))


def _build(folder: Folder) -> list[str]:
    """Return the call that builds the project's compiled parts again, if it has any."""
    declared = [*_build_requirements(folder), *folder.table("pyproject.toml", "tool", "setuptools")]
    texts = [*declared, folder.text("setup.py"), folder.text("build.py") if "pyproject.toml" in folder.names else ""]
    if not re.search(f"{_COMPILING_BACKENDS}|{_EXTENSION}", text := " ".join(texts)):
        return []
    # Cython can compile plain Python modules too, and the compiled one is then imported instead.
    return ["build_python", "*.py"] if "cythonize" in text and ".pyx" not in text else ["build_python"]


def _as_declared(folder: Folder, declaration: Declaration, *, prefers_pytest: bool) -> Check | None:
    """Turn a declaration into a check, unless it runs something other than Python or cannot be followed."""
    if not (declaration.folder and folder.has(declaration.folder)):
        declaration = replace(declaration, folder="")
    place = folder.child(declaration.folder) if declaration.folder else folder
    if commands := [words for words in declaration.commands if runner_of(words) == "pytest"]:
        for_stestr = re.findall(r"(?m)^test_path *= *(\S+)", place.text(".stestr.conf"))
        arguments = shared_arguments(place, commands) or shared_arguments(place, [["pytest", *for_stestr]])
        has_tests = "--doctest" in " ".join(arguments) or any(word.endswith(".py") for word in arguments)
        if not (has_tests or find_file(folder, TEST_FILE)):
            return None
        return _check(folder, "pytest", arguments or ([] if prefers_pytest else left_out(place)), declaration)
    words, *more = [words for words in declaration.commands if runner_of(words) in ("django", "unittest")] or [[]]
    kind = runner_of(words)
    if more or not kind or (kind == "unittest" and prefers_pytest):
        return None
    words = ["python", "-m", "django", *words[1:]] if words[0] == "django-admin" else words
    arguments = words[1:] if words[0] == "python" else words
    if _can_follow(place, arguments) and (find_file(folder, r"(?i).*test.*\.py") or python_suite.find(folder)):
        return _check(folder, kind, arguments, declaration)
    return None


def _can_follow(place: Folder, arguments: list[str]) -> bool:
    """Whether Python's arguments are all known, and the files and folders that they name are there."""
    line = re.sub(r" (?:-p ?|--pattern[= ]|-k ?)\S+", "", f" {' '.join(arguments)}")
    paths = re.findall(r"(?<= )\S+\.py(?= |$)", line) + re.findall(r" (?:-s|--start-directory)[= ](\S*/\S*)", line)
    # A one-line program may start any runner, and exit with 0 whatever the results are.
    return "-c" not in arguments and all(map(is_literal, arguments)) and all(map(place.has, paths))


def _check(folder: Folder, kind: str, arguments: Sequence[str], declaration: Declaration) -> Check:
    """Make a check that runs pytest, or else Python, with these arguments."""
    label = shlex.join([*(PYTEST if kind == "pytest" else "python3").split(), *arguments])
    run = label.replace(PYTEST, _PYTEST_AS_RUN, 1) if kind == "pytest" else label
    run += " --noinput" if kind == "django" and "test" in arguments else ""
    named = [*declaration.dependencies, *_build_requirements(folder)]
    needs = manifests.python_dependencies(folder) | {"python3", *(["django"] if kind == "django" else [])}
    needs |= {name.lower() for line in named for name in re.findall(r"^[\w.-]+", line)}
    variables = _environment(folder, declaration)
    variables += f" {pytest_options('-q', '--tb=short', '-rfE')}" if kind == "pytest" else ""
    if declaration.folder:
        enter = f"cd {shlex.quote('./' + declaration.folder)} && "
        label, run = enter + label, f"export {variables} && {enter}{run}"
    else:
        run = f"{variables} {run}"
    check = new_check(folder, kind, label, declaration.source, needs, run)
    return replace(check, build=_build(folder))


def _environment(folder: Folder, declaration: Declaration) -> str:
    """Return the declared variables, and those that make Python import the workspace's source, installed or not."""
    source = folder.child("src").names
    roots = ["$PWD/src", "$PWD"] if source and "__init__.py" not in source else ["$PWD"]
    for path in declaration.variables.get("PYTHONPATH", "").split(":"):
        roots += [path if path.startswith("/") else f"$PWD/{path}"] if re.fullmatch(r"[\w./-]+", path) else []
    # Without bytecode, an edit within the same second cannot be mistaken for the version before it.
    assignments = ["PYTHONDONTWRITEBYTECODE=1", f'PYTHONPATH="{":".join(roots)}${{PYTHONPATH:+:$PYTHONPATH}}"']
    for name, value in declaration.variables.items():
        if not re.fullmatch(_UNWANTED_VARIABLE, f"{name}={value}") and not re.search(r"""["'\\]""", value):
            assignments.append(f'{name}="${{{name}-{value}}}"')  # A value from --env comes first.
    return " ".join(assignments)
