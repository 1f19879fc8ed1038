"""PHP: Composer fills each project's `vendor` folder."""

import json

from astra.project.checks.runners import scripting
from astra.project.manifests import Folder
from astra.project.recipes.recipe import Recipe, step, tables, texts, with_members

_MANIFEST = "composer.json"
_EXTENSIONS = {
    **{name: f"php-{name}" for name in ("bcmath", "bz2", "gd", "gmp", "intl", "ldap", "redis", "soap", "zip")},
    **dict.fromkeys(("sqlite3", "pdo_sqlite"), "php-sqlite3"),
    **dict.fromkeys(("pgsql", "pdo_pgsql"), "php-pgsql"),
    **dict.fromkeys(("mysqli", "pdo_mysql"), "php-mysql"),
}
"""The Debian package of each well-known extension that does not come with Composer."""


def add(recipe: Recipe, folders: list[Folder]) -> None:
    for folder in folders:
        if any(check.label == "phpunit" for check in scripting.php(folder)):
            recipe.tools.add("phpunit")  # The project expects the system's, as it requires none.
        if _MANIFEST in folder.names:
            _add_project(recipe, folder)


def _add_project(recipe: Recipe, root: Folder) -> None:
    recipe.tools.add("composer")
    recipe.check_parses("php", root, root, _MANIFEST)
    required = [*root.table(_MANIFEST, "require"), *root.table(_MANIFEST, "require-dev")]
    recipe.packages += [name for name in required if "/" in name]
    recipe.libraries |= {package for name, package in _EXTENSIONS.items() if f"ext-{name}" in required}
    for member in with_members(root, _MANIFEST, _local_packages):
        manifest = {key: value for key, value in member.table(_MANIFEST).items() if key != "scripts"}
        recipe.files[member.inside(_MANIFEST)] = json.dumps(manifest).encode()
    recipe.include(root, "composer.lock")
    recipe.folders.add(root.inside("vendor"))
    install = ["composer", "install", "--no-interaction", "--no-progress", "--no-cache", "--no-autoloader"]
    recipe.fetch.append(step("Fetching PHP packages", root, "php", install))
    # The autoloader lists the project's own classes, so it waits for the source.
    recipe.offline.append(step("Writing the autoloader", root, "php", ["composer", "dump-autoload", "-n"]))


def _local_packages(folder: Folder) -> list[str]:
    repositories = tables(folder.value(_MANIFEST, "repositories"))
    return texts([each.get("url") for each in repositories if each.get("type") == "path"])
