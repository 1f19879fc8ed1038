"""Node.js: npm, pnpm and Yarn, with their workspaces."""

import json
import re

from astra.base.mounts import WORKSPACE
from astra.project.manifests import Folder
from astra.project.recipes.recipe import Recipe, step, texts, with_members

_MANIFEST = "package.json"
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm", "npm-shrinkwrap.json": "npm"}
_DEPENDENCY_KINDS = ("dependencies", "devDependencies", "optionalDependencies")
_HOOKS = ("preinstall", "install", "postinstall", "prepare")
_PNPM_BY_LOCKFILE_VERSION = {"5": "7", "6": "8"}
# These files may be the user's own and hold a token, so the fetch gets only lines of a harmless form.
_URL = r"https?://[\w.:-]+(?:/[\w./-]*)?"
_SAFE_CONFIG_LINES = {
    ".npmrc": rf"(?:@[\w.-]+:)?registry *= *{_URL}|[a-z-]+ *= *(?:true|false|hoisted|isolated)|[a-z-]*hoist-pattern.*",
    ".yarnrc.yml": rf"npmRegistryServer: *[\"']?{_URL}[\"']?|compressionLevel: *\w{{1,5}}|\w+: *(?:true|false)",
}


def add(recipe: Recipe, folders: list[Folder]) -> None:
    covered: set[str] = set()
    for root in (folder for folder in folders if _MANIFEST in folder.names):
        if root.path not in covered:
            members = with_members(root, _MANIFEST, _local_packages)
            covered |= {member.path for member in members if not member.first(*_LOCKS)}
            _add_project(recipe, root, members)


def _add_project(recipe: Recipe, root: Folder, members: list[Folder]) -> None:
    for member in members:
        recipe.check_parses("node", root, member, _MANIFEST)
    recipe.tools.add("npm")
    if not (
        declared := [name for member in members for kind in _DEPENDENCY_KINDS for name in member.table(_MANIFEST, kind)]
    ):
        return
    recipe.packages += declared
    for member in members:
        # The project's own scripts need its source, so they wait for the offline step.
        manifest = {key: value for key, value in member.table(_MANIFEST).items() if key != "scripts"}
        recipe.files[member.inside(_MANIFEST)] = json.dumps(manifest).encode()
        recipe.folders.add(member.inside("node_modules"))
    recipe.include(root, *_LOCKS, "pnpm-workspace.yaml")
    for patches in (root.child("patches"), root.child(".yarn/patches")):
        recipe.include(patches, *(name for name in sorted(patches.names) if name.endswith(".patch")))
    for name in sorted(_SAFE_CONFIG_LINES.keys() & root.names):
        lines = (line for line in root.text(name).split("\n") if re.fullmatch(_SAFE_CONFIG_LINES[name], line.rstrip()))
        recipe.files[root.inside(name)] = "\n".join(lines).encode()
    manager, commands = _fetch_commands(recipe, root)
    recipe.fetch.append(step(f"Fetching Node.js packages with {manager}", root, "node", *commands))
    if len(members) > 1 and manager == "npm":
        recipe.offline.append(
            step("Linking the workspaces' commands", root, "node", ["npm", "rebuild", "--ignore-scripts"])
        )
    for member in (*members[1:], root):
        if hooks := [hook for hook in _HOOKS if _is_needed_hook(member.value(_MANIFEST, "scripts", hook))]:
            commands = [[manager, "run", hook] for hook in hooks]
            recipe.offline.append(step(f"Running {' and '.join(hooks)}", member, "node", *commands))


def _fetch_commands(recipe: Recipe, root: Folder) -> tuple[str, list[list[str]]]:
    """Choose the package manager, and return its name with the commands that install the dependencies."""
    named = re.match(r"(npm|pnpm|yarn)@(\d+(?:\.\d+){0,2})", str(root.value(_MANIFEST, "packageManager")))
    lock = root.first(*(name for name in _LOCKS if not named or _LOCKS[name] == named[1]))
    manager = named[1] if named else _LOCKS[lock] if lock else "pnpm" if "pnpm-workspace.yaml" in root.names else "npm"
    head = root.text(lock)[:1000] if lock and manager != "npm" else ""
    if manager == "pnpm":
        written_by = re.search(r"lockfileVersion: '?(\d)", head)
        version = named[2] if named else _PNPM_BY_LOCKFILE_VERSION.get(written_by[1] if written_by else "", "10")
        return manager, [["get", "pnpm", version], ["with_pnpm", "--frozen-lockfile" if lock else "--no-lockfile"]]
    if manager == "npm":
        return manager, [["with_npm", "ci"] if lock else ["with_npm", "install", "--no-package-lock"]]
    version = named[2] if named else "4" if "__metadata:" in head else "1"
    if version.partition(".")[0] == "1":
        return manager, [["get", "yarn", version], ["with_yarn", "--frozen-lockfile" if lock else "--no-lockfile"]]
    # Plug'n'Play keeps its state among the project's own files, where the sandbox's would clash with the host's.
    recipe.env["YARN_NODE_LINKER"] = "node-modules"
    recipe.env["YARN_INSTALL_STATE_PATH"] = f"{WORKSPACE}/{root.inside('node_modules')}/.yarn-install-state.gz"
    return manager, [["get", "@yarnpkg/cli-dist", version], ["with_modern_yarn"]]


def _local_packages(folder: Folder) -> list[str]:
    """Return the patterns of a package's workspaces, and the paths of its dependencies that are folders."""
    workspaces = folder.value(_MANIFEST, "workspaces", "packages") or folder.value(_MANIFEST, "workspaces")
    patterns = texts(workspaces)
    if "pnpm-workspace.yaml" in folder.names:
        section = re.search(r"(?m)^packages:(.*(?:\n(?!\w).*)*)", folder.text("pnpm-workspace.yaml"))
        patterns += re.findall(r"!?[\w@.*][\w@./*-]*", re.sub("#.*", "", section[1] if section else ""))
    versions = texts([version for kind in _DEPENDENCY_KINDS for version in folder.table(_MANIFEST, kind).values()])
    patterns += [version.partition(":")[2] for version in versions if version.startswith(("file:", "link:", "portal:"))]
    return [pattern for pattern in patterns if not pattern.startswith("!")]


def _is_needed_hook(script: object) -> bool:
    """Whether a lifecycle script should run.

    One that only installs git hooks is of no use to tests, and the sandbox is not allowed to install them.
    """
    return isinstance(script, str) and not re.fullmatch(
        r"(?:npx )?(?:husky|lefthook|simple-git-hooks)[\w ./-]*", script
    )
