"""The versions that a project pins for version managers such as pyenv, nvm, rustup, asdf and mise."""

import re
from collections.abc import Iterator

from astra.project.manifests import Folder, strings
from astra.project.recipes.toolchains import TOOLCHAINS, Need
from astra.project.recipes.versions import Range, series, version_in

_ONE_TOOL = {
    ".python-version": "python",
    ".nvmrc": "node",
    ".node-version": "node",
    ".go-version": "go",
    ".java-version": "java",
}
_MISE = (".mise.toml", "mise.toml", ".config/mise.toml", ".config/mise/config.toml", ".mise/config.toml")
_ALIASES = {"nodejs": "node", "golang": "go"}
_NODE_CODENAMES = "argon boron carbon dubnium erbium fermium gallium hydrogen iron jod krypton"
# Anything else, such as `pypy3.10`, `nightly-2025-01-01` or a virtualenv's name, is not a version of the toolchain.
_BEFORE_THE_NUMBER = {
    "python": "(?:c?python[-@]?)?",
    "node": "v?",
    "rust": "",
    "dotnet": "",
    "go": "(?:go|v)?",
    "java": r"(?:[a-z][a-z\d-]*?-)?(?:1\.(?=[5-8]\b))?",
}


def pins(folder: Folder) -> Iterator[Need]:
    """Yield a need for each pin. It allows any release of the pinned series, as not all releases can be fetched."""
    for file, language, names in _pinned_names(folder):
        known = {name: found for name in names[:20] if (found := _series_of(language, name.lower()))}
        if known:
            yield Need(language, list(known.values()), f"{folder.inside(file)} names {next(iter(known))[:40]}")


def malformed(folder: Folder) -> list[str]:
    return [folder.inside(file) for file in _MISE if folder.text(file) and folder.value(file) is None]


def wants_nightly_rust(folder: Folder) -> bool:
    names = (name for _, language, names in _pinned_names(folder) if language == "rust" for name in names)
    return any(name.startswith("nightly") for name in names)


def _pinned_names(folder: Folder) -> Iterator[tuple[str, str, list[str]]]:
    """Yield a file, a language, and the names of the versions that the file lists for it."""
    for file, language in _ONE_TOOL.items():
        yield file, language, [word for words in _rows(folder, file) for word in words]
    for file in ("rust-toolchain.toml", "rust-toolchain"):
        rows = _rows(folder, file)
        channels = [words[1] for words in rows if words[0] == "channel" and words[1:]]
        yield file, "rust", channels or [words[0] for words in rows[:1]]
    for file in (".tool-versions", ".sdkmanrc"):
        for tool, *names in _rows(folder, file):
            yield file, _ALIASES.get(tool.lower(), tool.lower()), names
    for file in (file for file in _MISE if file.partition("/")[0] in folder.names):
        for tool, value in folder.table(file, "tools").items():
            yield file, _ALIASES.get(tool, tool), strings(value.get("version") if isinstance(value, dict) else value)
    yield "runtime.txt", "python", [words[0] for words in _rows(folder, "runtime.txt") if "python" in words[0]]


def _rows(folder: Folder, file: str) -> list[list[str]]:
    text = folder.text(file)[:10_000] if file in folder.names else ""
    # PowerShell writes UTF-16, whose ASCII is still there between the bytes that do not decode.
    lines = re.sub("[\0\ufffd]", "", text).splitlines()
    return [words for line in lines if (words := re.findall(r"""[^\s=,"']+""", line.partition("#")[0]))]


def _series_of(language: str, name: str) -> Range | None:
    if language == "node" and name.removeprefix("lts/") in (codenames := _NODE_CODENAMES.split()):
        return series((4 + 2 * codenames.index(name.removeprefix("lts/")),))
    if language not in TOOLCHAINS:
        return None
    found = re.match(rf"{_BEFORE_THE_NUMBER[language]}(\d+(?:\.\d+)*)", name, re.ASCII)
    if not (found and (version := version_in(found[1]))):
        return None
    return series(version[: min(TOOLCHAINS[language].series_length, found[1].count(".") + 1)])
