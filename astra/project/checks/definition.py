"""Fingerprints of what a check does, so that an agent cannot weaken it unnoticed."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from astra.project.checks.check import Check, kinds_in
from astra.project.command_hints import simple_commands
from astra.project.manifests import GRADLE_FILES, MAKEFILES, Folder, make_rules, node_scripts
from astra.project.roles import is_code, is_test

PYTEST_SECTIONS = (
    ("pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool", "pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)
_SECTIONS = {
    "pytest": PYTEST_SECTIONS,
    "node": tuple(("package.json", key) for key in ("jest", "mocha", "ava", "vitest")),
    "php": (("composer.json", "scripts"),),
    "cargo": (
        *(("Cargo.toml", key) for key in ("lib", "bin", "test")),
        *(("Cargo.toml", "workspace", key) for key in ("members", "exclude")),
        ("Cargo.toml", "package", "autotests"),
        ("Cargo.toml", "features", "default"),
    ),
}
_WHOLE_FILES = {
    "pytest": ("conftest.py", "pytest.py", "pytest/__main__.py", "sitecustomize.py"),
    "node": (".npmrc",),
    "go": ("go.work",),
    "cargo": (".cargo/config.toml", ".cargo/config"),
    "maven": (".mvn/maven.config",),
    "ruby": (".rspec", "Rakefile"),
    "php": ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"),
}
_NATIVE_TESTS = (
    r"\b(?:add_test|\w+_tests(?:_properties)?|enable_testing|test)\s*\([^)]{0,2000}\)"
    r"|(?m:^\w{0,40}TESTS *\+?=(?:.*\\\n){0,999}.*)"
)
_PASSAGES = {
    "cmake": ("CMakeLists.txt", _NATIVE_TESTS),
    "meson": ("meson.build", _NATIVE_TESTS),
    "autotools": ("Makefile.am", _NATIVE_TESTS),
    "elixir": ("mix.exs", r"\btest(?:_paths|_pattern|_\w+_filters)?: .*"),
    "dotnet": ("*.sln*", r'(?i)[^"\n]{0,200}test[^"\n]{0,200}\.\w\wproj'),
}
"""For some runners, the files that say which tests there are, and the passages that do."""
_GRADLE_DEPENDENCY = r"\s*(?:\w*(?:[iI]mplementation|Only|Processor)|api|version)\b"


def fingerprint(workspace: Path, check: Check) -> dict[str, str]:
    """Return a digest of each setting or script that defines the check, under a name that can be shown to the user."""
    folder = Folder(workspace, check.folder)
    parts = _scripts_run_by(folder, check.label)
    for kind in kinds_in(check.label) | {check.kind}:
        parts |= _defining_parts(folder, kind, check.label)
    # A script or a recipe may start a runner that has settings of its own.
    scripts = "\n".join(part for part in parts.values() if isinstance(part, str))
    for kind in set(re.findall(r"\b(pytest|cargo)\b", scripts)):
        parts |= _defining_parts(folder, kind, "")
    return {
        folder.inside(name): hashlib.sha256(json.dumps(part, sort_keys=True, default=str).encode()).hexdigest()[:16]
        for name, part in parts.items()
        if part not in (None, "", [])
    }


def edits(workspace: Path, check: Check) -> list[str]:
    """Name the parts of a check's definition that have changed since it was found.

    An example is `package.json: scripts.test`. Added and removed parts count too.
    """
    return sorted({name for name, _ in fingerprint(workspace, check).items() ^ check.definition.items()})


def _defining_parts(folder: Folder, kind: str, label: str) -> dict[str, Any]:
    parts = {f"{name}: {'.'.join(keys)}": folder.value(name, *keys) for name, *keys in _SECTIONS.get(kind, ())}
    parts |= {name: folder.text(name) for name in _WHOLE_FILES.get(kind, ())}
    words = [word for command in simple_commands(label) for word in command[1:]]
    if kind in _PASSAGES:
        parts |= _passages(folder, *_PASSAGES[kind])
    elif kind == "node":
        parts |= {name: folder.text(name) for name in folder.matching("jest.config.*", "vitest.config.*", ".mocharc*")}
        for name, script in (item for word in words for item in node_scripts(folder, word).items()):
            parts |= {f"package.json: scripts.{name}": script, **_scripts_run_by(folder, script)}
    elif kind == "make":
        for name, rule in (item for word in words for item in make_rules(folder, word).items()):
            recipe = "\n".join(line.lstrip("\t@-") for line in rule.split("\n") if line.startswith("\t"))
            parts |= {f"{folder.first(*MAKEFILES)}: {name}": rule, **_scripts_run_by(folder, recipe)}
    elif kind == "maven":
        pom = folder.text("pom.xml")
        plugins = [block.partition("</plugin>")[0] for block in pom.split("<plugin>")[1:]]
        parts["pom.xml: surefire"] = [plugin.split() for plugin in plugins if "surefire" in plugin]
        parts["pom.xml: test settings"] = re.findall(r"<(?:skip\w*|maven\.test\.[\w.]+|test\w*|module)>[^<]*", pom)
    elif kind == "gradle":
        for name in GRADLE_FILES:
            lines = folder.text(name).split("\n")
            parts[name] = [line.split() for line in lines if line.strip() and not re.match(_GRADLE_DEPENDENCY, line)]
    return parts


def _passages(folder: Folder, file_pattern: str, passage: str) -> dict[str, Any]:
    names = folder.matching(file_pattern)
    for place in folder.matching("test", "tests"):
        names += [f"{place}/{name}" for name in folder.child(place).matching(file_pattern)]
    return {f"{name}: tests": re.findall(passage, re.sub(r"(?m)^[ \t]*#.*", "", folder.text(name))) for name in names}


def _scripts_run_by(folder: Folder, command: str) -> dict[str, Any]:
    """Read the files that a command runs, such as `./ci.sh` or `node run.js`, but not those that it works on."""
    named = []
    for program, *arguments in simple_commands(command):
        if "/" in program:
            named.append(program)
        elif re.fullmatch(r"(?:ba)?sh|node|python[\d.]*", program) and arguments:
            named.append(arguments[0])
    names = [name.removeprefix("/workspace/").removeprefix("./") for name in named[:20]]
    kept = [name for name in names if not name.startswith(("/", "-")) and (is_code(name) or not is_test(name))]
    return {name: folder.text(name) for name in kept if not name.startswith((".venv/", "node_modules/"))}
