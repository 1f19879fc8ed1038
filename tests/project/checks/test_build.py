"""`build.sh` on the host. Copying a file stands in for the compiler, and each build adds a line to a log."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from astra.project.checks.check import shell_functions
from astra.project.checks.discovery import discover
from astra.project.checks.failures import read_outcome
from tests.project.map.projects import write

PYTHON = {
    "setup.py": "import os  # ext_modules\nos.system('cp calc.c calc.so && echo >>$BUILDS')",
    "tests.py": "import unittest\nclass T(unittest.TestCase):\n"
    "    def test(self): assert 'right' in open('calc.so').read()",
}
AUTOTOOLS = {
    "configure": "#!/bin/sh\ncp Makefile.in Makefile\n",
    "Makefile.in": "calc: calc.c\n\tcp calc.c calc && echo >>$$BUILDS\ncheck: calc\n\tgrep right calc\n",
}


@pytest.mark.parametrize(("files", "made"), [(PYTHON, {"calc.so"}), (AUTOTOOLS, set())])
def test_builds_again_exactly_when_a_source_has_changed(tmp_path, files, made):
    project, builds = write(tmp_path / "my project", files | {"calc.c": "right"}), tmp_path / "builds"
    (check,) = discover(project)
    command = check.command.replace("/tmp/astra-build", str(tmp_path / "build"))
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "BUILDS": str(builds)}

    def run():
        passed = subprocess.run(["/bin/sh", "-c", command], cwd=project, env=env, capture_output=True).returncode == 0
        return passed, len(builds.read_text())

    assert run() == run() == (True, 1)
    write(project, {"calc.c": "wrong"})
    os.utime(project / "calc.c", (0, 0))  # Content decides, since a moved or restored file can be older than its build.
    assert run() == (False, 2)
    assert {path.name for path in project.iterdir()} == {*files, "calc.c", *made}


def test_a_build_leaves_generated_files_as_they_were(tmp_path):
    shipped = {"src/a.egg-info/PKG-INFO": "old", "src/a/_version.py": "old", "a b.pyx": "", "a b.c": "old"}
    project = write(tmp_path, shipped | {"PKG-INFO": "Name: a\r\nVersion: 1.2\r\n\r\nVersion: 3\r\n"})
    build = "mkdir b.egg-info; echo $SETUPTOOLS_SCM_PRETEND_VERSION | tee a.so ./*.c src/*/PKG-INFO src/a/*.py; exit 3"
    script = f"set -e\n{shell_functions('editable')}build_in_place sh -c '{build}'"

    assert subprocess.run(["/bin/sh", "-c", script], cwd=project, capture_output=True).returncode == 3
    assert {name: (project / name).read_text() for name in shipped} == shipped
    assert (project / "a.so").read_text() == "1.2\n"
    assert not (project / "b.egg-info").exists()


def test_automake_is_known_to_go_on_even_where_make_does_not_say_so(tmp_path):
    summary = "echo 'FAIL: a'; echo 'Testsuite summary for calc'; echo '# FAIL: 1'; false"
    makefile = f"all:\ncheck:\n\t@$(MAKE) check-recursive\ncheck-recursive:\n\t@{summary}\n"
    project = write(tmp_path / "calc", AUTOTOOLS | {"Makefile.in": makefile})
    (check,) = discover(project)
    command = check.command.replace("/tmp/astra-build", str(tmp_path / "build"))

    done = subprocess.run(["/bin/sh", "-c", f"exec 2>&1\n{command}"], cwd=project, capture_output=True, text=True)

    report = read_outcome(check, done.returncode, done.stdout).report
    assert (report.failing, report.is_complete) == (["a"], True)


def test_only_the_probes_of_configure_get_a_lenient_compiler(tmp_path):
    files = {"configure": "#!/bin/sh\ngcc probe; cp Makefile.in Makefile", "Makefile.in": "all:\n\tgcc own\ncheck:\n"}
    project, tools = write(tmp_path / "calc", files), write(tmp_path / "bin", {"gcc": '#!/bin/sh\necho "$@" >>$CALLS'})
    (tools / "gcc").chmod(0o755)
    command = discover(project)[0].command.replace("/tmp/astra-build", str(tmp_path / "build"))
    env = {"PATH": f"{tools}:{os.defpath}", "CALLS": str(tmp_path / "calls")}

    subprocess.run(["/bin/sh", "-c", command], cwd=project, env=env, capture_output=True, check=True)

    assert (tmp_path / "calls").read_text().splitlines()[-2:] == ["-fpermissive probe", "own"]


def test_an_empty_submodule_is_named_as_the_cause(tmp_path):
    cmake = "#!/bin/sh\nprintf '  /w/extern/catch\\n\\n  does not contain a\\n  CMakeLists.txt file.\\n'; exit 1"
    project = write(tmp_path / "calc", {"CMakeLists.txt": "project(a)\nenable_testing()\nadd_test(a a)"})
    (write(tmp_path / "bin", {"cmake": cmake}) / "cmake").chmod(0o755)
    command = discover(project)[0].command.replace("/tmp/astra-build", str(tmp_path / "build"))
    env = {"PATH": f"{tmp_path / 'bin'}:{os.defpath}"}

    done = subprocess.run(["/bin/sh", "-c", command], cwd=project, env=env, capture_output=True, text=True)

    assert done.returncode == 1
    assert "extern/catch" in done.stdout
    assert "git submodule update --init" in done.stdout
