"""Elixir: Mix fills each project's `deps` folder."""

import re

from astra.project.manifests import Folder
from astra.project.recipes.recipe import Recipe, step, with_members

_MANIFEST = "mix.exs"
_FETCH = (
    ["mix", "local.hex", "--force", "--if-missing"],
    ["mix", "local.rebar", "--force", "--if-missing"],
    ["mix", "deps.get", "--only", "test"],
)
_ERLANG_PARTS = {"erlang-inets", "erlang-parsetools", "erlang-ssl", "erlang-xmerl"}
"""Debian ships these apart, and Hex and many of its packages need them."""


def add(recipe: Recipe, folders: list[Folder]) -> None:
    covered: set[str] = set()
    for root in (folder for folder in folders if _MANIFEST in folder.names and folder.path not in covered):
        members = with_members(root, _MANIFEST, _local_projects)
        covered |= {member.path for member in members}
        recipe.tools.add("mix")
        if remote := [name for member in members for name in _remote_dependencies(member)]:
            recipe.packages += remote
            recipe.libraries |= _ERLANG_PARTS
            for member in members:
                recipe.include(member, _MANIFEST, "mix.lock", "VERSION")
            recipe.folders.add(root.inside("deps"))
            recipe.fetch.append(step("Fetching Elixir packages", root, "elixir", *_FETCH))


def _remote_dependencies(folder: Folder) -> list[str]:
    return re.findall(r'(?m)^[^#\n]{0,200}?\{:(\w+),\s*(?:"[~<>= ]*\d|git(?:hub)?:)', folder.text(_MANIFEST))


def _local_projects(folder: Folder) -> list[str]:
    """Return the pattern of an umbrella's applications, and the dependencies that are folders."""
    found = re.findall(r'\b(apps_)?path: *"([^"\n]+)"', folder.text(_MANIFEST))
    return [f"{path}/*" if is_umbrella else path for is_umbrella, path in found]
