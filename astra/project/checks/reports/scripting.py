"""RSpec, Minitest, test-unit, PHPUnit and ExUnit."""

import re

from astra.project.checks.reports.report import Report, has, matching, total

_PHPUNIT_SECTION = r"There (?:was|were) \d+ (.+?)s?:"


def rspec_output(lines: list[str]) -> Report | None:
    """A test's name ends with its file. Its line is left out, since an edit above the test moves it."""
    if not (totals := [match[0] for match in matching(r"\d+ examples?, \d+ failures?(?:, .*)?", lines)]):
        return None
    failing = [f"{match[2]} ({match[1]})" for match in matching(r"rspec '?(?:\./)?([^:\[]+)\S* # (.*)", lines)]
    counted = total(r"(\d+) failure", totals)
    n_passed = total(r"(\d+) example", totals) - counted - total(r"(\d+) pending", totals)
    return Report(failing, n_passed=n_passed, is_complete=counted == len(failing) and not has("outside of", totals))


def minitest_output(lines: list[str]) -> Report | None:
    totals = [match[0] for match in matching(r"\d+ (?:runs|tests), \d+ assertions, .*, \d+ skips", lines)]
    if not totals:
        return None
    failing = re.findall(r"(?m)^(?: +\d+\) )?(?:Failure|Error):\n(\S.*?#.+?)(?: \[.*\])?:$", "\n".join(lines))
    counted = total(r"(\d+) (?:failures|errors)", totals)
    n_passed = total(r"^(\d+)", totals) - counted - total(r"(\d+) skips", totals)
    return Report(failing, n_passed=n_passed, is_complete=counted == len(failing) and not has("^Interrupted", lines))


def testunit_output(lines: list[str]) -> Report | None:
    totals = [match[0] for match in matching(r"\d+ tests, \d+ assertions, .*, \d+ omissions, .*", lines)]
    if not totals:
        return None
    failing = [match[1] for match in matching(r"(?:Failure|Error): (.+?\([A-Z][^()]*\))(?::.*)?", lines)]
    counted = total(r"(\d+) (?:failures|errors)", totals)
    n_passed = total(r"^(\d+)", totals) - counted - total(r"(\d+) (?:pendings|omissions)", totals)
    return Report(failing, n_passed=n_passed, is_complete=counted == len(failing))


def phpunit_output(lines: list[str]) -> Report | None:
    """A case of a data provider is named without its values, which may hold times or addresses."""
    totals = [match[0] for match in matching(r"Tests: \d+, Assertions: .*|OK \(\d+ tests?, .*\)", lines)]
    if not totals:
        return None
    failing, section = [], ""
    for line in lines:
        if start := re.fullmatch(_PHPUNIT_SECTION, line):
            section = start[1]
        elif section in ("error", "failure") and (test := re.fullmatch(r"\d+\) ([\w\\]+::.+?)(?: \(.*)?", line)):
            failing.append(test[1])
    counted = total(r"(?:Errors|Failures): (\d+)", totals)
    n_passed = total(r"^(?:Tests: |OK \()(\d+)", totals) - counted - total(r"(?:Skipped|Incomplete): (\d+)", totals)
    has_ended = has(r"\b(\d+) / \1 \(100%\)$", lines)
    return Report(failing, n_passed=n_passed, is_complete=has_ended and counted == len(failing))


def exunit_output(lines: list[str]) -> Report | None:
    counts = r"(?:\d+ (?:doctests?|propert(?:y|ies)|tests?), )+\d+ failures?(?:, \d+ [a-z]+| \(\d+ excluded\))*"
    if not (totals := [match[0] for match in matching(counts, lines)]):
        return None
    failing = [match[1] for match in matching(r" *\d+\) ((?:test|doctest|property) .+ \([\w.]+\))", lines)]
    counted = total(r"(\d+) failure", totals)
    n_left_out = total(r", (\d+) (?:skipped|excluded|invalid)", totals)
    n_passed = total(r"(\d+) (?:doctest|propert|test)", totals) - counted - n_left_out
    stopped = has("invalid", totals) or has(r"^--max-failures reached|^\*\* \(Mix\)|^== Compilation error", lines)
    return Report(failing, n_passed=n_passed, is_complete=counted == len(failing) and not stopped)
