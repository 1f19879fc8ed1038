"""Reading a project folder's manifests as data. A malformed manifest reads as empty."""

import ast
import configparser
import json
import os
import posixpath
import re
import tomllib
import warnings
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from astra.base.untrusted import paths
from astra.project import roles

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class Folder:
    """One folder of the workspace, whose files are read without following links and parsed at most once."""

    def __init__(self, workspace: Path, path: str = "") -> None:
        self.workspace, self.path = workspace, path
        self._parsed: dict[str, Any] = {}

    @cached_property
    def names(self) -> frozenset[str]:
        with suppress(OSError), paths.open_folder(self.workspace, self.path) as descriptor:
            return frozenset(os.listdir(descriptor))
        return frozenset()

    def inside(self, name: str) -> str:
        """Return the path of `name` relative to the workspace."""
        return posixpath.join(self.path, name)

    def child(self, name: str) -> "Folder":
        return Folder(self.workspace, self.inside(name))

    def has(self, path: str) -> bool:
        """Whether a relative path names something at or below this folder."""
        parent, _, name = posixpath.normpath(path).rpartition("/")
        is_below = not path.startswith("/") and ".." not in path.split("/")
        return is_below and (name == "." or name in (self.child(parent) if parent else self).names)

    def first(self, *names: str) -> str | None:
        """Return the first of `names` that exists in this folder."""
        return next((name for name in names if name in self.names), None)

    def matching(self, *patterns: str) -> list[str]:
        return sorted(name for name in self.names if any(fnmatchcase(name, pattern) for pattern in patterns))[:50]

    def text(self, name: str) -> str:
        """Return a file's text, or "" if it is missing, is a link or may hold secrets."""
        data = None
        with suppress(ValueError):
            if not roles.is_private(self.inside(name)):
                data = paths.read(self.workspace, self.inside(name))
        return (data or b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")

    def value(self, name: str, *keys: str) -> Any:
        """Return the value under the nested `keys` of a JSON, TOML, YAML or INI file, or None."""
        if name not in self._parsed:
            self._parsed[name] = None
            with suppress(ValueError, RecursionError):
                self._parsed[name] = _PARSERS.get(name.rpartition(".")[2], parse_ini)(self.text(name))
        found = self._parsed[name]
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def table(self, name: str, *keys: str) -> dict[str, Any]:
        return as_table(self.value(name, *keys))


def as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string("\n".join(line[:2000] for line in text[: 64 << 10].split("\n")))
    except (configparser.Error, AttributeError):  # The latter comes from an indented line after a malformed one.
        return {}
    return {section: dict(parser[section]) for section in parser.sections()}


def _parse_toml(text: str) -> dict[str, Any]:
    # tomllib's time and memory grow with the square of a dotted key's length.
    return tomllib.loads(text) if sum(line.count(".") ** 2 for line in text.split("\n")) < 2_000_000 else {}


@lru_cache(maxsize=8)
def _parse_yaml(text: str) -> Any:
    """Parse YAML with every scalar as a string. Tags and merge keys are not acted on, and aliases are not copied."""
    import yaml

    # The loader written in C is faster, but overflows the stack on deeply nested input.
    with suppress(yaml.YAMLError):
        return yaml.load(text, yaml.BaseLoader) if len(text) <= 64 << 10 else None


def parse_python(source: str) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source[: 256 << 10])
    return ast.Module([], [])


_PARSERS: dict[str, Callable[[str], Any]] = {
    "json": json.loads,
    "toml": _parse_toml,
    "Pipfile": _parse_toml,
    "yml": _parse_yaml,
    "yaml": _parse_yaml,
}


def strings(value: Any, depth: int = 6) -> list[str]:
    """Collect every key and string in parsed data, down to `depth` levels."""
    if isinstance(value, dict | list) and depth:
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return [text for part in parts for text in strings(part, depth - 1)]
    return [value] if isinstance(value, str) else []


def python_dependencies(folder: Folder) -> set[str]:
    tables = ["project dependencies", "project optional-dependencies", "dependency-groups", "tool uv dev-dependencies"]
    tables += ["tool poetry dependencies", "tool poetry dev-dependencies", "tool poetry group"]
    lists = folder.child("requirements")
    lines = [
        *strings([folder.value("pyproject.toml", *keys.split()) for keys in tables]),
        *strings([folder.value("setup.cfg", "options", "install_requires")]),
        *strings([folder.value("setup.cfg", "options.extras_require"), folder.value("tox.ini", "testenv", "deps")]),
        *map(folder.text, folder.matching("*requirements*.txt", "requirements*.in", "Pipfile")),
        *map(lists.text, lists.matching("*.txt", "*.in")),
    ]
    # setup.py is a program. Its quoted words after the first mention of requirements are the best guess.
    lines += re.findall(r"""["']([\w.-]+)""", folder.text("setup.py").partition("require")[2])
    return {name.lower() for name in re.findall(r"(?m)^[ \t]*([A-Za-z][\w.-]*)", "\n".join(lines))}


def node_dependencies(folder: Folder) -> set[str]:
    return {name for kind in ("dependencies", "devDependencies") for name in folder.table("package.json", kind)}


def go_dependencies(folder: Folder) -> set[str]:
    return set(re.findall(r"(?m)^(?:require)?[ \t]*(\S+) v\d", folder.text("go.mod")))


def cargo_dependencies(folder: Folder) -> set[str]:
    tables = ("dependencies", "dev-dependencies", "build-dependencies", "workspace dependencies", "target")
    declared = strings([folder.value("Cargo.toml", *keys.split()) for keys in tables])
    return {*declared, *re.findall(r'(?m)^name = "(.+)"', folder.text("Cargo.lock"))}


def jvm_dependencies(folder: Folder) -> set[str]:
    scripts = "\n".join(map(folder.text, (*GRADLE_FILES, "gradle/libs.versions.toml")))
    return {*re.findall(r"<artifactId>([\w.-]+)", folder.text("pom.xml")), *re.findall(r""":([\w.-]+)[:"']""", scripts)}


def node_scripts(folder: Folder, name: str) -> dict[str, str]:
    """Return a package.json script by name, with its hooks and the scripts that it runs."""
    scripts = {key: text for key, text in folder.table("package.json", "scripts").items() if isinstance(text, str)}
    return _reachable(scripts, name, lambda key: [f"pre{key}", f"post{key}", *re.findall(r"[\w:.-]+", scripts[key])])


def make_rules(folder: Folder, target: str) -> dict[str, str]:
    """Return a make target's rule by name, with the rules and variables that it uses. Included files are not read."""
    blocks: dict[str, list[str]] = {}
    names: list[str] = []
    for line in folder.text(folder.first(*MAKEFILES) or "").replace("\\\n", " ").split("\n"):
        if line.strip() and not line.startswith(("\t", "#")):
            head = re.match(r"[^:=#]*(?=[:=])", line)
            names = head[0].rstrip("?+!").split()[:20] if head else []
        for name in names if line.strip() and not line.startswith("#") else ():
            blocks.setdefault(name, []).append(line)
    rules = {name: "\n".join(lines) for name, lines in blocks.items()}
    return _reachable(rules, target, lambda name: re.findall(r"[\w./-]+", rules[name]))


def _reachable(texts: dict[str, str], start: str, mentioned: Callable[[str], list[str]]) -> dict[str, str]:
    """Return the text named `start`, and up to a hundred texts that it mentions directly or indirectly."""
    found: dict[str, str] = {}
    waiting = [start]
    while waiting and len(found) < 100:
        if (name := waiting.pop()) in texts and name not in found:
            found[name] = texts[name]
            waiting += mentioned(name)
    return found
