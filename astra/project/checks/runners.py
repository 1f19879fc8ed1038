"""The check that one folder's manifests declare, for each kind of runner."""

import posixpath
import re
from collections.abc import Iterator

from astra.project import manifests
from astra.project.checks.check import Check
from astra.project.checks.definition import PYTEST_SECTIONS
from astra.project.command_hints import simple_commands
from astra.project.inventory import walk
from astra.project.manifests import GRADLE_FILES, MAKEFILES, Folder

_MAX_ENTRIES = 20_000
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt")
# Without bytecode, an edit within the same second cannot be mistaken for the version before it.
_PYTHON = "PYTHONDONTWRITEBYTECODE=1"
# python3 is the virtualenv's, if one is first on PATH. Where it lacks pytest, a `pytest` on PATH is next best.
_PYTEST = "$(python3 -c 'import _pytest' 2>/dev/null && echo python3 -m) pytest -q --tb=short -rfE"


def declared(folder: Folder) -> list[Check]:
    """Return the checks that a folder's manifests declare, apart from those in a Makefile."""
    finders = (node, _python, _go, _cargo, _jvm)
    return [check for finder in finders for check in finder(folder)]


def _check(folder: Folder, kind: str, label: str, evidence: str, needs: set[str], run: str = "") -> Check:
    return Check(
        kind, label, run or label, folder.inside(evidence), folder.path, third_party(folder, needs | programs(label))
    )


def third_party(folder: Folder, names: set[str]) -> list[str]:
    """Drop the names of the project's own modules. If one of those is missing, no setup would bring it back."""
    own = {name.removesuffix(".py") for name in folder.names | folder.child("src").names}
    return sorted(name for name in names if name.replace("-", "_") not in own)


def node(folder: Folder) -> Iterator[Check]:
    scripts = folder.table("package.json", "scripts")
    name = next(
        (name for name in ("test", "test:ci", "test:unit", "typecheck") if _runs_tests(scripts.get(name))), None
    )
    if name:
        manager, why = _package_manager(folder)
        label = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
        needs = manifests.node_dependencies(folder) | manifests.node_dependencies(Folder(folder.workspace))
        needs |= {"node", *programs("\n".join(manifests.node_scripts(folder, name).values()))}
        yield _check(folder, "node", label, f"package.json: scripts.{name}{why}", needs, f"CI=true {label}")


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


def _python(folder: Folder) -> Iterator[Check]:
    needs = manifests.python_dependencies(folder)
    sections = [section for section in PYTEST_SECTIONS if folder.value(*section) is not None]
    evidence = [f"{name}: {'.'.join(keys)}" for name, *keys in sections] + folder.matching("pytest.ini", "conftest.py")
    is_django = "django" in folder.text("manage.py").lower()
    if not evidence and ("pytest-django" if is_django else "pytest") in needs:
        evidence = [f"{folder.first(*PYTHON_MANIFESTS) or 'requirements'}: depends on pytest"]
    settings = " ".join(manifests.strings([folder.value(*section) for section in sections]))
    if evidence and (re.search("python_files|doctest", settings) or _find_python_test(folder)):
        yield _pytest(folder, evidence[0], needs)
    elif is_django and _find_python_test(folder, r"test.*\.py"):
        label = "python3 manage.py test"
        yield _check(folder, "django", label, "manage.py", needs | {"django"}, f"{_PYTHON} {label} --noinput")
    elif "django" in folder.text("tests/runtests.py"):
        label = "python3 tests/runtests.py"
        yield _check(
            folder, "django", label, "tests/runtests.py", needs | {"django"}, f"{_python_environment(folder)} {label}"
        )


def implied_pytest(folder: Folder) -> list[Check]:
    """Return a pytest check if the folder has test files, even though no manifest declares one.

    This covers tests written for unittest too, since pytest runs those.
    """
    test = _find_python_test(folder)
    return [_pytest(folder, test, manifests.python_dependencies(folder))] if test else []


