"""Reading reports and comparing them. Each file in `outputs/` is from a real runner, with paths replaced."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.project.checks.check import Check
from astra.project.checks.comparison import has_only_old_failures, old_failures
from astra.project.checks.extent import invocation, runs_every_test
from astra.project.checks.failures import MAX_OUTPUT, CheckOutcome, read_outcome
from astra.project.checks.reports.python import MAX_REPORT, pytest_report
from astra.project.checks.reports.report import Report
from tests.project.checks.test_failures import BARE, captured
from tests.project.map.projects import write

OUTPUTS = Path(__file__).parent / "outputs"
PYTEST = ["test_calc.py::test_parse[a - b]", "test_calc.py::test_parse[x] - y::z]"]
UNITTEST = [f"test_each (test_calc.Calc.test_each) (n={n})" for n in (2, 3)] + ["test_sub (test_calc.Calc.test_sub)"]
GO = ["TestAdd (example.org/calc/a)", "TestAdd/small (example.org/calc/a)"]
NODE = ["add > handles zero", "add", "sub > works", "sub"]
COMPLETE = {
    "pytest-mixed": (PYTEST, 3),
    "pytest-collection-continued": (["test_more.py", *PYTEST], 3),
    "pytest-failed": (["test_calc.py::test_parse[a - b]", "test_calc.py::TestAdd::test_add"], 1),
    "unittest-mixed": (UNITTEST, 1),
    "unittest-verbose": (UNITTEST, 1),
    "unittest-import": ([*UNITTEST, "test_more (unittest.loader._FailedTest.test_more)"], 1),
    "django-failed": ([f"test_{name} (shop.tests.CartTests.test_{name})" for name in ("empty", "total")], 0),
    "cargo-mixed": (["subs (calc, src/lib.rs)"], 2),
    "go-mixed": (GO, 0),
    "go-verbose": (GO, 3),
    "node-mixed": (NODE, 1),
    "node-spec-mixed": (NODE, 1),
    "node-spec-failed": (["adds numbers"], 1),
    "jest-mixed": ([f"{name} (./calc.test.js)" for name in ("add \u203a handles zero", "sub \u203a works")], 2),
    "mocha-mixed": (["add > handles zero", "sub > works"], 2),
    "maven-failed": (["adds(CalcTest)"], 0),
    "gradle-mixed": (["CalcTest > subs"], 1),
    "ctest-mixed": (["sub", "crash"], 1),
    "meson-mixed": (["calc:sub two"], 1),
    "automake-mixed": (["sub.sh"], 1),
    "automake-verbose": (["sub.sh"], 1),
    "automake-folders": (["a/t.sh"], 1),
    "rspec-mixed": ([f"Calc {name} (spec/calc_spec.rb)" for name in ("subtracts", "keeps 2")], 2),
    "minitest-mixed": (["CalcTest#test_div", "CalcTest#test_sub"], 1),
    "testunit-mixed": (["test: divides by two(CalcTest)", "test_sub(CalcTest)"], 1),
    "phpunit-mixed": (["CalcTest::testDiv", "CalcTest::testSub with data set #1"], 3),
    "exunit-mixed": (["test subtracts (CalcTest)", "doctest Calc.sub/2 (1) (CalcTest)"], 1),
}
INCOMPLETE = [
    *("pytest-first", "pytest-crash", "pytest-collection", "pytest-own-import", "pytest-no-tests"),
    *("cargo-first", "cargo-crash", "cargo-own-import", "go-crash", "go-build", "go-own-import"),
    *("node-own-import", "maven-own-import", "ctest-first", "automake-first", "make-failed"),
    *("phpunit-first", "exunit-first"),
]


def outcome(name):
    report = OUTPUTS / f"{name}.xml"
    return read_outcome(BARE, *captured(name), report.read_text() if report.exists() else "")


def only_old(now, before):
    return has_only_old_failures(now, before, tests_changed=False)


@pytest.mark.parametrize("name", COMPLETE)
def test_a_whole_run_names_every_failure(name):
    found, (failing, n_passed) = outcome(name), COMPLETE[name]
    assert (sorted(found.failing), found.report.n_passed) == (sorted(failing), n_passed)
    assert only_old(found, found)


@pytest.mark.parametrize("name", INCOMPLETE)
def test_a_run_that_stopped_early_proves_nothing(name):
    assert not only_old(outcome(name), outcome(name))


@pytest.mark.parametrize(
    ("output", "failing"),
    [
        (
            " FAIL  |web| a.test.ts > sum > adds\nAssertionError: no\n FAIL  b.test.ts > subtracts\n"
            " Test Files  2 failed (2)\n      Tests  2 failed | 3 passed | 1 skipped (6)",
            ("|web| a.test.ts > sum > adds", "b.test.ts > subtracts"),
        ),
        (
            "Test run for /workspace/T.dll (.NETCoreApp,Version=v8.0)\n  Failed T.Sum.Adds(a: [1]) [< 1 ms]\n"
            "Failed!  - Failed:     1, Passed:     3, Skipped:     0, Total:     4, Duration: 9 ms - T.dll (net8.0)",
            ("T.Sum.Adds(a: [1])",),
        ),
    ],
    ids=["vitest", "dotnet"],
)
def test_output_that_was_written_in_a_runners_format_and_not_captured(output, failing):
    found = read_outcome(BARE, 1, output)
    assert (found.failing, found.report.n_passed, found.report.is_complete) == (failing, 3, True)


def test_a_runner_that_the_code_ended_is_noticed():
    assert outcome("phpunit-died").report.is_cut_short
    assert read_outcome(Check("php", "phpunit", "phpunit", ""), 0, "").report.is_cut_short
    assert not read_outcome(Check("make", "make test", "make test", ""), 0, "").report.is_cut_short
    assert not any(outcome(name).report.is_cut_short for name in COMPLETE)


def test_forced_colour_changes_nothing():
    coloured, plain = (read_outcome(BARE, *captured(name)) for name in ("pytest-colour", "pytest-mixed"))
    assert coloured.report.is_complete
    assert (len(coloured.failing), coloured.report.n_passed) == (len(plain.failing), 3)
    assert "\x1b" not in coloured.summary


@pytest.mark.parametrize("name", COMPLETE)
@pytest.mark.parametrize("returncode", [-1, 124, 137])
def test_a_run_that_was_killed_proves_nothing(name, returncode):
    assert not read_outcome(BARE, returncode, captured(name)[1]).report.is_complete


def test_output_that_was_cut_proves_nothing():
    returncode, output = captured("go-mixed")
    assert not read_outcome(BARE, returncode, f"{output}{'x' * MAX_OUTPUT}\n{output}").report.is_complete


@pytest.mark.parametrize(("name", "after"), [("ctest-mixed", "    Start 3:"), ("automake-verbose", "FAIL sub.sh")])
def test_a_test_program_that_fails_in_a_new_way_is_no_old_failure(name, after):
    returncode, output = captured(name)
    worse = read_outcome(BARE, returncode, output.replace(after, f"[  FAILED  ] Sub.Zero\n{after}"))
    assert worse.failing == outcome(name).failing
    assert not only_old(worse, outcome(name))


@given(st.sampled_from(sorted(COMPLETE)), st.data())
def test_a_lost_line_never_hides_a_failure_in_a_complete_report(name, data):
    returncode, output = captured(name)
    lines = output.splitlines()
    whole = read_outcome(BARE, returncode, output).report
    del lines[data.draw(st.integers(0, len(lines) - 1))]
    report = read_outcome(BARE, returncode, "\n".join(lines)).report
    has_totals = not name.startswith(("go", "node"))
    assert not (has_totals and report.is_complete) or len(report.failing) == len(whole.failing)


@given(st.lists(st.sampled_from([line for name in COMPLETE for line in captured(name)[1].splitlines()]) | st.text()))
def test_any_mix_of_lines_can_be_read(lines):
    assert read_outcome(BARE, 1, "\n".join(lines)).state in ("failed", "blocked")


@given(st.data())
def test_a_report_that_is_cut_short_is_not_used(data):
    xml = (OUTPUTS / "pytest-mixed.xml").read_text().strip()
    assert pytest_report(xml[: data.draw(st.integers(0, len(xml) - 1))], []) is None


@pytest.mark.parametrize("start", ['<!DOCTYPE a [<!ENTITY b "c">]>', " " * MAX_REPORT], ids=["entities", "large"])
def test_a_hostile_report_is_not_used(start):
    assert pytest_report(f"{start}<a><testcase classname='a' name='b'/></a>", []) is None


@st.composite
def runs(draw):
    report = Report(is_complete=draw(st.booleans()))
    for name, passed in draw(st.lists(st.tuples(st.sampled_from("abcd"), st.booleans()), max_size=5)):
        report.add(name, failed=not passed, passed=passed)
    return CheckOutcome("failed", report)


@given(runs(), runs(), st.booleans())
def test_failures_are_old_only_if_each_is_named_and_failed_as_often_before(now, before, tests_changed):
    if has_only_old_failures(now, before, tests_changed=tests_changed):
        assert now.report.is_complete
        assert now.failing
        assert all(now.report.failing.count(name) <= before.report.failing.count(name) for name in now.failing)
        worse = replace(now, report=replace(now.report, failing=[*now.report.failing, "new"]))
        assert not has_only_old_failures(worse, before, tests_changed=tests_changed)
        assert old_failures(worse, before) == list(now.failing)
    for unknown in (None, CheckOutcome("blocked"), CheckOutcome("passed")):
        assert not has_only_old_failures(now, unknown, tests_changed=tests_changed)


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("cd api && pytest -q 2>&1", {}, True),
        ("ruff check && pytest", {}, True),
        ("pytest && ruff check", {}, False),
        ("pytest a && pytest b", {}, False),
        ("for f in a b; do pytest $f || exit; done", {}, False),
        ("python3 run_all.py", {}, False),
        ("go test -failfast ./...", {}, False),
        ("cargo test --no-fail-fast", {}, True),
        ("mvn -B verify", {}, False),
        ("gradle test", {}, False),
        ("sh ci.sh", {"ci.sh": "set -e\npytest\n"}, True),
        ("sh ci.sh", {"ci.sh": "set -e\npytest\nnpm test\n"}, False),
        ("make test", {"Makefile": "test: lib\n\t@$(PYTHON) -m pytest\nlib:\n\tcc lib.c\n"}, True),
        ("make test", {"Makefile": "test: a b\na:\n\tpytest a\nb:\n\tpytest b\n"}, False),
        ("make test", {"Makefile": "test: a b\na:\n\tpytest a\nb:\n\t./b\n"}, False),
        ("make test", {"Makefile": "test: b a\na:\n\tpytest a\nb:\n\tcc b.c\n"}, True),
        ("npm test", {"package.json": '{"scripts": {"pretest": "tsc", "test": "mocha"}}'}, True),
        ("npm test", {"package.json": '{"scripts": {"test": "mocha", "posttest": "eslint"}}'}, False),
        ("npm test", {"package.json": '{"scripts": {"test": "mocha"}}', ".mocharc.yml": "bail: true"}, False),
        ("npm test --workspaces", {}, False),
    ],
)
def test_whether_a_failure_leaves_anything_out(tmp_path, command, files, expected):
    assert runs_every_test(write(tmp_path, files), Check("custom", command, command, "--verify")) is expected


def test_pytest_is_not_asked_for_a_report_that_the_project_has_turned_off(tmp_path):
    check = Check("pytest", "pytest", "pytest", "pytest.ini")
    assert invocation(tmp_path, check).report
    write(tmp_path, {"pytest.ini": "[pytest]\naddopts = -p no:junitxml"})
    assert invocation(tmp_path, check) == (check.command, "")
