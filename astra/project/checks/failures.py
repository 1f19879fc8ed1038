"""Reading a check's exit code and output."""

import re
from dataclasses import dataclass
from typing import Literal

from astra.project.checks.blockers import blocker
from astra.project.checks.check import Check

MAX_SUMMARY = 3000
_MAX_OUTPUT, _MAX_LINE, _MAX_NAMED = 1 << 20, 400, 15
_COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]"
# Each pattern has one group, which captures a test's name in a form that is the same from run to run.
_FAILING_TEST = (
    r"(?:FAILED|ERROR) ([^\s(][^\[]*?\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?",  # pytest
    r"(?:FAIL|ERROR): (\S+ \([\w.]+\)).*",  # unittest and Django
    r"not ok \d+ (?:- )?((?:(?! # ).)+)",  # TAP
    r"\u2716 (.+) \([\d.]+ms\)",  # node --test
    r"\u25cf (?!Console$)(.+)",  # Jest
    r"FAIL +(\S+ > .+)",  # Vitest
    r"--- FAIL: (\S+) .*",  # go
    r"FAIL\t(\S+) \[\w+ failed\]",
    r"test (.+?)(?: \(line \d+\))? \.\.\. FAILED",  # cargo
    r"(?:\[ERROR\] )?(?!Tests run)(\S+) +(?:-- )?Time elapsed: .*<<< \w+!",  # Maven
    r"(\S.* > .+) FAILED",  # Gradle
)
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
    failing: tuple[str, ...] = ()
    """The names of the failing tests, as far as the output gives them. A failure may have none."""
    summary: str = ""
    """A failure's output for the model, or one line for the user if the check was blocked. It is untrusted text."""


def read_outcome(check: Check, returncode: int, output: str) -> CheckOutcome:
    if returncode == 0:
        return CheckOutcome("passed")
    if len(output) > _MAX_OUTPUT:
        output = f"{output[: _MAX_OUTPUT // 2]}\n{output[-_MAX_OUTPUT // 2 :]}"
    lines = [line[:_MAX_LINE].rstrip() for line in re.sub(_COLOUR, "", output).splitlines()]
    if reason := blocker(check.needs, "\n".join(lines)):
        return CheckOutcome("blocked", summary=reason)
    failing = _failing_tests(lines)
    return CheckOutcome("failed", failing, _summarise(failing, lines))


def _failing_tests(lines: list[str]) -> tuple[str, ...]:
    pattern = re.compile("|".join(_FAILING_TEST))
    matches = (pattern.fullmatch(line.strip()) for line in lines)
    return tuple(dict.fromkeys(match[match.lastindex or 0] for match in matches if match))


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
        gap = "\n[output cut; run the check to see all of it]\n"
        tail = room // 4
        text = text[: room - tail - len(gap)].rpartition("\n")[0] + gap + text[-tail:].partition("\n")[2]
    return heading + text
