import pytest

from astra.project.checks.comparison import has_only_old_failures
from astra.project.checks.failures import CheckOutcome
from astra.project.checks.reports.report import Report


def failure(symptom):
    return CheckOutcome("failed", Report(["test_a.py"], n_passed=1, symptoms=[symptom], is_complete=True))


@pytest.mark.parametrize(("now", "is_old"), [("<function f at 0x7f02>", True), ("<function g at 0x7f01>", False)])
def test_an_objects_address_does_not_make_an_old_failure_new(now, is_old):
    assert has_only_old_failures(failure(now), failure("<function f at 0x7f01>"), tests_changed=False) == is_old
