"""Recognising dependency and cache folders. A common name such as `target` counts only beside its tool's manifest.

These folders are never synced, so each side has its own. The sandbox's dependencies are stored with the session. Its
caches are not, since a tool can make them again, and would trust them wrongly if they came back with new times.
"""

from collections.abc import Container
from typing import Literal

from astra.workbench.guard.folding import fold

Kind = Literal["dependencies", "cache"]

_NPM = ("package.json",)
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")

_MARKERS: dict[str, Kind] = {"pyvenv.cfg": "dependencies", "conda-meta": "dependencies", "CACHEDIR.TAG": "cache"}
_TOOL_FOLDERS: dict[str, Kind] = {
    **dict.fromkeys(("node_modules", ".venv", ".tox", ".nox", ".terraform"), "dependencies"),
    **dict.fromkeys(("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".direnv"), "cache"),
    # Like `.git`, these hold logins and hooks. Unlike it, they get no private counterpart.
    **dict.fromkeys((".hg", ".jj", ".sl", ".svn", ".bzr"), "dependencies"),
}
_BESIDE_MANIFEST: dict[str, tuple[Kind, tuple[str, ...]]] = {
    **dict.fromkeys((".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular"), ("cache", _NPM)),
    "target": ("cache", ("Cargo.toml", "pom.xml", "build.sbt", "project.clj")),
    ".gradle": ("cache", _GRADLE),
    "build": ("cache", _GRADLE),
    ".zig-cache": ("cache", ("build.zig",)),
    "_build": ("cache", ("mix.exs", "dune-project")),
    "deps": ("dependencies", ("mix.exs",)),
    "vendor": ("dependencies", ("composer.json",)),
    ".dart_tool": ("dependencies", ("pubspec.yaml",)),
    ".build": ("dependencies", ("Package.swift",)),
}
_FOLDED_MARKERS = frozenset(map(fold, _MARKERS))


def kind_by_name(name: str, siblings: Container[str]) -> Kind | None:
    """Judge a folder by its name and by the names of the files beside it."""
    if found := _BESIDE_MANIFEST.get(name := fold(name)):
        return found[0] if any(manifest in siblings for manifest in found[1]) else None
    return _TOOL_FOLDERS.get(name)


def kind_by_content(names: Container[str]) -> Kind | None:
    """Judge a folder by the names in it."""
    return next((kind for marker, kind in _MARKERS.items() if marker in names), None)


def is_marker(name: str) -> bool:
    """Whether a file with this name makes the folder around it count as a dependency or cache folder."""
    return fold(name) in _FOLDED_MARKERS