def _pytest(folder: Folder, evidence: str, needs: set[str]) -> Check:
    return _check(folder, "pytest", "pytest", evidence, needs | {"python3"}, f"{_python_environment(folder)} {_PYTEST}")


def _python_environment(folder: Folder) -> str:
    """Return the variables that make Python import the workspace's source, whether or not the project is installed."""
    source = folder.child("src").names
    roots = "$PWD/src:$PWD" if source and "__init__.py" not in source else "$PWD"
    return f'{_PYTHON} PYTHONPATH="{roots}${{PYTHONPATH:+:$PYTHONPATH}}"'


def _find_python_test(folder: Folder, pattern: str = r"test_.*\.py|.*_test\.py") -> str | None:
    """Return the path of one test, relative to `folder`, or None.

    A runner that finds no tests would fail every run, or pass every run.
    """
    for start in (*map(folder.inside, folder.matching("test", "tests")), folder.path):
        for path in walk(folder.workspace, start, limit=_MAX_ENTRIES):
            if re.fullmatch(pattern, posixpath.basename(path)) and "/." not in f"/{path}":
                return path.removeprefix(folder.inside(""))
    return None


def _go(folder: Folder) -> Iterator[Check]:
    if "go.mod" in folder.names:
        yield _check(folder, "go", "go test ./...", "go.mod", manifests.go_dependencies(folder))


def _cargo(folder: Folder) -> Iterator[Check]:
    if "Cargo.toml" in folder.names:
        label = "cargo test" if folder.value("Cargo.toml", "workspace") is None else "cargo test --workspace"
        # All failures are needed, to tell those that the agent caused from those that were there before.
        run = f"{label} --no-fail-fast"
        yield _check(folder, "cargo", label, "Cargo.toml", manifests.cargo_dependencies(folder), run)


def _jvm(folder: Folder) -> Iterator[Check]:
    # Through `sh`, since archives and Windows checkouts drop a wrapper's execute bit.
    if "pom.xml" in folder.names:
        label = "sh ./mvnw -B test" if "mvnw" in folder.names else "mvn -B test"
        yield _check(folder, "maven", label, "pom.xml", {"java", *manifests.jvm_dependencies(folder)})
    elif script := folder.first(*GRADLE_FILES):
        label = "sh ./gradlew test" if "gradlew" in folder.names else "gradle test"
        needs = {"java", *manifests.jvm_dependencies(folder)}
        yield _check(folder, "gradle", label, script, needs, label.replace(" test", " --console=plain --continue test"))


def make(folder: Folder) -> Iterator[Check]:
    for target in ("test", "tests", "check"):
        rules = manifests.make_rules(folder, target)
        if re.search(r"(?m)^[^\t:=\n][^:=\n]*:(?!:?=)", rules.get(target, "")):
            words = set(re.findall(r"[\w./+-]+", " ".join(rules.values())))
            needs = {"cc", "g++", *filter(_is_external, words)} | dependencies(folder)
            yield _check(folder, "make", f"make {target}", f"{folder.first(*MAKEFILES)}: {target}", needs)
            return


def dependencies(folder: Folder) -> set[str]:
    """Return the folder's dependencies in every language, for a check that could start any runner."""
    readers = (manifests.python_dependencies, manifests.node_dependencies, manifests.go_dependencies)
    return {
        name for read in (*readers, manifests.cargo_dependencies, manifests.jvm_dependencies) for name in read(folder)
    }


def programs(command: str) -> set[str]:
    """Return the programs that a command may start. Arguments count too, as in `python3 -m pytest`."""
    return {word for words in simple_commands(command) for word in words if _is_external(word)}


def _is_external(program: str) -> bool:
    """Whether a program comes from outside the project. The agent must keep the project's own scripts working."""
    return "/" not in program or re.search(r"^/(?!workspace/)|venv/|node_modules/|vendor/", program) is not None
