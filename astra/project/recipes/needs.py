"""The versions of toolchains that a project's manifests and lock files allow."""

import re
from collections.abc import Iterator

from astra.project.manifests import GRADLE_FILES, Folder
from astra.project.recipes import version_files
from astra.project.recipes.metadata import Project
from astra.project.recipes.recipe import Problem, Recipe
from astra.project.recipes.toolchains import TOOLCHAINS, Need
from astra.project.recipes.versions import Range, parse, series, version_in

_RUST_BY_EDITION = {"2018": "1.31", "2021": "1.56", "2024": "1.85"}
_RUST_BY_LOCK_FORMAT = {"3": "1.53", "4": "1.78"}
_NEWEST_JAVA_FOR_LEVEL = {5: 8, 6: 11, 7: 19}
_NEWEST_JAVA_FOR_GRADLE = {(5, 0): 10, (7, 3): 16, (8, 5): 20, (9, 1): 24}
"""A Gradle that is older than the key runs on no newer Java than the value."""


def add(recipe: Recipe, folders: list[Folder]) -> None:
    """Call this once the recipe has its tools. A folder's manifests outrank its pins, and the root outranks others."""
    for folder in folders:
        needs = [*_node(folder), *_rust(folder), *_go(folder), *_java(folder), *version_files.pins(folder)]
        needs[:0] = _python(Project(folder)) if "python3" in recipe.tools else ()
        recipe.needs += [need for need in needs if need.ranges and TOOLCHAINS[need.language].program in recipe.tools]
        for path in version_files.malformed(folder):
            recipe.problems.append(Problem(f"{path} is not valid TOML", "", folder.path, is_optional=True))
        if "javac" in recipe.tools and any(need.language == "java" for need in recipe.needs):
            recipe.env["JAVA_HOME"] = ""  # Maven and Gradle then take the Java that is first on PATH.
        if "cargo" in recipe.tools and version_files.wants_nightly_rust(folder):
            recipe.env["RUSTC_BOOTSTRAP"] = "1"  # A stable compiler then accepts unstable features.


def _need(language: str, folder: Folder, file: str, constraint: object) -> Need:
    text = " ".join(constraint.split()) if isinstance(constraint, str) else ""
    return Need(language, parse(text, is_python=language == "python"), f"{folder.inside(file)} asks for {text[:60]}")


def _at_least(language: str, folder: Folder, file: str, version: object) -> Need:
    return _need(language, folder, file, f">={version}" if isinstance(version, str) else None)


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.MULTILINE | re.ASCII)
    return found[1] if found else None


def _python(project: Project) -> Iterator[Need]:
    folder = project.folder
    for file, constraint in project.required_pythons.items():
        yield _need("python", folder, file, constraint)
    yield _need("python", folder, "pyproject.toml", project.value("tool poetry dependencies python"))
    yield _need("python", folder, "Pipfile", folder.value("Pipfile", "requires", "python_version"))
    for file in sorted(folder.names & {"uv.lock", "poetry.lock", "pdm.lock"}):
        text = folder.text(file)
        # uv's lock has its constraint at the top, and those of the others have it under [metadata].
        header = text.partition("[[")[0] if file == "uv.lock" else text.partition("\n[metadata]")[2].split("[[p")[0]
        yield _need("python", folder, file, _first(r'^(?:requires[-_]python|python-versions) = "(.*)"', header))
        yield _up_to(re.findall(r"-cp3(\d\d?)-cp3", text), f"{folder.inside(file)} has wheels only up to", 8)
    claimed = " ".join(map(folder.text, ("pyproject.toml", "setup.cfg", "setup.py")))
    tested = re.findall(r"Python :: 3\.(\d\d?)", claimed) + [name[2:] for name in project.declaration.pythons]
    # Such lists go stale, while dependencies move on. Python 3.11 still has the modules that 3.12 and 3.13 removed.
    yield _up_to(tested, "the project is tested only up to", 11)


def _up_to(minor_versions: list[str], reason: str, floor: int) -> Need:
    """Return a hint against a Python that is newer than all of these, and than 3.`floor`."""
    newest = max(map(int, minor_versions), default=0)
    ranges = [Range(high=series((3, max(newest, floor))).high)] if newest else []
    return Need("python", ranges, f"{reason} 3.{newest}", is_hint=True)


def _node(folder: Folder) -> Iterator[Need]:
    yield _need("node", folder, "package.json", folder.value("package.json", "engines", "node"))
    if pinned := version_in(str(folder.value("package.json", "volta", "node"))):
        yield _need("node", folder, "package.json", str(pinned[0]))


def _rust(folder: Folder) -> Iterator[Need]:
    for package in (folder.table("Cargo.toml", "package"), folder.table("Cargo.toml", "workspace", "package")):
        yield _at_least("rust", folder, "Cargo.toml", package.get("rust-version"))
        if first := _RUST_BY_EDITION.get(edition := str(package.get("edition"))):
            yield Need("rust", parse(f">={first}"), f"{folder.inside('Cargo.toml')} has edition {edition}")
    lock_format = _first(r"^version = (\d)$", folder.text("Cargo.lock"))
    if first := _RUST_BY_LOCK_FORMAT.get(lock_format or ""):
        yield Need("rust", parse(f">={first}"), f"{folder.inside('Cargo.lock')} has format {lock_format}")


def _go(folder: Folder) -> Iterator[Need]:
    for file in ("go.work", "go.mod"):
        for version in re.findall(r"(?m)^(?:go[ \t]+|toolchain[ \t]+go)([\d.]+)", folder.text(file))[:2]:
            yield _at_least("go", folder, file, version)


def _java(folder: Folder) -> Iterator[Need]:
    number = r"(?:1[._])?(\d\d?)\b"
    settings = r"<(?:maven\.compiler\.)?(?:release|source|target|java\.version)>\s*"
    settings += r"|(?:source|target)Compatibility[ =]+(?:JavaVersion\.VERSION_|[\"'])?"
    for file in sorted(folder.names & {"pom.xml", *GRADLE_FILES}):
        text = folder.text(file)
        yield _need("java", folder, file, _first(r"(?:JavaLanguageVersion\.of|jvmToolchain)\(\s*\"?(\d\d?)", text))
        if levels := [int(level) for level in re.findall(f"(?:{settings}){number}", text, re.ASCII)]:
            newest = _NEWEST_JAVA_FOR_LEVEL.get(min(levels))
            yield _need("java", folder, file, f">={max(levels)}" + (f" <={newest}" if newest else ""))
    file = "gradle/wrapper/gradle-wrapper.properties"
    if gradle := version_in(_first(r"^distributionUrl.*gradle-([\d.]+)", folder.text(file)) or ""):
        newest = next((java for first, java in _NEWEST_JAVA_FOR_GRADLE.items() if gradle < first), None)
        yield _need("java", folder, file, newest and f"<={newest}")
