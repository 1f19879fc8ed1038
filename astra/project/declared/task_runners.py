"""The environments and scripts of Hatch and PDM."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from astra.project.declared.declaration import MAX_ITEMS, Declaration, rank
from astra.project.manifests import Folder, as_table, strings

_PYPROJECT = "pyproject.toml"
_MAX_NESTING = 3


def read_hatch(folder: Folder) -> Iterator[Declaration]:
    """Yield the one Hatch environment and script that are most like the project's ordinary test run."""
    file = "hatch.toml" if folder.table("hatch.toml", "envs") else _PYPROJECT
    environments = folder.table("hatch.toml", "envs") or folder.table(_PYPROJECT, "tool", "hatch", "envs")
    for name in sorted(environments, key=lambda name: rank(re.sub("^hatch-", "", name)))[:20]:
        own = as_table(environments[name])
        inherits = name != "hatch-test" and not own.get("detached")
        parent = as_table(environments.get(str(own.get("template", "default")))) if inherits else {}
        settings = parent | own
        found = Declaration(f"{file}: envs.{name}")
        found.add_requirements(strings([settings.get("dependencies"), settings.get("extra-dependencies")]))
        found.add_names("extras", strings(settings.get("features")))
        found.add_names("groups", strings(settings.get("dependency-groups")))
        found.add_pythons(strings([settings.get("python"), own.get("matrix")]))
        found.add_variables(as_table(parent.get("env-vars")) | as_table(own.get("env-vars")))
        _add_first_test_script(found, as_table(parent.get("scripts")) | as_table(own.get("scripts")))
        if not found.commands and (name == "hatch-test" or "pytest" in " ".join(found.dependencies)):
            found.add_command(["pytest", *strings([settings.get("extra-args"), settings.get("default-args")])])
        if found.commands:
            yield found
            return


def read_pdm(folder: Folder) -> Iterator[Declaration]:
    scripts = folder.table(_PYPROJECT, "tool", "pdm", "scripts")
    found = Declaration(f"{_PYPROJECT}: tool.pdm.scripts")
    found.add_variables(as_table(as_table(scripts.get("_")).get("env")))
    _add_first_test_script(found, scripts)
    for name, lines in folder.table(_PYPROJECT, "tool", "pdm", "dev-dependencies").items():
        if re.fullmatch(r"dev|test(?:s|ing)?", name):
            found.add_requirements(strings(lines)[:MAX_ITEMS])
    yield found


def _add_first_test_script(found: Declaration, scripts: Mapping[str, Any]) -> None:
    for name in sorted(scripts, key=rank)[:20]:
        lines = _script_lines(scripts, name, _MAX_NESTING)
        trial = Declaration("")
        trial.add_script("\n".join(lines))
        if trial.commands:
            found.add_variables(as_table(as_table(scripts[name]).get("env")))
            found.change_folder(str(as_table(scripts[name]).get("working_dir", "")))
            found.add_script("\n".join(lines))
            return


def _script_lines(scripts: Mapping[str, Any], name: str, nesting: int) -> list[str]:
    """Return a script's command lines, with those of the scripts that it calls in their place."""
    script = scripts[name]
    if isinstance(script, dict):
        command = script.get("cmd")
        script = shlex.join(strings(command)) if isinstance(command, list) else command
        script = script or scripts[name].get("shell") or scripts[name].get("composite")
    lines = []
    for line in strings(script)[:10]:
        line = re.sub(r"\{(?:args|env:\w+)(?::([^{}]*))?\}", r"\1", line[:2000].replace("{root}", "."))
        first, _, arguments = line.partition(" ")
        if first in scripts and first != name and nesting:
            lines += [f"{called} {arguments}" for called in _script_lines(scripts, first, nesting - 1)]
        else:
            lines.append(line)
    return lines[:10]
