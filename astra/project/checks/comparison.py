"""Comparing a check with the same check on the files as they were at the start."""

import re
from collections import Counter
from collections.abc import Collection

from astra.project.checks.failures import CheckOutcome


def old_failures(now: CheckOutcome, before: CheckOutcome | None) -> list[str] | None:
    """Return the tests that failed at the start too, or None if that cannot be known."""
    if before is None or before.state == "blocked":
        return None
    grown = Counter(now.report.failing) - Counter(before.report.failing)
    return [name for name in now.failing if name not in grown]


def has_only_old_failures(now: CheckOutcome, before: CheckOutcome | None, *, tests_changed: bool) -> bool:
    """Whether it is certain that no test fails that did not fail at the start. Any doubt gives False."""
    report = now.report
    if not (before and report.is_complete and report.failing and old_failures(now, before) == list(now.failing)):
        return False
    if _symptoms(now) - _symptoms(before):
        return False
    # Of two tests with one name, one may have been mended and the other broken.
    if not set(report.failing).isdisjoint(report.passing):
        return False
    # Unless the agent took tests out, those that no longer pass must have been cut off.
    return tests_changed or report.n_passed >= before.report.n_passed


def _symptoms(outcome: CheckOutcome) -> Counter[str]:
    """Count the symptoms without the addresses of objects, which differ in every run."""
    return Counter(re.sub(r" at 0x[0-9a-f]+", "", symptom) for symptom in outcome.report.symptoms)


def is_doubtful_pass(now: CheckOutcome, changed: Collection[str]) -> bool:
    """Whether broken code may have passed, by ending the runner or by making the tests skip themselves."""
    report = now.report
    names = {part.partition(".")[0] for path in changed for part in path.split("/")}
    lacks_own_module = any(module.partition(".")[0] in names for module in report.unimported)
    return report.is_cut_short or lacks_own_module or bool(report.skipped and not report.n_passed)


def ran_fewer_tests(now: CheckOutcome, before: CheckOutcome | None) -> bool:
    """Whether a doubtful pass has lost tests that passed at the start. Some projects' checks always look like that."""
    if before is None or before.state == "blocked":
        return False
    if now.report.is_cut_short:
        return not before.report.is_cut_short and before.report.is_understood
    return now.report.n_passed < before.report.n_passed
