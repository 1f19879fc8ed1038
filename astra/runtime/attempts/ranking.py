"""Which attempt is best: by its verdict, then by the new tests that it passes, and then by its size."""

from collections.abc import Callable, Sequence

from astra.info import AttemptInfo

_VERDICTS = ("passed", "no_new_failures", "unchecked", "weakened", "blocked", "failed")

Failures = Callable[[AttemptInfo, int], int]
"""Runs the suite at a position against an attempt's code, and returns how many of its new tests did not pass."""


def leaders(attempts: Sequence[AttemptInfo]) -> list[AttemptInfo]:
    """Return the attempts that share the best verdict, the smallest change first.

    Tests are no part of the size, and break a tie in their author's favour, unless an attempt has changed nothing else.
    """
    best = min(map(_standing, attempts))
    tied = [each for each in attempts if _standing(each) == best]
    tied.sort(key=lambda each: (each.added + each.removed, each.files, each.number))
    if not any(each.test_lines and not _lines_of_code(each) for each in tied):
        tied.sort(key=lambda each: (_lines_of_code(each), not each.test_lines))
    return tied


def may_win(attempt: AttemptInfo) -> bool:
    return attempt.exit_code == 0 and attempt.verdict != "unchecked"


def by_new_tests(tied: Sequence[AttemptInfo], suites: Sequence[int], failures: Failures) -> AttemptInfo:
    """Return the first of `tied` that fails the fewest new tests. `suites` has the number of those in each suite.

    Failures only add up, so the attempt with the fewest so far is the only one that is worth another run. Once it has
    been through every suite, no other can beat it.
    """
    failed, done = [0] * len(tied), [0] * len(tied)
    while done[at := failed.index(min(failed))] < len(suites):
        failed[at] += failures(tied[at], done[at])
        done[at] += 1
        if done[at] == len(suites):
            tied[at].new_tests, tied[at].new_tests_passed = sum(suites), sum(suites) - failed[at]
    return tied[at]


def _lines_of_code(attempt: AttemptInfo) -> int:
    return attempt.added + attempt.removed - attempt.test_lines


def _standing(attempt: AttemptInfo) -> tuple[bool, bool, int, bool]:
    """Lower is better. Doing nothing passes any check, so it comes after all work, even work that failed."""
    verdict = _VERDICTS.index(attempt.verdict) if attempt.verdict in _VERDICTS else len(_VERDICTS)
    return not attempt.files, attempt.exit_code != 0, verdict, not attempt.session
