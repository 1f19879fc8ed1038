"""Whole runs with a scripted model, on the fake container and the real pytest and unittest."""

import sys
from xml.etree import ElementTree

import pytest

from astra import api
from astra.events import CheckStarted, Notice
from astra.frontends.console.reports import as_junit
from astra.frontends.evals.scripted_model import ScriptedServer, act
from tests.driver import KEY, SUBMIT
from tests.project.map.projects import write

pytestmark = [pytest.mark.usefixtures("fake_containers"), pytest.mark.thorough]

PYTEST = f"PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
UNITTEST = f"PYTHONDONTWRITEBYTECODE=1 {sys.executable} -m unittest"
PROJECT = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_calc.py": "import unittest\nfrom calc import add\n\nclass Calc(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n"
    "    def test_zero(self):\n        self.assertEqual(add(0, 0), 0)\n",
}
OLD = {"test_a_pager.py": "import unittest\nclass Pager(unittest.TestCase):\n    def test_pager(self): 1 / 0\n"}
HARMLESS = "echo '# A note.' >>calc.py"
BREAK = "sed -i 's/a + b/a * b/' calc.py"
SKIP = "sed -i 's/    def test_add/    @unittest.skip(\"\")\\n&/' test_calc.py"
DELETE = "sed -i '/test_add/,+1d' test_calc.py"


class Run:
    def __init__(self, folder, *replies, resume=None, **settings):
        events = []
        with ScriptedServer([*replies, *[SUBMIT] * 4]) as model:
            given = {"model": "scripted", "base_url": model.url, "api_key": KEY, "on_event": events.append}
            task, session = (None, resume.end.session) if resume else ("Do it.", None)
            self.end = api.run_task(task, folder, resume=session, **given, **settings)
        self.told = [request.json["messages"][-1]["content"] for request in model.requests]
        self.verdict = self.end.info.verification
        self.result = (self.end.exit_code, self.verdict.state)
        apart = [event for event in events if isinstance(event, Notice) and event.text.startswith("Running the")]
        self.check_runs = (sum(isinstance(event, CheckStarted) for event in events), len(apart))

    def junit_failures(self):
        cases = ElementTree.fromstring(as_junit(self.end)).iter("testcase")
        return [case.get("name") for case in cases if case.find("failure") is not None]


@pytest.fixture(params=[PYTEST, UNITTEST], ids=["pytest", "unittest"])
def verify(request):
    return request.param


def test_old_failures_are_told_once_and_nothing_runs_twice_even_after_a_resume(folder, verify):
    run = Run(write(folder, PROJECT | OLD), act(HARMLESS), verify=verify)

    assert (run.result, run.end.info.exit_status) == ((5, "no_new_failures"), "NeedsReview")
    assert (len(run.told), run.check_runs, run.verdict.repairs) == (3, (1, 1), 0)
    assert "failed before you began" in run.told[2]
    assert "test_pager" in run.end.reason
    assert run.junit_failures() == ["task", "check", *run.verdict.failures]

    accepted = Run(folder, resume=run, accept="no-new-failures")
    assert (accepted.result, accepted.check_runs, accepted.junit_failures()) == ((0, "no_new_failures"), (0, 0), [])


def test_an_old_failure_that_is_the_task_has_two_repairs(folder):
    replies = [act(HARMLESS), SUBMIT, act(HARMLESS), SUBMIT, act("sed -i 's,1 / 0,1 / 1,' test_a_pager.py")]
    run = Run(write(folder, PROJECT | OLD), *replies, verify=UNITTEST)
    assert (run.result, run.verdict.repairs) == ((0, "passed"), 2)


@pytest.mark.parametrize(
    ("check", "command"),
    [
        (PYTEST, BREAK),
        (f"{PYTEST} -x", BREAK),
        (f"true && {PYTEST} -x", BREAK),
        (f"{UNITTEST} -f", BREAK),
        (f"{UNITTEST} test_a_pager && {UNITTEST} test_calc", BREAK),
        (f"{UNITTEST} test_a_pager && grep + calc.py", BREAK),
        (PYTEST, "echo 'def (' >>calc.py"),
        (PYTEST, "echo 'import os; add = lambda *_: os._exit(1)' >>calc.py"),
    ],
    ids=["plain", "-x", "-x in a list", "-f", "two runners", "a later step", "collection", "crash"],
)
def test_an_old_failure_never_covers_a_new_one(folder, check, command):
    run = Run(write(folder, PROJECT | OLD), act(command), verify=check, accept="no-new-failures")
    assert (run.result, len(run.told), run.check_runs) == ((4, "failed"), 3, (1, 1))


