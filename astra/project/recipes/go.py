"""Go: modules go into the module cache in the sandbox's home."""

import re

from astra.project.manifests import Folder, go_dependencies
from astra.project.recipes.recipe import Recipe, family, step


def add(recipe: Recipe, folders: list[Folder]) -> None:
    modules = {
        member.path: member
        for root in folders
        if root.first("go.mod", "go.work")
        for member in family(root, "go.mod", _named)
    }
    for module in modules.values():
        recipe.tools.add("go")
        recipe.show(module, "go.mod", "go.sum", "go.work", "go.work.sum")
        if (needed := go_dependencies(module)) and "modules.txt" not in module.child("vendor").names:
            recipe.packages += sorted(needed)
            recipe.fetch.append(step("Fetching Go modules", module, "", ["go", "mod", "download"]))


def _named(folder: Folder) -> list[str]:
    """The folders in `use` and `replace` directives."""
    return re.findall(
        r'(?m)(?:^use|^|=>)[ \t]*"?(\.\.?(?:/[^\s"]*)?)"?(?:\s|$)',
        folder.text("go.work") + "\n" + folder.text("go.mod"),
    )
