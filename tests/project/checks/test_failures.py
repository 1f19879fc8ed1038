"""Each file in `outputs/` is an exit code and what a real runner printed, with paths and hosts replaced."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.project.checks.check import Check
from astra.project.checks.discovery import custom, discover
from astra.project.checks.failures import MAX_SUMMARY, read_outcome
from tests.project.map.projects import write

MANIFESTS = {
    "pytest": {"requirements.txt": "PyYAML==6\nDjango\npytest-cov\n", "test_calc.py": ""},
    "django": {"manage.py": "import django", "shop/tests.py": ""},
    "node": {"package.json": '{"scripts": {"test": "jest"}, "dependencies": {"lodash": "4"}}'},
    "cargo": {"Cargo.toml": "[dependencies]\nitoa = '1'\n"},
    "go": {"go.mod": "module example.org/calc\nrequire (\n\texample.org/left v1.0.0\n)\n"},
    "make": {"Makefile": "test:\n\tcd . && bats tests\n"},
    "ruby": {"Gemfile": "gem 'greet'", "spec/a_spec.rb": ""},
    "maven": {"pom.xml": "<artifactId>junit</artifactId>"},
    "gradle": {"build.gradle": "testImplementation 'junit:junit:4.13.2'"},
}
FAILED = {
    "pytest-failed": (["test_calc.py::test_parse[a - b]", "test_calc.py::TestAdd::test_add"], "(1 * 2) == 3"),
    "pytest-own-import": (["test_more.py"], "No module named 'calcs'"),
    "pytest-both-imports": (["test_calc.py", "test_more.py"], "No module named 'calcs'"),
    "pytest-bad-submodule": (["test_more.py"], "django.nope"),
    "pytest-inner-not-found": (["test_tool.py::test_tool"], "127 == 0"),
    "pytest-no-tests": ([], "no tests ran"),
    "django-failed": (
        ["test_empty (shop.tests.CartTests.test_empty)", "test_total (shop.tests.CartTests.test_total)"],
        "1 != 2",
    ),
    "node-failed": (["adds numbers"], "2 == 3"),
    "node-spec-failed": (["adds numbers"], "2 == 3"),
    "node-own-import": (["/workspace/calc.test.js"], "./clac"),
    "cargo-failed": (["tests::it_works (calc, src/lib.rs)"], "left: 5"),
    "cargo-own-import": ([], "unresolved import `nope`"),
    "go-failed": (["TestAdd (example.org/calc)", "TestAdd/small (example.org/calc)"], "got 2, want 3"),
    "go-own-import": (["example.org/calc"], "no required module"),
    "make-failed": ([], "test 2 = 3"),
    "maven-failed": (["adds(CalcTest)"], "expected:<3> but was:<2>"),
    "maven-own-import": ([], "package org.nope does not exist"),
    "gradle-failed": (["CalcTest > adds"], "CalcTest.java:1"),
}
NOT_INSTALLED = {
    "pytest-not-found": "pytest",
    "pytest-module-missing": "pytest",
    "pytest-dependency-missing": "yaml",
    "pytest-conftest-missing": "yaml",
    "pytest-plugin-missing": "pytest-cov",
    "django-missing": "django",
    "node-jest-missing": "jest",
    "node-dependency-missing": "lodash",
    "node-esm-missing": "lodash",
    "cargo-offline": "itoa",
    "cargo-no-network": "itoa",
    "go-dependency-missing": "example.org/left",
    "make-tool-missing": "bats",
    "make-shell-tool-missing": "bats",
    "maven-dependency-missing": "junit",
    "gradle-dependency-missing": "junit",
    "ruby-dependency-missing": "greet",
    "ruby-locked-missing": "greet",
}
BARE = Check("custom", "x", "x", "--verify")


def captured(name):
    status, _, output = (Path(__file__).parent / "outputs" / f"{name}.txt").read_text().partition("\n")
    return int(status.removeprefix("exit ")), output


def outcome_of(name, folder, newline="\n"):
    (check,) = discover(write(folder, MANIFESTS[name.partition("-")[0]]))
    returncode, output = captured(name)
    return read_outcome(check, returncode, output.replace("\n", newline))


@pytest.mark.parametrize("name", FAILED)
@pytest.mark.parametrize("newline", ["\n", "\x1b[0m\r\n"])
def test_failure_names_its_tests_and_keeps_the_cause(tmp_path, name, newline):
    outcome, (failing, cause) = outcome_of(name, tmp_path, newline), FAILED[name]
    assert (outcome.state, list(outcome.failing)) == ("failed", failing)
    assert cause in outcome.summary


@pytest.mark.parametrize("name", NOT_INSTALLED)
def test_missing_thing_blocks_only_if_it_was_declared(tmp_path, name):
    outcome = outcome_of(name, tmp_path)
    assert (outcome.state, outcome.summary) == ("blocked", f"{NOT_INSTALLED[name]} is not installed")
    assert read_outcome(BARE, *captured(name)).state == "failed"


@pytest.mark.parametrize(("name", "cause"), [("go-too-old", "requires go >="), ("maven-plugin-missing", "Plugin org.")])
def test_unfit_toolchain_blocks(tmp_path, name, cause):
    outcome = outcome_of(name, tmp_path)
    assert outcome.state == "blocked"
    assert cause in outcome.summary


@pytest.mark.parametrize(
    ("command", "output", "state"),
    [
        ("tox -e py", "bash: line 1: tox: command not found", "blocked"),
        ("tox -e py", "/bin/sh: tox: not found", "blocked"),
        ("./ci.sh", "sh: 1: ./ci.sh: not found", "failed"),
        ("python3 -m calc", "/usr/bin/python3: No module named calc", "failed"),
    ],
)
def test_projects_own_script_or_module_is_the_agents_to_keep(tmp_path, command, output, state):
    check = custom(write(tmp_path, {"calc.py": "", "ci.sh": ""}), command)
    assert read_outcome(check, 127, output).state == state


def test_long_output_keeps_the_first_trouble_and_the_end():
    failures = "".join(f"--- FAIL: Test{number} (0.00s)\n    a_test.go: cause {number}\n" for number in range(999))
    outcome = read_outcome(BARE, 1, "routine line\n" * 5000 + failures + "last word")
    assert len(outcome.failing) == 999
    assert all(part in outcome.summary for part in ("- Test0\n", "984 more", "cause 0\n", "last word"))
    assert len(outcome.summary) <= MAX_SUMMARY


@given(
    st.lists(st.sampled_from(["FAILED ", "a.py::", "[", "not ok 1 ", "\n", "x" * 900, "\x1b[", "\0"])), st.integers()
)
def test_only_exit_code_zero_passes(pieces, returncode):
    outcome = read_outcome(BARE, returncode, "".join(pieces))
    assert (outcome.state == "passed") == (returncode == 0)
    assert len(outcome.summary) <= MAX_SUMMARY
