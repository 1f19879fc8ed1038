"""What pip is asked for: what a Python project needs to run, and what is declared for its tests and its developers."""

import posixpath
import re
from collections import Counter
from dataclasses import replace

from astra.base.mounts import WORKSPACE
from astra.project.manifests import Folder
from astra.project.recipes import requirements
from astra.project.recipes.metadata import Project, name_in
from astra.project.recipes.recipe import Problem, Recipe, RecipeStep, optional, step
from astra.project.recipes.requirements import PipInstall

_NEEDED_TO_RUN = r"(?i)(?:(?:base|common|main|requirements)[-_.]){1,2}(?:txt|in)"
_MAX_FETCHED_SINGLY = 100


def add_project(recipe: Recipe, project: Project, own_names: set[str]) -> list[Project]:
    """Add the steps that fetch a project's dependencies with pip. Returns it and the local projects that it needs."""
    folder = project.folder
    found = requirements.requirement_files(folder)
    files = [path for path in found if re.fullmatch(_NEEDED_TO_RUN, posixpath.basename(path))]
    files = list(dict.fromkeys(files + project.requirement_files()))
    to_run = [requirements.read_file(folder, path) for path in files]
    to_run += [requirements.read_pipfile(folder)] if folder.first("Pipfile", "Pipfile.lock") else []
    others = dict.fromkeys(path for path in (*found, *project.test_requirement_files()) if path not in files)
    to_test = [requirements.read_file(folder, path) for path in others]
    for lists, is_optional in ((to_run, False), (to_test, True)):
        texts = (text for wanted in lists for text in wanted.problems)
        recipe.problems += [Problem(text, "python", folder.path, is_optional) for text in texts]

    local = {path: extras for wanted in (*to_run, *to_test) for path, extras in wanted.local.items()}
    members = {path: Project(Folder(folder.workspace, path)) for path in local}
    of_members = [line for path, member in members.items() for line in member.requirements(local[path], to_test=False)]
    to_run.append(PipInstall(_remote(project.requirements(to_test=False), own_names), _pdm_pins(folder)))
    to_test.append(PipInstall(_remote(of_members + project.requirements(to_test=True), own_names)))
    _add_fetches(recipe, folder, to_run, to_test)
    for archive in (path for path in local if path.endswith(".whl")):
        command = ["install_offline", f"{WORKSPACE}/{archive}"]
        recipe.offline.append(step(f"Installing {archive}", folder, "python", command))
    return [project, *members.values()]


def add_declared(recipe: Recipe, project: Project, own_names: set[str]) -> None:
    """Add what tox or its kin install for the tests, on top of what a lock file has."""
    lists = [requirements.read_file(project.folder, path) for path in project.test_requirement_files()]
    _add_fetches(recipe, project.folder, [], [*lists, PipInstall(_remote(project.declaration.dependencies, own_names))])


def singly(folder: Folder, lines: list[str], base: PipInstall | None = None) -> tuple[RecipeStep, ...]:
    """Return an optional step that installs as many of `lines` as can be, beside `base`. With no lines, return none."""
    base = base or PipInstall()
    options = [line for line in lines if line.startswith("-") and not line.startswith(("-e", "--editable"))]
    if not (rest := [line for line in dict.fromkeys(lines) if line not in {*options, *base.lines}]):
        return ()
    command = ["fetch_singly", "\n".join(base.lines + options), "\n".join(base.constraints)]
    title = "Fetching the packages for tests and development one by one"
    return (optional(step(title, folder, "python", command + rest[:_MAX_FETCHED_SINGLY])),)


def _add_fetches(recipe: Recipe, folder: Folder, to_run: list[PipInstall], to_test: list[PipInstall]) -> None:
    # Locked versions go in first, and pip then leaves alone what satisfies the rest.
    recipe.fetch += [_fetch(folder, wanted) for wanted in to_run if wanted.is_hashed]
    recipe.fetch += [optional(_fetch(folder, wanted)) for wanted in to_test if wanted.is_hashed]
    base, everything = _joined(to_run), _joined(to_run + to_test)
    if everything.lines:
        parts = singly(folder, everything.lines, base)
        if parts and base.lines:
            parts = (_fetch(folder, base), *parts)
        recipe.fetch.append(replace(_fetch(folder, everything), fallback=parts))
    recipe.requirements += dict.fromkeys(line for wanted in to_run + to_test for line in wanted.lines)


def _fetch(folder: Folder, wanted: PipInstall) -> RecipeStep:
    command = ["fetch", "\n".join(wanted.lines), "\n".join(wanted.constraints)]
    return step("Fetching Python packages", folder, "python", command)


def _joined(lists: list[PipInstall]) -> PipInstall:
    """Join the lists that have no hashes."""
    unhashed = [wanted for wanted in lists if not wanted.is_hashed]
    lines = dict.fromkeys(line for wanted in unhashed for line in wanted.lines)
    return PipInstall(list(lines), [line for wanted in unhashed for line in wanted.constraints])


def _remote(lines: list[str], own_names: set[str]) -> list[str]:
    return [line for line in lines if name_in(line) not in own_names]


def _pdm_pins(folder: Folder) -> list[str]:
    """Return pdm.lock's versions as constraints, except for packages that it locks at more than one version."""
    found = re.findall(r'(?m)^name = "([\w.-]+)"\nversion = "([\w.!+-]+)"$', folder.text("pdm.lock"))
    pins = sorted(set(found))
    versions = Counter(name for name, _ in pins)
    return [f"{name}=={version}" for name, version in pins if versions[name] == 1]
