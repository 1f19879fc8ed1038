"""Python: one virtualenv for all the projects of a workspace, filled by uv, Poetry or pip."""

from dataclasses import replace

from astra.project.declared import unreadable
from astra.project.manifests import Folder
from astra.project.recipes import pip, requirements, version_files
from astra.project.recipes.metadata import Project, name_in
from astra.project.recipes.recipe import Problem, Recipe, optional, step, tables, texts, with_members
from astra.project.recipes.undeclared import UndeclaredNeeds

_PYPROJECT = "pyproject.toml"
_MANIFESTS = (_PYPROJECT, "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock", "tox.ini", "tox.toml", "noxfile.py")
_PROGRAMS_OF_BACKENDS = {
    "maturin": ("cargo", "cc"),
    "meson-python": ("ninja", "patchelf"),
    "scikit-build": ("cmake", "ninja"),
    "scikit-build-core": ("cmake", "ninja"),
    "setuptools-rust": ("cargo", "cc"),
}


def add(recipe: Recipe, folders: list[Folder], *, reads_tests: bool) -> None:
    found = [folder for folder in folders if folder.first(*_MANIFESTS) or requirements.requirement_files(folder)]
    projects = [Project(folder) for folder in found]
    own_names = {project.name for project in projects} - {""}
    earlier_steps, covered, local = len(recipe.fetch), set[str](), dict[str, Project]()
    for project in projects:
        folder = project.folder
        if folder.path in covered:
            continue
        recipe.check_parses("python", folder, folder, _PYPROJECT)
        for path in unreadable(folder, with_workflows=not project.declaration.commands):
            text = f"{path} is malformed or too large, so what it declares for the tests is not followed"
            recipe.problems.append(Problem(text, "python", folder.path, is_optional=True))
        if "uv.lock" in folder.names:
            members = _add_with_uv(recipe, project)
        elif "poetry.lock" in folder.names or project.table("tool poetry dependencies"):
            members = _add_with_poetry(recipe, project)
        else:
            members = pip.add_project(recipe, project, own_names)
        covered |= {member.folder.path for member in members if "uv.lock" in folder.names}
        local |= {member.folder.path: member for member in members if member.is_package}
    for project in projects if reads_tests else ():
        _add_undeclared(recipe, project, own_names)
    for package in local.values():
        _install_offline(recipe, package)
    names_python = any(project.required_pythons for project in projects) or any(map(_pins_python, folders))
    if len(recipe.fetch) > earlier_steps or names_python:
        recipe.tools.add("python3")
        make = step("Making the virtualenv", folders[0], "python", ["make_venv"])
        recipe.fetch.insert(earlier_steps, replace(make, folder=None))
        recipe.fetch.append(replace(step("Adding pytest", folders[0], "python", ["add_pytest"]), folder=None))


def _add_undeclared(recipe: Recipe, project: Project, own_names: set[str]) -> None:
    """These are guesses, so the setup goes on if they cannot be fetched."""
    needs, declared = UndeclaredNeeds(project.folder), own_names | set(map(name_in, recipe.requirements))
    recipe.fetch += pip.singly(project.folder, [name for name in needs.packages() if name not in declared])
    recipe.libraries.update(needs.system_packages())


def _pins_python(folder: Folder) -> bool:
    has_python = folder.matching("*.py", ".python-version", *_MANIFESTS)
    return bool(has_python) and any(need.language == "python" for need in version_files.pins(folder))


def _add_with_uv(recipe: Recipe, project: Project) -> list[Project]:
    def named(folder: Folder) -> list[str]:
        members = texts(folder.value(_PYPROJECT, "tool", "uv", "workspace", "members"))
        return members + _local_paths(folder.value(_PYPROJECT, "tool", "uv", "sources"))

    members = [Project(folder) for folder in with_members(project.folder, _PYPROJECT, named)]
    own_names, wanted = {member.name for member in members}, list[str]()
    for member in members:
        recipe.include(member.folder, _PYPROJECT)
        wanted += [line for line in member.requirements(to_test=True) if name_in(line) not in own_names]
    recipe.requirements += wanted
    recipe.include(project.folder, "uv.lock")
    recipe.env["UV_NO_SYNC"] = "1"  # Otherwise `uv run` would need the network.
    options = [f"--extra={name}" for name in project.test_extras(project.table("project optional-dependencies"))]
    options += [f"--group={name}" for name in project.test_groups(project.groups)]
    _add_locked(recipe, project, "uv", options, "--no-default-groups", wanted)
    pip.add_declared(recipe, project, own_names)
    return members


def _add_with_poetry(recipe: Recipe, project: Project) -> list[Project]:
    def declared(folder: Folder) -> dict[str, object]:
        poetry = folder.table(_PYPROJECT, "tool", "poetry")
        lists = [poetry.get("dependencies"), poetry.get("dev-dependencies")]
        lists += [group.get("dependencies") for group in tables(poetry.get("group"))]
        return {name: entry for entries in tables(lists) for name, entry in entries.items()}

    folders = with_members(project.folder, _PYPROJECT, lambda folder: _local_paths(declared(folder)))
    for folder in folders:
        recipe.include(folder, _PYPROJECT)
    recipe.include(project.folder, "poetry.lock")
    remote = [
        name for name, entry in declared(project.folder).items() if name != "python" and not _local_paths([entry])
    ]
    recipe.requirements += remote + project.requirements(to_test=True)
    extras = project.test_extras(project.table("tool poetry extras") | project.table("project optional-dependencies"))
    options = [f"--extras={name}" for name in extras]
    options += [f"--with={name}" for name in project.test_groups(project.table("tool poetry group") | project.groups)]
    _add_locked(recipe, project, "Poetry", options, "--only=main", remote + project.requirements(to_test=True))
    members = [Project(folder) for folder in folders]
    pip.add_declared(recipe, project, {member.name for member in members})
    return members


def _add_locked(
    recipe: Recipe, project: Project, manager: str, options: list[str], only_main: str, wanted: list[str]
) -> None:
    """Add a package manager's step. If it fails, `only_main` gets what the project needs to run, and pip the rest."""
    folder, title, command = project.folder, f"Fetching Python packages with {manager}", f"with_{manager.lower()}"
    parts = (step(title, folder, "python", [command, only_main]), *pip.singly(folder, wanted))
    recipe.fetch.append(replace(step(title, folder, "python", [command, *options]), fallback=parts))


def _install_offline(recipe: Recipe, package: Project) -> None:
    builders = package.build_requirements()
    recipe.tools.update(program for line in builders for program in _PROGRAMS_OF_BACKENDS.get(name_in(line), ()))
    command = ["fetch_builders", "\n".join(builders)]
    recipe.fetch.append(optional(step("Fetching what builds the project", package.folder, "python", command)))
    command = ["build_in_place", "install_offline", "--editable", "."]
    recipe.offline.append(step("Installing the project", package.folder, "python", command))


def _local_paths(entries: object) -> list[str]:
    return texts([entry.get("path") for entry in tables(entries)])