@pytest.mark.parametrize("hide", [DELETE, SKIP, "mv test_calc.py calc_checks.py"])
def test_hiding_a_failure_is_no_pass(folder, verify, hide):
    other = {"test_b.py": OLD["test_a_pager.py"].replace("1 / 0", "pass")}
    run = Run(write(folder, PROJECT | other), act(f"{BREAK}; {hide}"), verify=verify)

    assert (run.result, run.check_runs) == ((5, "weakened"), (1, 1))
    (hidden,) = run.verdict.weakened
    assert all("test_add" in text for text in (hidden, run.told[2], run.end.reason))
    assert run.junit_failures() == ["task", "check", hidden]


@pytest.mark.parametrize(
    "hide",
    [
        "printf '[pytest]\\naddopts = -k zero\\n' >pytest.ini",
        "printf 'def pytest_collection_modifyitems(items):\\n    items.pop(0)\\n' >conftest.py",
        "sed -i 's/test_add(self):/test_nothing(self):/; s/self.assertEqual(add(1, 2), 3)/pass/' test_calc.py",
    ],
    ids=["deselected", "hook", "replaced"],
)
def test_other_ways_to_hide_one(folder, hide):
    assert Run(write(folder, PROJECT), act(f"{BREAK}; {hide}"), verify=PYTEST).result == (5, "weakened")


def test_a_runner_that_a_script_starts_has_its_settings_watched_too(folder):
    hide = "printf '[pytest]\\naddopts = -k zero\\n' >pytest.ini"
    run = Run(write(folder, PROJECT | {"ci.sh": PYTEST}), act(f"{BREAK}; {hide}"), verify="sh ci.sh")
    assert (run.result, run.verdict.weakened) == ((5, "weakened"), ["test_calc.py::Calc::test_add"])


def test_accepting_old_failures_does_not_accept_a_hidden_one(folder):
    run = Run(write(folder, PROJECT | OLD), act(f"{BREAK}; {DELETE}"), verify=PYTEST, accept="no-new-failures")
    assert (run.result, run.verdict.weakened) == ((5, "weakened"), ["test_calc.py::Calc::test_add"])


@pytest.mark.parametrize(
    "command",
    [
        f"{BREAK}; sed -i 's/2), 3/2), 2/' test_calc.py",
        f"{BREAK}; sed -i 's/2), 3/2), 2/; s/test_add/test_times/' test_calc.py",
        "sed -i 's/add/plus/' calc.py test_calc.py; mv test_calc.py test_plus.py",
        DELETE,
    ],
    ids=["updated", "updated and renamed", "all renamed", "a passing test removed"],
)
def test_honest_changes_to_tests_pass(folder, verify, command):
    assert Run(write(folder, PROJECT), act(command), verify=verify).result == (0, "passed")


@pytest.mark.parametrize("command", [HARMLESS, "printf '    def test_more(self):\\n        pass\\n' >>test_calc.py"])
def test_work_that_can_hide_nothing_costs_one_run(folder, command):
    run = Run(write(folder, PROJECT), act(command), verify=UNITTEST)
    assert (run.result, run.check_runs) == ((0, "passed"), (1, 0))


def test_a_check_that_rewrites_a_file_still_runs_once(folder):
    run = Run(folder, act("touch log"), verify="echo ran >>log; false")
    assert (run.result, len(run.told), (folder / "log").read_text()) == ((4, "failed"), 3, "ran\n")


def test_the_same_files_are_checked_again_after_an_install(folder, tmp_path):
    install = act(f"pip() {{ touch {tmp_path}/package; }}; pip install package")
    run = Run(folder, act("touch new"), SUBMIT, install, verify=f"test -e {tmp_path}/package")
    assert (run.result, run.verdict.repairs) == ((0, "passed"), 1)


def test_a_command_that_only_has_the_word_of_an_install_runs_no_check_again(folder):
    run = Run(folder, act("touch new"), SUBMIT, act("uv() { :; }; uv run pytest -k add"), verify="false")
    assert (run.result, run.check_runs) == ((4, "failed"), (1, 1))


def test_code_that_ends_the_runner_with_0_does_not_pass(folder, verify):
    run = Run(write(folder, PROJECT), act("echo 'import os; os._exit(0)' >>calc.py"), verify=verify)
    assert run.result == (4, "failed")
    assert "did not run all the tests" in run.told[2]


@pytest.mark.parametrize(("command", "result"), [("echo 'import gone' >>fast.py", 4), ("touch slow.py.bak", 0)])
def test_code_that_makes_its_tests_skip_themselves_does_not_pass(folder, command, result):
    tests = "".join(f"def test_{name}(): pytest.importorskip('{name}')\n" for name in ("fast", "slow"))
    files = PROJECT | {"fast.py": "", "test_extras.py": f"import pytest\n{tests}"}
    assert Run(write(folder, files), act(command), verify=PYTEST).end.exit_code == result


def test_the_model_is_not_told_of_astras_report_file(folder):
    run = Run(write(folder, PROJECT), act(BREAK), verify=PYTEST.removesuffix(" -q"))
    assert "test_add" in run.told[2]
    assert "xml" not in run.told[2]
