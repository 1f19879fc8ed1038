"""The jobs of a project's CI workflows, on GitHub and GitLab."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from astra.project.declared.declaration import Declaration, rank
from astra.project.manifests import Folder, as_table

_MAX_FILES, _MAX_JOBS, _MAX_STEPS, _MAX_PARENTS = 5, 20, 50, 10
_GITLAB = ".gitlab-ci.yml"


def read(folder: Folder) -> Iterator[Declaration]:
    """Yield the jobs that run tests in `folder`, or below it in a folder of tests or of build output."""
    root = Folder(folder.workspace)
    readers = (
        _gitlab(root.table(path)) if path == _GITLAB else _github(path, root.table(path)) for path in files(root)
    )
    for found in chain.from_iterable(readers):
        relative = posixpath.relpath(f"/{found.folder}", f"/{folder.path}")
        if re.fullmatch(r"\.|tests?|_?build[\w-]*|src", relative):
            found.folder = "" if relative == "." else relative
            found.requirement_files = [path.removeprefix(folder.inside("")) for path in found.requirement_files]
            yield found


def files(root: Folder) -> list[str]:
    """Return the paths of the workflows that are read, with the likeliest to run the ordinary tests first."""
    folder = root.child(".github/workflows")
    names = [name for name in folder.matching("*.yml", "*.yaml") if re.search("test|check", folder.text(name))]
    names.sort(key=lambda name: rank(re.sub(r"^(?:ci|main)\b|\.ya?ml$", "", name)))
    return [*map(folder.inside, names[:_MAX_FILES]), *root.matching(_GITLAB)]


def _github(path: str, workflow: dict[str, Any]) -> Iterator[Declaration]:
    jobs = as_table(workflow.get("jobs"))
    for name in sorted(jobs, key=rank)[:_MAX_JOBS]:
        job = as_table(jobs[name])
        if not re.match("windows|macos", _text(job.get("runs-on"))):
            yield _github_job(Declaration(f"{path}: {name}"), workflow, job)


def _github_job(found: Declaration, workflow: dict[str, Any], job: dict[str, Any]) -> Declaration:
    matrix = as_table(as_table(job.get("strategy")).get("matrix"))
    found.add_pythons(version for key in matrix if key.startswith("py") for version in _texts(matrix[key]))
    found.is_nightly = any(_texts(values)[:1] == ["nightly"] == _texts(values)[-1:] for values in matrix.values())
    if "services" not in job:  # Otherwise the variables point the tests at servers that only CI has.
        found.add_variables(as_table(workflow.get("env")) | as_table(job.get("env")))
    defaults = as_table(as_table(job.get("defaults") or workflow.get("defaults")).get("run"))
    for step in map(as_table, _items(job.get("steps"))):
        found.add_pythons(_texts(as_table(step.get("with")).get("python-version")))
        toolchain = _text(as_table(step.get("with")).get("toolchain"))
        if found.commands or re.search(r"(?i)(?:== *|With\(.{0,40})'(?:windows|macos)", _text(step.get("if"))):
            continue
        found.is_nightly |= "nightly" in f"{_text(step.get('uses'))} {_text(step.get('run'))} {toolchain}"
        found.folder = ""
        found.change_folder(_text(step.get("working-directory") or defaults.get("working-directory")))
        found.add_script(re.sub(r"\$\{\{[^{}]*\}\}", "$unknown", _text(step.get("run"))))
        if found.commands and "services" not in job:
            found.add_variables(as_table(step.get("env")))
    return found


def _gitlab(pipeline: dict[str, Any]) -> Iterator[Declaration]:
    for name in sorted((name for name in pipeline if not name.startswith(".")), key=rank)[:_MAX_JOBS]:
        job = as_table(pipeline.get("default")) | _with_parents(pipeline, as_table(pipeline[name]))
        found = Declaration(f"{_GITLAB}: {name}")
        if "services" not in job and "services" not in pipeline:
            found.add_variables(as_table(pipeline.get("variables")) | as_table(job.get("variables")))
        found.add_pythons(re.findall(r"python:(3\.\d+)", _text(job.get("image", pipeline.get("image")))))
        found.is_nightly = "nightly" in _text(job.get("image", pipeline.get("image")))
        scripts = (job.get("before_script", pipeline.get("before_script")), job.get("script"))
        found.add_script("\n".join(line for script in scripts for item in _items(script) for line in _texts(item)))
        yield found


def _with_parents(pipeline: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    """Return a job with the settings that it takes from others, by `extends` or by YAML's merge key."""
    family = [job]
    for member in family:  # The list grows as parents are found.
        parents = [*_items(member.get("<<")), *(pipeline.get(name) for name in _texts(member.get("extends")))]
        family += [as_table(parent) for parent in parents][: _MAX_PARENTS - len(family)]
    return {key: value for member in reversed(family) for key, value in member.items()}


def _items(value: object) -> list[object]:
    """Return a value that may be one item or a list of them as a list. YAML's aliases can make it very long."""
    return value[:_MAX_STEPS] if isinstance(value, list) else [] if value is None else [value]


def _texts(value: object) -> list[str]:
    return [item[:4000] for item in _items(value) if isinstance(item, str)]


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
