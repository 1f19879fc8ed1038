"""CTest, Meson and Automake, for which a test is a whole program.

A program that failed before may now crash without a word, so a crash is a symptom too.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from astra.project.checks.reports.report import Report, has, matching, total

_CTEST_TEST = r" *\d+/(\d+) Test +#\d+: (.+?) \.+ *(?:\*\*\*)?([A-Z].*?) +[\d.]+ sec"
_MESON_RESULT = "OK|SKIP|IGNORED|EXPECTEDFAIL|FAIL|UNEXPECTEDPASS|TIMEOUT|ERROR|INTERRUPT"
_MESON_TEST = rf" *(\d+)/(\d+) (.+?) +({_MESON_RESULT}) +[\d.]+s.*"
_SYMPTOM = r"(?i)\b(?:fail|error|assert|not ok|abort)"
_AUTOMAKE_CRASH = r"(?:FAIL|ERROR) (.+) \(exit status: 1[3-5]\d\)"
_MAKE_ERROR = r"g?make(?:\[\d+\])?: \*\*\* (.*)"


def ctest_output(lines: list[str]) -> Report | None:
    tests = list(matching(_CTEST_TEST, lines))
    if not tests:
        return None
    report = Report(symptoms=_symptoms(_between(lines, tests[0][0], "% tests passed")), names_programs=True)
    for test in tests:
        was_left_out = test[3] in ("Skipped", "Not Run (Disabled)")
        report.add(test[2], failed=test[3] != "Passed" and not was_left_out, passed=test[3] == "Passed")
    report.symptoms += [f"{test[2]} crashed" for test in tests if test[3].startswith(("Exception", "Subprocess"))]
    counted = total(r"^\d+% tests passed, (\d+) tests? failed", lines)
    report.is_complete = len(tests) == int(tests[0][1]) and counted == len(report.failing)
    return report


def meson_output(lines: list[str]) -> Report | None:
    tests = {match[1]: match for match in matching(_MESON_TEST, lines)}  # The failures are listed twice.
    if not tests:
        return None
    first = next(iter(tests.values()))
    report = Report(symptoms=_symptoms(_between(lines, first[0], "^Summary of Failures:|^Ok: ")), names_programs=True)
    for test in tests.values():
        report.add(test[3], failed=test[4] not in ("OK", "SKIP", "IGNORED", "EXPECTEDFAIL"), passed=test[4] == "OK")
    report.symptoms += [f"{test[3]} crashed" for test in tests.values() if re.search(r"s .*\bsignal \d", test[0])]
    stopped = any(test[4] == "INTERRUPT" for test in tests.values())
    report.is_complete = len(tests) == int(first[2]) and has(r"^Ok: +\d+", lines) and not stopped
    return report


def automake_output(lines: list[str]) -> Report | None:
    """A test's name starts with the name of its folder, if the project has several."""
    if not has(r"^Testsuite summary for ", lines):
        return None
    report, folder, counted, is_in_log = Report(names_programs=True), "", 0, False
    for line in lines:
        if re.fullmatch(r" +\S.*: \S*test-suite\.log|Testsuite summary for .*", line):
            is_in_log = line.startswith(" ")  # With VERBOSE=1 the log is printed, which repeats the results.
        elif is_in_log:
            report.symptoms += _symptoms([line])
            report.symptoms += [f"{test[1]} crashed" for test in matching(_AUTOMAKE_CRASH, [line])]
        elif entered := re.fullmatch(r"Making check in (\S+)", line):
            folder = entered[1]
        elif test := re.fullmatch(r"(PASS|SKIP|XFAIL|FAIL|XPASS|ERROR): (.+)", line):
            name = posixpath.join(folder, test[2]).removeprefix("./")
            report.add(name, failed=test[1] in ("FAIL", "XPASS", "ERROR"), passed=test[1] == "PASS")
        else:
            counted += total(r"^# (?:FAIL|XPASS|ERROR): +(\d+)", [line])
    errors = [match[1] for match in matching(_MAKE_ERROR, lines)]
    only_tests = all(re.search(r"(?:test-suite\.log|\bcheck(?:-TESTS|-am|-recursive)?)\] Error", e) for e in errors)
    # Without -k, make leaves out the folders after the first that fails.
    went_on = not has("check-recursive", errors) or has("^make -k |Target .check. not remade because of errors", lines)
    report.is_complete = only_tests and went_on and counted == len(report.failing)
    return report


def _between(lines: list[str], first_test: str, summary: str) -> Iterator[str]:
    return takewhile(lambda line: not re.search(summary, line), lines[lines.index(first_test) + 1 :])


def _symptoms(lines: Iterable[str]) -> list[str]:
    """Return what the failing programs printed of their own failures, without the numbers that change between runs."""
    own = (line for line in lines if not re.match(r" *(?:\d+/\d+ |Start +\d+: |>>> |# [A-Z]+: )", line))
    return [re.sub(r"0x[0-9a-f]+|\d+", "0", line.strip()) for line in own if re.search(_SYMPTOM, line)]
