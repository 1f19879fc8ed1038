"""Which parts of a workspace its tests need. Only those can make a setup fail."""

from pathlib import Path

from astra.project.checks.discovery import discover
from astra.project.recipes.recipe import Problem, Recipe, RecipeStep

_LANGUAGES = {
    **dict.fromkeys(("pytest", "django", "unittest", "python", "python3"), "python"),
    **dict.fromkeys(("node", "npm"), "node"),
    "go": "go",
    **dict.fromkeys(("cargo", "cc"), "rust"),
    **dict.fromkeys(("ruby", "bundle"), "ruby"),
    **dict.fromkeys(("php", "composer", "phpunit"), "php"),
    **dict.fromkeys(("elixir", "mix"), "elixir"),
    **dict.fromkeys(("maven", "gradle", "javac", "mvn"), "java"),
    "dotnet": "dotnet",
}
"""Maps the kinds of checks, and the programs that they run, to their languages."""


class NeededParts:
    """A part is one language's project in one folder. It is needed if it has a check of its own.

    If no check shows what is tested, as when there is only `make test`, the first part is taken to be the project.
    """

    def __init__(self, workspace: Path, recipe: Recipe) -> None:
        checks = discover(workspace)
        self._parts = {(_LANGUAGES.get(check.kind, ""), check.folder) for check in checks if check.kind != "make"}
        if not self._parts:
            found: list[RecipeStep | Problem] = [*recipe.problems, *recipe.fetch]
            parts = [(item.language, item.folder) for item in found if item.language and item.folder is not None]
            self._parts = set(sorted(parts, key=lambda part: bool(part[1]))[:1])

    def has(self, item: RecipeStep | Problem) -> bool:
        return self.has_language(item.language) if item.folder is None else (item.language, item.folder) in self._parts

    def has_language(self, language: str) -> bool:
        return any(language == needed for needed, _ in self._parts)

    def has_program(self, program: str) -> bool:
        return not self._parts or self.has_language(_LANGUAGES.get(program, ""))
