"""Reading a check's exit code and output."""

import re
from dataclasses import dataclass, field
from typing import Literal

from astra.base.text import without_colour
from astra.messages import Result
from astra.project.checks.blockers import blocker
from astra.project.checks.check import Check, kinds_in
from astra.project.checks.reports.reading import read_report
from astra.project.checks.reports.report import Report

MAX_SUMMARY = 3000
MAX_OUTPUT = 1 << 20
"""Output that was cut to this length is longer by the line that says so."""
_MAX_LINE, _MAX_NAMED = 400, 15
_FIRST_SIGNAL_CODE = 124
"""From here up, an exit code is that of a program that was timed out, not found or killed."""
_NOISE = (
    r"(?:# +)?(?:at (?:org\.junit|org\.apache\.maven|java\.|jdk\.|.*node:|.*node_modules).*|.*\(node:.*)"
    r"|node:internal.*|\.\.\."
    r"|\[INFO\].*|\[ERROR\]|(?:Compiling|Download(?:ing|ed)) .*|test .* \.\.\. ok|ok\s.*|\?\s.*|\u2714 .*|PASS .*"
    r"|[.sxXFE]+ *(?:\[ *\d+%\])?|[-=^~]*|(?:# Subtest|duration_ms): .*|\d+: (?:core|std|__rustc)::.*"
)
_SIGN_OF_FAILURE = r"(?i)\b(?:fail|error|panic|not ok|traceback)|\u2716|\u25cf"


@dataclass(frozen=True)
class CheckOutcome:
    state: Literal["passed", "failed", "blocked"]
    report: Report = field(default_factory=Report)
    summary: str = ""
    """A failure's output for the model, or one line for the user if the check was blocked. It is untrusted text."""

    @property
    def failing(self) -> tuple[str, ...]:
        """The names of the failing tests, as far as the runner gives them. A failure may have none."""
        return tuple(dict.fromkeys(self.report.failing))


def outcome_of(check: Check, result: Result, xml: str = "") -> CheckOutcome:
    """Read a run of the check, which may have been cut short. `xml` is the runner's own report, if it wrote one."""
    outcome = read_outcome(check, result.returncode, result.output, xml)
    if result.returncode < 0 or (result.exception and outcome.state == "failed"):
        return CheckOutcome("failed", outcome.report, f"{result.exception}\n{outcome.summary}")
    return outcome


def read_outcome(check: Check, returncode: int, output: str, xml: str = "") -> CheckOutcome:
    is_cut = len(output) > MAX_OUTPUT
    if is_cut:
        output = f"{output[: MAX_OUTPUT // 2]}\n{output[-MAX_OUTPUT // 2 :]}"
    lines = [line[:_MAX_LINE].rstrip() for line in without_colour(output).splitlines()]
    report = read_report(lines, xml, is_cut=is_cut)
    report.is_complete &= 0 <= returncode < _FIRST_SIGNAL_CODE
    if returncode == 0 and not (check.kind == "unittest" and _unittest_failed(lines)):
        report.is_cut_short |= not (report.is_understood or is_cut) and _gives_totals(check)
        return CheckOutcome("passed", report)
    if reason := blocker(check.needs, "\n".join(lines)):
        return CheckOutcome("blocked", summary=reason)
    return CheckOutcome("failed", report, _summarise(tuple(dict.fromkeys(report.failing)), lines))


def _unittest_failed(lines: list[str]) -> bool:
    """Whether unittest's last totals tell of a failure or of no test.

    A script that calls the runner often ignores its result, and before Python 3.12 finding no test counts as a pass.
    """
    totals = re.findall(r"(?m)^Ran (\d+) tests? in [\d.]+s\n+(OK|FAILED|NO TESTS RAN)(.*)", "\n".join(lines))
    return any(result == "FAILED" or (count == "0" and not details) for count, result, details in totals[-1:])


def _gives_totals(check: Check) -> bool:
    """Whether the check's runner ends with totals. Code that exits as it is loaded leaves no line of the runner's."""
    is_mocha = check.kind == "node" and "mocha" in check.needs
    return is_mocha or not kinds_in(check.label).isdisjoint({"pytest", "unittest", "django", "ruby", "php", "elixir"})


def _summarise(failing: tuple[str, ...], lines: list[str]) -> str:
    """List the failing tests, and then the output without its routine lines.

    Long output is cut down to the part from the first sign of failure, and the end.
    """
    names = "".join(f"- {name[:120]}\n" for name in failing[:_MAX_NAMED])
    more = f"- and {len(failing) - _MAX_NAMED} more\n" if len(failing) > _MAX_NAMED else ""
    heading = f"Failing:\n{names}{more}\n" if failing else ""
    noise, sign_of_failure = re.compile(_NOISE), re.compile(_SIGN_OF_FAILURE)
    kept = [line for line in lines if not noise.fullmatch(line.strip())] or lines
    text, room = "\n".join(kept), MAX_SUMMARY - len(heading)
    if len(text) > room:
        first = next((index for index, line in enumerate(kept) if sign_of_failure.search(line)), 0)
        text = "\n".join(kept[max(0, first - 2) :])
    if len(text) > room:
        gap = "\n[output cut]\n"
        tail = room // 4
        text = text[: room - tail - len(gap)].rpartition("\n")[0] + gap + text[-tail:].partition("\n")[2]
    return heading + text
