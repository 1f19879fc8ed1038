"""The check of a project that has a Makefile of its own."""

import re
from collections.abc import Iterator

from astra.project import manifests
from astra.project.checks.check import Check
from astra.project.checks.runners.base import dependencies, is_external, new_check
from astra.project.manifests import MAKEFILES, Folder


def find(folder: Folder) -> Iterator[Check]:
    for target in ("test", "tests", "check"):
        rules = manifests.make_rules(folder, target)
        if re.search(r"(?m)^[^\t:=\n][^:=\n]*:(?!:?=)", rules.get(target, "")):
            words = set(re.findall(r"[\w./+-]+", " ".join(rules.values())))
            needs = {"cc", "g++", *filter(is_external, words)} | dependencies(folder)
            yield new_check(folder, "make", f"make {target}", f"{folder.first(*MAKEFILES)}: {target}", needs)
            return


def only_wraps_python(folder: Folder, check: Check) -> bool:
    """Whether the target starts Python's tests through a tool that the sandbox may lack, or starts no tests at all."""
    target = check.label.split()[-1]
    rules = "\n".join(manifests.make_rules(folder, target).values())
    wrappers, linters = (
        r"\b(?:tox|nox|hatch|uv|poetry|pdm|pipenv|docker|venv)\b",
        r"\b(?:ruff|flake8|mypy|black|pylint)\b",
    )
    names_tests = target != "check" or re.search(r"(?im)^(?:\t(?!@?echo\b)|[^:\n]*=).*test", rules)
    return not names_tests or bool(re.search(f"{wrappers}|{linters}|setup.py test|nosetests", rules))
