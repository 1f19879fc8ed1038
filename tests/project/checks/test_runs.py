"""A run that changed files is done only when the project's check passes, in a real container."""

import pytest

from astra.frontends.evals.scripted_model import act
from tests.driver import SUBMIT

PYTHON = {
    "pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['.']\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
    "\ndef test_zero():\n    assert add(1, 0) == 1\n",
}
NODE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "calc.js": "exports.add = (a, b) => a - b\n",
    "test/calc.test.js": "require('node:test')('test_add', () =>"
    " require('assert').equal(require('../calc').add(1, 2), 3))\n",
}


def verdict(astra):
    return astra.trajectory()["info"]["verification"]


@pytest.mark.slow
@pytest.mark.parametrize("project", [PYTHON, NODE], ids=["python", "node"])
def test_fail_then_repair(astra, image, project):
    astra.commit(project)
    run = astra.run(act("sed -i 's/a - b/a * b/' calc.*"), SUBMIT, act("sed -i 's/a \\* b/a + b/' calc.*"), image=image)
    assert "test_add" in run.seen(2)
    assert (run.code, verdict(astra)["state"], verdict(astra)["repairs"]) == (0, "passed", 1)


@pytest.mark.slow
def test_two_repairs_at_most_and_old_failures_are_told_apart(astra, image):
    astra.commit(PYTHON)
    more = act("echo '# Again.' >>calc.py")
    run = astra.run(act("sed -i 's/a - b/a * b/' calc.py"), SUBMIT, more, SUBMIT, more, image=image)
    assert (run.code, len(run.requests)) == (4, 6)
    assert (
        "Failing  tests/test_calc.py::test_zero\nAlready  failing before this run: tests/test_calc.py::test_add"
        in run.err
    )
    assert astra.resume(flags=["-t", "Say that it is fine.", "-s", 3]).code == 4


def test_weakening_the_tests_or_the_check_is_reported(astra):
    astra.commit({"check.sh": "false", "tests/test_a.py": "", "tests/test_b.py": ""})
    run = astra.run(
        act("echo true >check.sh; rm tests/test_a.py; echo >tests/test_b.py"), flags=["--verify", "sh check.sh"]
    )
    found = verdict(astra)
    assert (found["definition_edits"], found["tests_deleted"], found["tests_changed"]) == (
        ["check.sh"],
        ["tests/test_a.py"],
        ["tests/test_b.py"],
    )
    assert "deleted by the agent" in run.err


@pytest.mark.parametrize(
    ("files", "command", "flags", "state"),
    [
        (PYTHON, "true", [], "unchanged"),
        ({}, "touch f", [], "unchecked"),
        (PYTHON, "touch f", ["--no-verify"], "unchecked"),
    ],
)
def test_states_that_need_no_check(astra, files, command, flags, state):
    astra.write(files)
    assert (astra.run(act(command), flags=flags).code, verdict(astra)["state"]) == (0, state)


@pytest.mark.slow
def test_a_check_that_cannot_start_spends_no_repairs(astra):
    astra.write(PYTHON)
    run = astra.run(act("touch f.py"))
    assert (run.code, len(run.requests), verdict(astra)["state"]) == (4, 2, "blocked")
    assert "--setup" in run.err
    assert astra.resume(flags=["--no-verify"]).code == 0


@pytest.mark.slow
def test_the_check_has_the_long_timeout_also_when_the_agent_runs_it(astra):
    astra.write({"check.sh": "sleep 1; echo ran"})
    run = astra.run(act("touch f; sh check.sh"), flags=["--verify", "sh check.sh", "--timeout", 0.3])
    assert (run.code, "ran" in run.seen(1)) == (0, True)
    assert "timed out" in astra.run(act("touch g"), flags=["--verify", "sleep 9", "--long-timeout", 0.3]).seen(2)


