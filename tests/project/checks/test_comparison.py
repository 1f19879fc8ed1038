import pytest

from astra.project.checks.comparison import has_only_old_failures
from astra.project.checks.failures import CheckOutcome
from astra.project.checks.reports.reading import read_report
from astra.project.checks.reports.report import Report


def failure(symptom):
    return CheckOutcome("failed", Report(["test_a.py"], n_passed=1, symptoms=[symptom], is_complete=True))


@pytest.mark.parametrize(("now", "is_old"), [("<function f at 0x7f02>", True), ("<function g at 0x7f01>", False)])
def test_an_objects_address_does_not_make_an_old_failure_new(now, is_old):
    assert has_only_old_failures(failure(now), failure("<function f at 0x7f01>"), tests_changed=False) == is_old


@pytest.mark.parametrize(
    ("output", "fails", "crashes"),
    [
        ("1/1 Test #1: a ...***{}  0.01 sec\n0% tests passed, 1 tests failed out of 1", "Failed", "Exception: Illegal"),
        ("1/1 a FAIL  0.01s  {}\nOk:  0", "exit status 1", "killed by signal 4 SIGILL"),
        ("FAIL: a\n  c: test-suite.log\nFAIL a (exit status: {})\nTestsuite summary for c\n# FAIL: 1", 1, 132),
    ],
)
def test_a_program_that_failed_and_now_crashes_is_a_new_failure(output, fails, crashes):
    before, now = (
        CheckOutcome("failed", read_report(output.format(end).split("\n"), "", is_cut=False))
        for end in (fails, crashes)
    )
    assert has_only_old_failures(before, before, tests_changed=False)
    assert not has_only_old_failures(now, before, tests_changed=False)
