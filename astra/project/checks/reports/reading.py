"""Reading a check's output, whichever runners it started."""

from dataclasses import replace

from astra.project.checks.reports import build_systems, compiled, node, python
from astra.project.checks.reports.report import Report, merged

_READERS = (
    python.pytest_output,
    python.unittest_output,
    compiled.cargo_output,
    compiled.go_output,
    compiled.maven_output,
    compiled.gradle_output,
    build_systems.ctest_output,
    build_systems.meson_output,
    build_systems.automake_output,
    node.tap_output,
    node.node_spec_output,
    node.jest_output,
    node.vitest_output,
    node.mocha_output,
)


def read_report(lines: list[str], xml: str, *, is_cut: bool) -> Report:
    """Read pytest's own report, if `xml` is one, and otherwise the lines of the output."""
    if report := xml and python.pytest_report(xml, lines):
        return report
    report = merged([found for read in _READERS if (found := read(lines))])
    return replace(report, passing=[], is_complete=False, is_understood=False) if is_cut else report