@pytest.mark.slow
def test_work_that_a_rewind_brings_back_is_checked_again(astra):
    assert astra.run(act("touch broken"), act("mv broken mended"), flags=["--verify", "test ! -e broken"]).code == 0
    astra.resume(flags=["-t", "More."])
    astra("rewind", "last", "--step", 1, "--yes")
    assert astra.resume().code == 4


def test_a_blocked_check_does_not_advise_the_setup_that_it_had(astra):
    astra.write(PYTHON)
    run = astra.run(act("touch f.py"), flags=["--setup", "true"])
    assert (run.code, "--setup auto" in run.err, "--image" in run.err) == (4, False, True)


def test_a_hidden_failure_is_reported_also_when_quiet(astra, image):
    astra.commit(PYTHON)
    run = astra.run(act("sed -i '/test_add/,+1d' tests/test_calc.py"), image=image, flags=["-q"])
    assert (run.code, verdict(astra)["weakened"]) == (5, ["tests/test_calc.py::test_add"])
    assert "test_add" in run.err


@pytest.mark.slow
@pytest.mark.parametrize("project", [PYTHON, NODE], ids=["python", "node"])
def test_old_failures_run_the_tests_once_on_each_version(astra, image, project):
    astra.commit(project)
    run = astra.run(act("for file in calc.*; do echo >>$file; done"), image=image)
    assert (run.code, verdict(astra)["state"], len(run.requests)) == (5, "no_new_failures", 3)
    assert (run.err.count("\nCheck: "), run.err.count("on the files as they were")) == (1, 1)


def test_the_nearest_tests_save_the_whole_check_only_with_a_new_failure(astra, image):
    astra.commit(PYTHON | {"tests/test_other.py": "def test_other():\n    pass\n"})
    replies = [act("sed -i 's/a - b/a * b/' calc.py"), SUBMIT, act("git checkout calc.py; echo >>calc.py")]
    run = astra.run(*replies, image=image)
    assert (run.code, run.err.count("\nCheck: python3 -m pytest ./tests/test_calc.py"), run.err.count("\nCheck: ")) == (
        5,
        2,
        3,
    )


def test_the_baseline_has_neither_the_agents_build_nor_its_sandbox(astra, image):
    recipe = "built.py: calc.py\n\tcp calc.py built.py\ntest: built.py\n\tpython3 -B -m pytest -q\n"
    test = "import os, built\ndef test_add():\n    assert built.add(1, 2) == -1\n"
    test += "def test_clean():\n    assert not os.path.exists('/tmp/dirt')\n"
    astra.commit({"calc.py": PYTHON["calc.py"], "Makefile": recipe, "test_calc.py": test})
    run = astra.run(act("sed -i 's/a - b/a * b/' calc.py; touch /tmp/dirt; make test"), image=image)
    assert (run.code, len(verdict(astra)["failures"]), verdict(astra)["predating"]) == (4, 2, [])


def test_a_checks_output_is_plain_and_is_saved_when_cut(astra):
    bold = "printf '\\033[1mbold\\033[0m\\n'"
    replies = [act(f"touch f; {bold}"), SUBMIT, act("grep -x 2500 /dev/astra/run/cut-*")]
    run = astra.run(*replies, flags=["--verify", f"{bold}; seq 5000; false"])
    assert "The whole output is in /dev/astra/run/cut-" in run.seen(2)
    assert "2500\n" in run.seen(3)
    assert run.err.count("bold\n") == 2
    assert "x1b" not in run.err


def test_what_setup_or_the_check_built_is_not_the_agents_work(astra):
    astra.commit({"a.txt": ""})
    flags = ["--setup", "echo 1 >by-setup.bin", "--verify", "echo 2 >by-check.bin; test -s a.txt"]
    assert astra.run(act("touch b.txt"), SUBMIT, act("echo 3 >a.txt"), flags=flags).code == 0
    assert astra.trajectory()["info"]["sandbox"]["changed_files"] == 2
    assert ".bin" not in astra("diff", "last").out
    assert not list(astra.workspace.glob("*.bin"))
