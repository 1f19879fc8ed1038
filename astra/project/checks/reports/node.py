"""TAP, Node's own runner, Jest, Vitest and Mocha."""

import re

from astra.project.checks.reports.report import Report, has, matching, total

_TEST_FILE = r"^/.*\.[cm]?[jt]s$"
"""Node gives this name to a file that did not load or that crashed."""


class _Nesting:
    """Follows the suites that enclose a test, by their indentation."""

    def __init__(self) -> None:
        self._suites: list[tuple[str, str]] = []

    def enter(self, indent: str, name: str) -> None:
        self._suites = [*(suite for suite in self._suites[:20] if len(suite[0]) < len(indent)), (indent, name)]

    def name(self, indent: str, name: str) -> str:
        return " > ".join([*(suite for outer, suite in self._suites if len(outer) < len(indent)), name])


def tap_output(lines: list[str]) -> Report | None:
    report, nesting, outermost = Report(), _Nesting(), 0
    for line in lines:
        if suite := re.fullmatch(r"( *)# Subtest: (.+)", line):
            nesting.enter(suite[1], suite[2])
        elif test := re.fullmatch(r"( *)(not )?ok \d+ (?:- )?(.+?)(?: # ((?i:skip|todo))?.*)?", line):
            counts = not test[4]
            report.add(nesting.name(test[1], test[3]), failed=counts and bool(test[2]), passed=counts)
            outermost += not test[1]
    stopped = has(r"^Bail out!|^# cancelled [1-9]", lines) or has(_TEST_FILE, report.failing)
    report.is_complete = outermost == total(r"^1\.\.(\d+)", lines) and not stopped
    return report if report.tests else None


def node_spec_output(lines: list[str]) -> Report | None:
    if not has(r"^\u2139 tests \d+$|^ *\u2716 .+ \([\d.]+ms\)$", lines):
        return None
    report, nesting = Report(), _Nesting()
    for line in lines:
        if line == "\u2716 failing tests:":
            break
        if test := re.fullmatch(r"( *)([\u2714\u2716\ufe63]) (.+) \([\d.]+ms\)( # .*)?", line):
            mark = "" if test[4] else test[2]
            report.add(nesting.name(test[1], test[3]), failed=mark == "\u2716", passed=mark == "\u2714")
        elif suite := re.fullmatch(r"( *)\u25b6 (.+)", line):
            nesting.enter(suite[1], suite[2])
    has_ended = has(r"^\u2139 cancelled 0$", lines) and not has(_TEST_FILE, report.failing)
    report.is_complete = has_ended and len(report.failing) >= total(r"^\u2139 fail (\d+)", lines)
    return report


def jest_output(lines: list[str]) -> Report | None:
    failing, file = [], ""
    for line in lines:
        if line == "Summary of all failing tests":
            break
        if start := re.fullmatch(r" ?(?:FAIL|PASS) +(.+?)(?: \([\d.]+ m?s.*\))?", line):
            file = start[1]
        elif file and (test := re.fullmatch(r" *\u25cf (?!Console$)(.+)", line)):
            failing.append(f"{test[1]} ({file})")
    totals = [line for line in lines if re.fullmatch(r"Tests: +\d.* total", line)]
    if not (failing or totals):
        return None
    failing = list(dict.fromkeys(failing))  # A test is listed once for each of its errors.
    stopped = has(r"^Test Suites: .*\d+ of \d+ total", lines) and not has(r"^Test Suites: .*skipped", lines)
    is_complete = total(r"(\d+) failed", totals) == len(failing) and not stopped
    return Report(failing, n_passed=total(r"(\d+) passed", totals), is_complete=is_complete)


def vitest_output(lines: list[str]) -> Report | None:
    """In a workspace, the name of a test's project comes before that of its file."""
    failing = list(dict.fromkeys(match[1] for match in matching(r" *FAIL +(\S.* > .+)", lines)))
    totals = [line for line in lines if re.fullmatch(r" +Tests +\d.* \(\d+\)", line)]
    if not (failing or totals):
        return None
    is_whole = total(r"(\d+) [a-z]+", totals) == total(r"\((\d+)\)", totals)
    stopped = has(r"Failed Suites|Unhandled Error|^ +Errors +\d", lines)
    is_complete = is_whole and total(r"(\d+) failed", totals) == len(failing) and not stopped
    return Report(failing, n_passed=total(r"(\d+) passed", totals), is_complete=is_complete)


def mocha_output(lines: list[str]) -> Report | None:
    """Mocha lists the failures after its totals, each with a line for each of its suites and then its title."""
    end = next((at for at, line in enumerate(lines) if re.fullmatch(r"  \d+ passing \(.+\)", line)), None)
    if end is None:
        return None
    titles = re.findall(r"(?m)^  \d+\) ((?:.+\n {7,}){0,20}?.+):$", "\n".join(lines[end:]))
    failing = [re.sub(r"\n +", " > ", title) for title in titles]
    # A hook that fails leaves out the rest of its suite.
    stopped = has(r'"(?:before|after) (?:all|each)" hook|Uncaught error outside', failing)
    is_complete = total(r"^  (\d+) failing$", lines) == len(failing) and not stopped
    return Report(failing, n_passed=total(r"^  (\d+) passing", lines), is_complete=is_complete)
