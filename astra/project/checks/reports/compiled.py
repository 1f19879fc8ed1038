"""Cargo, Go, Maven, Gradle and .NET."""

import re

from astra.project.checks.reports.report import Report, has, matching, total

_CARGO_TARGET = r" *(?:Running (?:unittests )?(\S+) \(.*/([\w-]+)-[0-9a-f]+\)|Doc-tests \S+)"
_CARGO_TEST = r"test (.+?)(?: \(line \d+\))?(?: - (?:should panic|compile(?: fail)?))? \.\.\. (ok|FAILED|ignored)\b.*"


def cargo_output(lines: list[str]) -> Report | None:
    """A test's name ends with its target, as the same name is common in several."""
    if not has(r"^running \d+ tests?$", lines):
        return None
    report, target = Report(), ""
    for line in lines:
        if start := re.fullmatch(_CARGO_TARGET, line):
            target = f" ({start[2]}, {start[1]})" if start[1] else ""
        elif test := re.fullmatch(_CARGO_TEST, line):
            report.add(test[1] + target, failed=test[2] == "FAILED", passed=test[2] == "ok")
    results = [line for line in lines if line.startswith("test result: ")]
    # Only a run with --no-fail-fast counts its failed targets. One that crashed or did not build gives no result.
    is_whole = total(r"^error: (\d+) targets? failed", lines) == sum("FAILED" in line for line in results)
    report.is_complete = is_whole and total(r"(\d+) failed", results) == len(report.failing)
    return report


def go_output(lines: list[str]) -> Report | None:
    """A test's name ends with its package, which Go prints after the package's tests."""
    report, previous, has_packages = Report(is_complete=True), "", False
    tests: list[tuple[str, str]] = []
    for line in lines:
        if test := re.fullmatch(r" *--- (FAIL|PASS|SKIP): (\S+) .*", line):
            tests.append((test[1], test[2]))
        elif package := re.fullmatch(r"(FAIL|ok  )\t(\S+)(?:\t.*| (\[\w+ failed\]))", line):
            for state, name in tests:
                report.add(f"{name} ({package[2]})", failed=state == "FAIL", passed=state == "PASS")
            if package[1] == "FAIL" and not any(state == "FAIL" for state, _ in tests):
                report.failing.append(package[2])
                report.is_complete = False
            # A package that panics or exits does not get to say FAIL by itself.
            report.is_complete &= package[1] != "FAIL" or previous == "FAIL"
            tests, has_packages = [], True
        previous = previous if line.startswith(("coverage: ", "exit status ")) else line
    report.failing += [name for state, name in tests if state == "FAIL"]
    report.is_complete &= not tests
    return report if has_packages or tests else None


def maven_output(lines: list[str]) -> Report | None:
    failure = r"(?:\[ERROR\] )?(?!Tests run|\[)(\S.*?) +(?:-- )?Time elapsed: .*<<< \w+!"
    failing = [match[1] for match in matching(failure, lines)]
    totals = [match[1] for match in matching(r"(?:\[\w+\] )?(Tests run: \d+(?:, \w+: \d+)+)", lines)]
    if not (failing or totals):
        return None
    counted = total(r"(?:Failures|Errors): (\d+)", totals)
    n_passed = total(r"run: (\d+)", totals) - counted - total(r"Skipped: (\d+)", totals)
    goals = [line for line in lines if line.startswith("[ERROR] Failed to execute goal")]
    only_tests = bool(goals) and all("There are test failures" in line for line in goals)
    stopped = has(r"^\[INFO\] .* SKIPPED$|The forked VM terminated|There was a timeout", lines)
    return Report(failing, n_passed=n_passed, is_complete=only_tests and counted == len(failing) and not stopped)


def gradle_output(lines: list[str]) -> Report | None:
    """A test's name ends with its task, unless that is the root project's `test`."""
    report, task = Report(), ""
    for line in lines:
        if start := re.fullmatch(r"> Task (\S+).*", line):
            task = "" if start[1] == ":test" else f" ({start[1]})"
        elif test := re.fullmatch(r"(\S.* > .+) FAILED", line):
            report.failing.append(test[1] + task)
    totals = [match[0] for match in matching(r"\d+ tests? completed, \d+ failed.*", lines)]
    if not (report.failing or totals):
        return None
    counted = total(r"(\d+) failed", totals)
    report.n_passed = total(r"(\d+) tests? completed", totals) - counted - total(r"(\d+) skipped", totals)
    tasks = sum(line.startswith("Execution failed for task") for line in lines)
    by_tests = sum(line.startswith("> There were failing tests") for line in lines)
    report.is_complete = counted == len(report.failing) and tasks == by_tests == len(totals)
    return report


def dotnet_output(lines: list[str]) -> Report | None:
    """Read what `dotnet test` prints through VSTest, which ends each test project with a line of totals."""
    totals = [match[0] for match in matching(r"(?:Passed|Failed|Skipped)! +- Failed: .*Total: .*", lines)]
    if not totals:
        return None
    failing = [match[1] for match in matching(r"  Failed (.+) \[[<\d][^\[]*\]", lines)]
    stopped = has(r"(?i)test run (?:was )?aborted|: error [A-Z]+\d+:", lines)
    is_whole = sum(line.startswith("Test run for ") for line in lines) == len(totals) and not stopped
    is_complete = is_whole and total(r"Failed: +(\d+)", totals) == len(failing)
    return Report(failing, n_passed=total(r"Passed: +(\d+)", totals), is_complete=is_complete)
