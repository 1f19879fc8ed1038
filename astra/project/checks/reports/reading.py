"""Reading a check's output, whichever runners it started."""

from dataclasses import replace

from astra.project.checks.reports import build_systems, compiled, node, python, scripting
from astra.project.checks.reports.report import Report, merged, occurrences

_READERS = (
    python.pytest_output,
    python.unittest_output,
    compiled.cargo_output,
    compiled.go_output,
    compiled.maven_output,
    compiled.gradle_output,
    compiled.dotnet_output,
    build_systems.ctest_output,
    build_systems.meson_output,
    build_systems.automake_output,
    node.tap_output,
    node.node_spec_output,
    node.jest_output,
    node.vitest_output,
    node.mocha_output,
    scripting.rspec_output,
    scripting.minitest_output,
    scripting.testunit_output,
    scripting.phpunit_output,
    scripting.exunit_output,
)
_START_AND_END = {
    r"^PHPUnit \d\S* ": r"^(?:OK\b|Tests: \d|No tests executed)",
    r"^running \d+ tests?$": r"^test result: ",
    r"^Run options: .*--seed": r"^\d+ (?:runs|tests), \d+ assertions",
    r"^Running ExUnit with seed": r"^Finished in [\d.]+ seconds",
}
"""For some runners, the line that they print before the tests, and the one that they print after them."""


def read_report(lines: list[str], xml: str, *, is_cut: bool) -> Report:
    """Read pytest's own report, if `xml` is one, and otherwise the lines of the output."""
    if report := xml and python.pytest_report(xml, lines):
        return report
    report = merged([found for read in _READERS if (found := read(lines))])
    report.is_cut_short = not is_cut and _lacks_an_end(lines)
    return replace(report, passing=[], is_complete=False, is_understood=False) if is_cut else report


def _lacks_an_end(lines: list[str]) -> bool:
    return any(occurrences(start, lines) > occurrences(end, lines) for start, end in _START_AND_END.items())
