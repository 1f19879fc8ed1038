"""Python checks, run on the host: each layout's tests are found, pass on right code and fail on wrong code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from astra.project.checks.discovery import custom, discover
from astra.project.checks.extent import invocation
from astra.project.checks.failures import read_outcome
from astra.project.checks.focus import focused
from tests.project.map.projects import write

FUNCTION = "import calc\ndef test_sum(): assert calc.SUM == 3\n"
METHOD = "    def test_sum(self): assert __import__('calc').SUM == 3\n"
CASE = f"import unittest\nclass Sum(unittest.TestCase):\n{METHOD}"
RUN = "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(Sum))"
LAYOUTS = {
    "suffix": {"app/sum_tests.py": CASE, "app/test_tools.py": "TOOL = 1", "examples/test_b.py": "import gone"},
    "plain names": {"tests/other.py": "def test_other(): pass", "tests/sums.py": FUNCTION},
    "own base class": {
        "tests/base.py": "from unittest import TestCase as BaseCase",
        "tests/testsum.py": f"from base import BaseCase\nclass Sum(BaseCase):\n{METHOD}",
    },
    "script that ignores its result": {"tox.ini": "[testenv]\ncommands = python tests.py", "tests.py": CASE + RUN},
    "self-test": {
        "app/__init__.py": "def test(verbosity=1):\n    from app import test_sum\n    test_sum.run()",
        "app/test_sum.py": f"{CASE}def run(): {RUN}",
        "app/test_other_platform.py": "assert False",
    },
    "doctests": {"Makefile": "all:\n\tpython -m doctest a.py", "a.py": '"""\n>>> __import__("calc").SUM\n3\n"""'},
}


def state(check, folder):
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    how = invocation(folder, check)
    command = "exec 2>&1; " + how.command.replace(how.report or "\0", str(folder / "report.xml"))
    done = subprocess.run(["/bin/sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True)
    return read_outcome(check, done.returncode, done.stdout).state


@pytest.mark.parametrize("layout", LAYOUTS)
def test_wrong_code_fails(tmp_path, layout):
    (check,) = discover(write(tmp_path, LAYOUTS[layout] | {"calc.py": "SUM = 3"}))
    assert state(check, tmp_path) == "passed"
    assert state(check, write(tmp_path, {"calc.py": "SUM = 4"})) == "failed"


def test_unittest_does_not_pass_by_finding_no_test(tmp_path):
    (check,) = discover(write(tmp_path, {"tox.ini": "[testenv]\ncommands = python -m unittest", "t/test_a.py": CASE}))
    assert state(check, tmp_path) == "failed"


def test_tests_see_no_arguments_of_astras(tmp_path):
    write(tmp_path, {"test_a.py": "import sys\ndef test_a(): assert not sys.argv[1:]"})
    (check,) = discover(tmp_path)
    assert state(check, tmp_path) == state(custom(tmp_path, "python3 -m pytest"), tmp_path) == "passed"
    assert (tmp_path / "report.xml").exists()
    write(tmp_path, {"test_b.py": "assert False"})
    assert state(focused(tmp_path, check, ["test_a.py"]), tmp_path) == "passed"
