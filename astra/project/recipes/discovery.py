"""From a workspace to its recipe, and to a fingerprint of all that a setup's result depends on."""

import hashlib
import os
import re
from pathlib import Path

from astra.base.untrusted import paths
from astra.errors import UsageError
from astra.project import roles
from astra.project.checks.discovery import subprojects
from astra.project.manifests import MAKEFILES, Folder
from astra.project.recipes import dotnet, elixir, go, java, needs, node, php, python, ruby, rust, system
from astra.project.recipes.recipe import Recipe, locate
from astra.project.recipes.request import SetupRequest

_MAX_LOCK_FILE = 64 << 20


def derive(workspace: Path, *, reads_tests: bool = True) -> Recipe:
    """Build the recipe for the project at the root, and for those up to two folders down.

    Without `reads_tests` it has only what the manifests declare, which is quicker to find.
    """
    recipe, folders = Recipe(), _projects(workspace)
    python.add(recipe, folders, reads_tests=reads_tests)
    for part in (node, go, rust, ruby, php, elixir, java, dotnet, system, needs):
        part.add(recipe, folders)
    return recipe


def read_files(workspace: Path, recipe: Recipe) -> dict[str, bytes]:
    """Read the files that the recipe's fetch steps are given."""
    files = {}
    for path, given in recipe.files.items():
        data = paths.read(workspace, path, _MAX_LOCK_FILE + 1) if given is None else given
        if data is None or len(data) > _MAX_LOCK_FILE:
            raise UsageError(f"--setup auto cannot read {path}: it is a link or larger than 64 MB. Use --setup CMD.")
        files[path] = data
    return files


def fingerprint(workspace: Path, request: SetupRequest, recipe: Recipe) -> str:
    """Hash the inputs of a setup, so that its result can be cached.

    Source files do not count. For a custom command, every manifest and lock file counts, and so does each file that the
    command names.
    """
    files = dict(recipe.files)
    if request.command:
        root, words = Folder(workspace), re.findall(r"[\w./@+-]+", request.command.replace("/workspace/", "./"))
        places = filter(None, (locate(root, word) for word in (*words, *(MAKEFILES if "make" in words else ()))))
        files |= dict.fromkeys(place.path for place in places)
        for folder in _projects(workspace):
            files |= {folder.inside(name): None for name in folder.names if roles.role(name) == "manifest"}
    digest = hashlib.sha256(
        ascii((recipe.fetch, recipe.offline, sorted(recipe.tools | recipe.libraries), recipe.env)).encode()
    )
    digest.update(ascii(recipe.needs).encode())
    for path, given in sorted(files.items()):
        if (data := paths.read(workspace, path, _MAX_LOCK_FILE) if given is None else given) is not None:
            digest.update(os.fsencode(path) + b"\0" + hashlib.sha256(data).digest())
    return digest.hexdigest()


def _projects(workspace: Path) -> list[Folder]:
    return [Folder(workspace), *subprojects(workspace)]
