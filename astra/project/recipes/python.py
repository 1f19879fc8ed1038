"""Python: one virtualenv for all the projects of a workspace, filled by uv, Poetry or pip."""

from astra.base.mounts import WORKSPACE
from astra.project.manifests import Folder
from astra.project.recipes import requirements
from astra.project.recipes.metadata import Project, for_tests, name_in
from astra.project.recipes.recipe import Recipe, step, tables, texts, with_members
from astra.project.recipes.requirements import PipInstall

_PYPROJECT = "pyproject.toml"
_MANIFESTS = (_PYPROJECT, "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock")


def add(recipe: Recipe, folders: list[Folder]) -> None:
    found = [folder for folder in folders if folder.first(*_MANIFESTS) or requirements.requirement_files(folder)]
    projects = [Project(folder) for folder in found]
    own_names = {project.name for project in projects} - {""}
    earlier_steps, covered, local = len(recipe.fetch), set[str](), dict[str, Project]()
    for project in projects:
        folder = project.folder
        if folder.path in covered:
            continue
        recipe.check_parses(folder, _PYPROJECT)
        if "uv.lock" in folder.names:
            members = _add_with_uv(recipe, project)
        elif "poetry.lock" in folder.names or project.table("tool poetry dependencies"):
            members = _add_with_poetry(recipe, project)
        else:
            members = _add_with_pip(recipe, project, own_names)
        covered |= {member.folder.path for member in members if "uv.lock" in folder.names}
        local |= {member.folder.path: member for member in members if member.is_package}
    for package in local.values():
        _install_offline(recipe, package)
    if len(recipe.fetch) > earlier_steps:
        recipe.tools.add("python3")
        recipe.fetch.insert(earlier_steps, step("Making the virtualenv", folders[0], "python", ["make_venv"]))
        recipe.fetch.append(step("Adding pytest", folders[0], "python", ["add_pytest"]))


def _add_with_pip(recipe: Recipe, project: Project, own_names: set[str]) -> list[Project]:
    """Add the steps that fetch a project's dependencies with pip. Returns it and the local projects that it needs."""
    folder = project.folder
    files = dict.fromkeys([*requirements.requirement_files(folder), *project.requirement_files()])
    lists = [requirements.read_file(folder, path) for path in files]
    lists += [requirements.read_pipfile(folder)] if folder.first("Pipfile", "Pipfile.lock") else []
    local = {path: extras for wanted in lists for path, extras in wanted.local.items()}
    members = {path: Project(Folder(folder.workspace, path)) for path in local}
    declared = [line for path, member in members.items() for line in member.requirements(local[path], to_test=False)]
    unhashed = PipInstall(
        [line for line in declared + project.requirements(to_test=True) if name_in(line) not in own_names]
    )
    for wanted in (wanted for wanted in lists if not wanted.is_hashed):
        unhashed.lines += wanted.lines
        unhashed.constraints += wanted.constraints
    # Locked versions go in first, and pip then leaves alone what satisfies the rest.
    for wanted in (*(wanted for wanted in lists if wanted.is_hashed), unhashed):
        if lines := list(dict.fromkeys(wanted.lines)):
            recipe.requirements += lines
            command = ["fetch", "\n".join(lines), "\n".join(wanted.constraints)]
            recipe.fetch.append(step("Fetching Python packages", folder, "python", command))
    recipe.problems += [problem for wanted in lists for problem in wanted.problems]
    for archive in (path for path in local if path.endswith(".whl")):
        recipe.offline.append(step(f"Installing {archive}", folder, "python", ["install", f"{WORKSPACE}/{archive}"]))
    return [project, *members.values()]


def _add_with_uv(recipe: Recipe, project: Project) -> list[Project]:
    def named(folder: Folder) -> list[str]:
        members = texts(folder.value(_PYPROJECT, "tool", "uv", "workspace", "members"))
        return members + _local_paths(folder.value(_PYPROJECT, "tool", "uv", "sources"))

    members = [Project(folder) for folder in with_members(project.folder, _PYPROJECT, named)]
    own_names = {member.name for member in members}
    for member in members:
        recipe.include(member.folder, _PYPROJECT)
        recipe.requirements += [line for line in member.requirements(to_test=True) if name_in(line) not in own_names]
    recipe.include(project.folder, "uv.lock")
    recipe.env["UV_NO_SYNC"] = "1"  # Otherwise `uv run` would need the network.
    options = [f"--extra={name}" for name in for_tests(project.table("project optional-dependencies"))]
    options += [f"--group={name}" for name in for_tests(project.groups)]
    recipe.fetch.append(step("Fetching Python packages with uv", project.folder, "python", ["with_uv", *options]))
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
    extras = for_tests(project.table("tool poetry extras") | project.table("project optional-dependencies"))
    options = [f"--extras={name}" for name in extras]
    options += [f"--with={name}" for name in for_tests(project.table("tool poetry group") | project.groups)]
    command = ["with_poetry", *options]
    recipe.fetch.append(step("Fetching Python packages with Poetry", project.folder, "python", command))
    return [Project(folder) for folder in folders]


def _install_offline(recipe: Recipe, package: Project) -> None:
    command = ["fetch_builders", "\n".join(package.build_requirements())]
    recipe.fetch.append(step("Fetching what builds the project", package.folder, "python", command))
    recipe.offline.append(step("Installing the project", package.folder, "python", ["install_editable"]))


def _local_paths(entries: object) -> list[str]:
    return texts([entry.get("path") for entry in tables(entries)])
