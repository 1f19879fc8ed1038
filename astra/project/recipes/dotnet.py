""".NET: packages go into NuGet's cache in the sandbox's home."""

import re
import shlex

from astra.project.checks.runners import compiled
from astra.project.checks.runners.base import files_named
from astra.project.manifests import Folder
from astra.project.recipes.recipe import Recipe, step
from astra.project.recipes.toolchains import Need
from astra.project.recipes.versions import parse, version_in

_PROJECT_FILE = r"(?i).*\.(?:(?:cs|fs|vb)proj|slnx?|props|targets)|global\.json|packages\.lock\.json|nuget\.config"
_VARIABLES = {
    "DOTNET_NOLOGO": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_ROLL_FORWARD": "Major",  # There is one runtime, which must also run the projects that target an older one.
    "MSBUILDDISABLENODEREUSE": "1",
    "NuGetAudit": "false",  # Each build would ask the registry for advisories.
}


def add(recipe: Recipe, folders: list[Folder]) -> None:
    for root in folders:
        targets = [shlex.split(check.label)[-1] for check in compiled.dotnet(root)]
        targets = targets or [f"./{name}" for name in root.matching("*.sln", "*.slnx", "*.[cfv][sb]proj")[:1]]
        if any(root.inside(target.removeprefix("./")) not in recipe.files for target in targets):
            _add_project(recipe, root, targets)


def _add_project(recipe: Recipe, root: Folder, targets: list[str]) -> None:
    recipe.tools.add("dotnet")
    recipe.env |= _VARIABLES
    texts = {path: root.text(path) for path in files_named(root, _PROJECT_FILE)}
    # A list of sources may hold a login.
    recipe.files |= {root.inside(path): None for path, text in texts.items() if "credentials>" not in text.lower()}
    everything = "\n".join(texts.values())
    recipe.packages += re.findall(r'<PackageReference\s+Include="([\w.-]+)"', everything)
    if pinned := version_in(str(root.value("global.json", "sdk", "version"))):
        recipe.needs.append(Need("dotnet", parse(str(pinned[0])), f"{root.inside('global.json')} names {pinned[0]}"))
    elif newest := max(map(int, re.findall(r"[>;]net(\d\d?)\.0\b", everything, re.ASCII)), default=0):
        reason = f"the project targets net{newest}.0"
        recipe.needs += [Need("dotnet", parse(f">={newest}"), reason), Need("dotnet", parse(str(newest)), reason, True)]
    restores = (["dotnet", "restore", target] for target in targets)
    recipe.fetch.append(step("Fetching NuGet packages", root, "dotnet", *restores))
