"""Go: modules go into the module cache in the sandbox's home."""

import re

from astra.project.manifests import Folder, go_dependencies
from astra.project.recipes.recipe import Recipe, step, with_members


def add(recipe: Recipe, folders: list[Folder]) -> None:
    modules = {
        member.path: member
        for root in folders
        if root.first("go.mod", "go.work")
        for member in with_members(root, "go.mod", _local_modules)
    }
    for module in modules.values():
        recipe.tools.add("go")
        recipe.include(module, "go.mod", "go.sum", "go.work", "go.work.sum")
        if (needed := go_dependencies(module)) and "modules.txt" not in module.child("vendor").names:
            recipe.packages += sorted(needed)
            recipe.fetch.append(step("Fetching Go modules", module, "go", ["go", "mod", "download"]))


def _local_modules(folder: Folder) -> list[str]:
    """Return the folders that `use` and `replace` directives name."""
    return re.findall(
        r'(?m)(?:^use|^|=>)[ \t]*"?(\.\.?(?:/[^\s"]*)?)"?(?:\s|$)',
        folder.text("go.work") + "\n" + folder.text("go.mod"),
    )
