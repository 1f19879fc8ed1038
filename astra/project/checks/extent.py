"""Whether a check goes on through all its tests after one has failed, and how to ask it to."""

import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from astra.project.checks.check import Check, kinds_in, pytest_options
from astra.project.checks.definition import PYTEST_SECTIONS
from astra.project.command_hints import simple_commands
from astra.project.manifests import Folder, make_rules, node_scripts, strings

_REPORT_PREFIX = "/tmp/astra-check-report"
_MAX_DEPTH = 4
_PYTEST_OPTIONS = "--maxfail=0 --continue-on-collection-errors -o junit_family=xunit1 -o junit_logging=no"
_LONE_RUNNER = r"(?:\w+=\S* )*(?:{})(?: (?!--(?: |$))[\w./=:,-]+)*"
_OTHER_RUNNERS = r"(?:^|[ /])(?:ctest|meson test|bats)(?: |$)"
_SHELL_NOISE = ("cd", "set", "export", "echo", "1", "2")
_STOPS_EARLY = (
    r"(?<!no-)fail[-_]?fast|\bbail\b|stop-on-failure|skipAfterFailureCount"
    r"|\b(?:unittest|manage\.py test)\b.* -\w*f\b|\b(?:jest|mocha)\b.* -b\b"
    # These goals have steps after the tests.
    r"|\bmvnw?\b.* (?:verify|install|package)\b|\bgradlew?\b(?!.*--continue)"
)


class Invocation(NamedTuple):
    command: str
    report: str = ""
    """Where in the sandbox the command writes JUnit XML, if it does."""


def invocation(workspace: Path, check: Check) -> Invocation:
    """Return the check's command, with the options that make its runner go through every test and report on each."""

    def is_only(runner: str) -> bool:
        return re.fullmatch(_LONE_RUNNER.format(runner), check.run) is not None

    if check.kind == "pytest" or is_only(r"(?:[\w./-]*/)?(?:python[\d.]* -m )?pytest"):
        folder = Folder(workspace, check.folder)
        settings = " ".join([check.run, *strings([folder.value(*section) for section in PYTEST_SECTIONS])])
        if "no:junitxml" not in settings:
            report = f"{_REPORT_PREFIX}-{secrets.token_hex(4)}.xml"
            options = pytest_options(*_PYTEST_OPTIONS.split(), f"--junitxml={report}")
            return Invocation(f"export {options}; {check.command}", report)
    elif is_only("cargo test") and "--no-fail-fast" not in check.run:
        return Invocation(f"{check.command} --no-fail-fast")
    return Invocation(check.command)


def without_report_line(output: str) -> str:
    """Drop the line in which pytest names the report that astra asked for."""
    return re.sub(rf"(?m)^-* ?generated xml file: {_REPORT_PREFIX}.*\n?", "", output)


def runs_every_test(workspace: Path, check: Check) -> bool:
    """Whether a failing test leaves nothing out. In `pytest && npm test`, an old failure would hide a new one.

    So the command, with its scripts and recipes, must start one test runner, as its last step. A runner that says in
    its output that it stopped early is found out by its report instead.
    """
    folder = Folder(workspace, check.folder)
    steps = list(_steps(folder, check.label, _MAX_DEPTH)) or [""]
    settings = [folder.text(name) for name in folder.matching(".mocharc*", "jest.config.*", "vitest.config.*")]
    settings += [folder.text(".rspec"), re.sub(r"(?m)^\s*#.*", "", folder.child("spec").text("spec_helper.rb"))]
    settings += [str(folder.value("package.json", key)) for key in ("mocha", "jest")]
    scripts = [folder.text(word) for word in steps[-1].split()[:3] if re.fullmatch(r"[\w/]+\.py", word)]
    commands = [check.run] if check.kind == "gradle" else steps
    if any(re.search(_STOPS_EARLY, text) for text in (*commands, *settings)):
        return False
    if any(map(_is_runner, steps[:-1])) or any("failfast=True" in text for text in scripts):
        return False
    if re.match(r"(?:p?npm|yarn|make) ", steps[-1]):  # What it runs could not be read.
        return "Makefile.am" in folder.names
    return _is_runner(steps[-1]) or check.kind not in ("custom", "make", "node")


def _steps(folder: Folder, command: str, depth: int) -> Iterator[str]:
    """Yield the simple commands that a command runs, with scripts and recipes in place of their names."""
    for words in simple_commands(command):
        if words[0] in _SHELL_NOISE:
            continue
        if depth and (inner := _script_of(folder, words)):
            yield from _steps(folder, inner, depth - 1)
        else:
            yield " ".join(words)


def _script_of(folder: Folder, words: list[str]) -> str:
    program, last = words[0], words[-1]
    if program in ("npm", "pnpm", "yarn", "bun") and words[1:] in ([last], ["run", last]):
        scripts = node_scripts(folder, last)
        return "\n".join(scripts.get(hook + last, "") for hook in ("pre", "", "post")).strip()
    if program == "make" and "Makefile.am" not in folder.names:
        rules = make_rules(folder, last)
        # The target's own recipe runs after those of its prerequisites.
        lines = (line for rule in reversed(rules.values()) for line in rule.split("\n") if line.startswith("\t"))
        return "\n".join(re.sub(r"\$[({]PYTHON3?[)}]", "python", line.lstrip("\t@-")) for line in lines)
    script = words[1] if program in ("sh", "bash") and words[1:] else program
    return folder.text(script.removeprefix("./")) if re.fullmatch(r"(?:\./)?\w[\w/-]*\.sh", script) else ""


def _is_runner(step: str) -> bool:
    return bool(kinds_in(step) or re.search(_OTHER_RUNNERS, step))
