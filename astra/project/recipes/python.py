"""Python: one virtualenv for all the projects of a workspace, filled by uv, Poetry or pip."""

from astra.base.mounts import WORKSPACE
from astra.project.manifests import Folder
from astra.project.recipes import requirements
from astra.project.recipes.metadata import Project, for_tests, name_in
from astra.project.recipes.recipe import Recipe, family, step, tables, texts
from astra.project.recipes.requirements import Wanted

_PYPROJECT = "pyproject.toml"
_MANIFESTS = (_PYPROJECT, "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock")


def add(recipe: Recipe, folders: list[Folder]) -> None:
    found = [folder for folder in folders if folder.first(*_MANIFESTS) or requirements.requirement_files(folder)]
    projects = [Project(folder) for folder in found]
    own = {project.name for project in projects} - {""}
    fetched, covered, local = len(recipe.fetch), set[str](), dict[str, Project]()
    for project in projects:
        folder = project.folder
        if folder.path in covered:
            continue
        recipe.check(folder, _PYPROJECT)
        if "uv.lock" in folder.names:
            members = _uv(recipe, project)
        elif "poetry.lock" in folder.names or project.table("tool poetry dependencies"):
            members = _poetry(recipe, project)
        else:
            members = _pip(recipe, project, own)
        covered |= {member.folder.path for member in members if "uv.lock" in folder.names}
        local |= {member.folder.path: member for member in members if member.is_package}
    for package in local.values():
        _install_offline(recipe, package)
    if len(recipe.fetch) > fetched:
        recipe.tools.add("python3")
        recipe.fetch.insert(fetched, step("Making the virtualenv", folders[0], "python", ["make_venv"]))
        recipe.fetch.append(step("Adding pytest", folders[0], "python", ["add_pytest"]))


def _pip(recipe: Recipe, project: Project, own: set[str]) -> list[Project]:
    folder = project.folder
    files = dict.fromkeys([*requirements.requirement_files(folder), *project.requirement_files()])
    lists = [requirements.read_file(folder, path) for path in files]
    lists += [requirements.read_pipfile(folder)] if folder.first("Pipfile", "Pipfile.lock") else []
    local = {path: extras for wanted in lists for path, extras in wanted.local.items()}
    members = {path: Project(Folder(folder.workspace, path)) for path in local}
    declared = [line for path, member in members.items() for line in member.requirements(local[path], to_test=False)]
    loose = Wanted([line for line in declared + project.requirements(to_test=True) if name_in(line) not in own])
    for wanted in (wanted for wanted in lists if not wanted.is_hashed):
        loose.lines += wanted.lines
        loose.constraints += wanted.constraints
    # Locked versions go in first, and pip then leaves alone what satisfies the rest.
    for wanted in (*(wanted for wanted in lists if wanted.is_hashed), loose):
        if lines := list(dict.fromkeys(wanted.lines)):
            recipe.requirements += lines
            command = ["fetch", "\n".join(lines), "\n".join(wanted.constraints)]
            recipe.fetch.append(step("Fetching Python packages", folder, "python", command))
    recipe.problems += [problem for wanted in lists for problem in wanted.problems]
    for archive in (path for path in local if path.endswith(".whl")):
        recipe.offline.append(step(f"Installing {archive}", folder, "python", ["install", f"{WORKSPACE}/{archive}"]))
    return [project, *members.values()]


def _uv(recipe: Recipe, project: Project) -> list[Project]:
    def named(folder: Folder) -> list[str]:
        members = texts(folder.value(_PYPROJECT, "tool", "uv", "workspace", "members"))
        return members + _paths(folder.value(_PYPROJECT, "tool", "uv", "sources"))

    members = [Project(folder) for folder in family(project.folder, _PYPROJECT, named)]
    own = {member.name for member in members}
    for member in members:
        recipe.show(member.folder, _PYPROJECT)
        recipe.requirements += [line for line in member.requirements(to_test=True) if name_in(line) not in own]
    recipe.show(project.folder, "uv.lock")
    recipe.env["UV_NO_SYNC"] = "1"  # Or `uv run` would want the network.
    options = [f"--extra={name}" for name in for_tests(project.table("project optional-dependencies"))]
    options += [f"--group={name}" for name in for_tests(project.groups)]
    recipe.fetch.append(step("Fetching Python packages with uv", project.folder, "python", ["with_uv", *options]))
    return members


def _poetry(recipe: Recipe, project: Project) -> list[Project]:
    def declared(folder: Folder) -> dict[str, object]:
        poetry = folder.table(_PYPROJECT, "tool", "poetry")
        lists = [poetry.get("dependencies"), poetry.get("dev-dependencies")]
        lists += [group.get("dependencies") for group in tables(poetry.get("group"))]
        return {name: entry for entries in tables(lists) for name, entry in entries.items()}

    folders = family(project.folder, _PYPROJECT, lambda folder: _paths(declared(folder)))
    for folder in folders:
        recipe.show(folder, _PYPROJECT)
    recipe.show(project.folder, "poetry.lock")
    remote = [name for name, entry in declared(project.folder).items() if name != "python" and not _paths([entry])]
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


def _paths(entries: object) -> list[str]:
    return texts([entry.get("path") for entry in tables(entries)])
