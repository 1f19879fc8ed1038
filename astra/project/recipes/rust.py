"""Rust: crates go into Cargo's registry in the sandbox's home."""

from astra.project.manifests import Folder
from astra.project.recipes.recipe import Recipe, locate, step, tables, texts, with_members

_MANIFEST = "Cargo.toml"
_DEPENDENCY_KINDS = ("dependencies", "dev-dependencies", "build-dependencies")
_TARGET_FOLDERS = {"bin": "src/bin", "test": "tests", "bench": "benches", "example": "examples"}


def add(recipe: Recipe, folders: list[Folder]) -> None:
    covered: set[str] = set()
    for root in (folder for folder in folders if _MANIFEST in folder.names):
        if root.path not in covered:
            members = with_members(root, _MANIFEST, _local_crates)
            covered |= {member.path for member in members if "Cargo.lock" not in member.names}
            _add_project(recipe, root, members)


def _add_project(recipe: Recipe, root: Folder, members: list[Folder]) -> None:
    recipe.tools |= {"cargo", "cc"}
    for member in members:
        recipe.check_parses("rust", root, member, _MANIFEST)
    entries = [entry for member in members for entry in _dependencies(member)]
    if remote := [
        name for name, entry in entries if not (isinstance(entry, dict) and {"path", "workspace"} & {*entry})
    ]:
        recipe.packages += remote
        recipe.include(root, "Cargo.lock")
        for member in members:
            recipe.include(member, _MANIFEST)
            recipe.files |= dict.fromkeys(_target_files(member), b"")
        recipe.fetch.append(step("Fetching crates", root, "rust", ["cargo", "fetch", "--config", "net.offline=false"]))
        if "Cargo.lock" not in root.names:
            recipe.env["CARGO_NET_OFFLINE"] = "true"  # With no lock file, Cargo would want a fresh index.


def _dependencies(folder: Folder) -> list[tuple[str, object]]:
    manifest = folder.table(_MANIFEST)
    scopes = [manifest, *tables([manifest.get("workspace")]), *tables(manifest.get("target"))]
    lists = tables([scope.get(kind) for scope in scopes for kind in _DEPENDENCY_KINDS]) + tables(manifest.get("patch"))
    return [entry for entries in lists for entry in entries.items()]


def _local_crates(folder: Folder) -> list[str]:
    entries = tables([entry for _, entry in _dependencies(folder)])
    return texts(folder.value(_MANIFEST, "workspace", "members")) + texts([entry.get("path") for entry in entries])


def _target_files(folder: Folder) -> list[str]:
    """Return the paths of a crate's target files.

    Cargo refuses a manifest whose targets have no files, so the fetch is given empty ones.
    """
    if not folder.table(_MANIFEST, "package"):
        return []
    names = ["src/lib.rs", "src/main.rs"]
    names += [f"src/bin/{name}.rs" for name in texts([folder.value(_MANIFEST, "package", "default-run")])]
    for kind, place in _TARGET_FOLDERS.items():
        targets = tables(folder.value(_MANIFEST, kind))
        names += [f"{place}/{target.get('name')}.rs" for target in targets if "path" not in target]
    # A binary with the package's name is src/main.rs, and two files for one target are an error too.
    names = [name for name in names if name != f"src/bin/{folder.value(_MANIFEST, 'package', 'name')}.rs"]
    return [file.path for name in names if (file := locate(folder, name))]
