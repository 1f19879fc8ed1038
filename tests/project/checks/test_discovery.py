import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.project.checks.check import Check, applicable, is_check
from astra.project.checks.definition import edits
from astra.project.checks.discovery import custom, discover
from astra.project.checks.failures import read_outcome
from astra.project.checks.focus import focused
from tests.project.map.projects import write


def package(test="jest", **more):
    return json.dumps({"scripts": {"test": test} | more.pop("scripts", {})} | more)


TEST = {"tests/test_a.py": "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"}
PYTEST = {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-q'\n"} | TEST
DJANGO = {"manage.py": "import django", "shop/tests.py": ""}
PROJECTS = [
    ({"package.json": package()}, "npm test", "package.json: scripts.test"),
    ({"package.json": package(), "pnpm-lock.yaml": ""}, "pnpm test", "pnpm-lock.yaml"),
    ({"package.json": package(), "bun.lock": ""}, "bun run test", "bun.lock"),
    ({"package.json": package(packageManager="yarn@4"), "package-lock.json": ""}, "yarn test", "packageManager"),
    ({"web/package.json": package(), "yarn.lock": ""}, "yarn test", "web/package.json"),
    ({"package.json": package("jest --watch", scripts={"test:ci": "jest"})}, "npm run test:ci", "scripts.test:ci"),
    ({"package.json": package("", devDependencies={"jest": "1"}), "a.spec.js": ""}, "node_modules/.bin/jest", "a.spec"),
    ({"package.json": package("exit 1"), "test/a.test.js": "require('node:test')"}, "node --test", "test/a.test.js"),
    (PYTEST, "python3 -m pytest", "pyproject.toml: tool.pytest"),
    ({"setup.cfg": "[tool:pytest]\nx = 1\n"} | TEST, "python3 -m pytest", "setup.cfg"),
    ({"requirements-dev.txt": "\nPyTest>=8\n"} | TEST, "python3 -m pytest", "depends on pytest"),
    (TEST, "python3 -m pytest", "tests/test_a.py"),
    (DJANGO, "python3 manage.py test", "manage.py"),
    (DJANGO | TEST | {"requirements.txt": "pytest-django\n"}, "python3 -m pytest", "depends on pytest"),
    ({"tests/runtests.py": "import django"} | TEST, "python3 tests/runtests.py", "tests/runtests.py"),
    ({"go.mod": "module a\n", "Makefile": "test:\n\tgo test\n"}, "go test ./...", "go.mod"),
    ({"Cargo.toml": "[workspace]\n", "crates/a/Cargo.toml": ""}, "cargo test --workspace", "Cargo.toml"),
    ({"pom.xml": "<project/>"}, "mvn -B test", "pom.xml"),
    ({"build.gradle.kts": "", "gradlew": ""}, "sh ./gradlew test", "build.gradle.kts"),
    ({"Makefile": ".PHONY: check\nall check: a\n\t./a\n"} | TEST, "make check", "Makefile: check"),
]


@pytest.mark.parametrize(("files", "label", "evidence"), PROJECTS)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_finds_the_check(tmp_path, files, label, evidence, mark, newline):
    (check,) = discover(write(tmp_path, {name: mark + text.replace("\n", newline) for name, text in files.items()}))
    assert check.label == label
    assert evidence in check.evidence
    assert is_check(f"cd /workspace && {label} 2>&1 | tail", [check])
    assert edits(tmp_path, Check(**json.loads(json.dumps(asdict(check))))) == []


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "Run `npm test` or `pytest`.", "AGENTS.md": "make test"},
        {"package.json": package('echo "Error: no test specified" && exit 1')},
        {"package.json": '{"scripts": ["test"]}'},
        {"package.json": package("", devDependencies={"jest": "1"})},
        {"package.json": "[" * 100_000, "pyproject.toml": "a." * 400_000 + "a=1", "tox.ini": b"\xff\0"},
        {"pyproject.toml": "[tool.pytest.ini_options]\n"},
        {"Makefile": ".PHONY: test\ntest := 1\n# check:\nall:\n\techo test: x\n"},
        {"examples/a/go.mod": "", "node_modules/a/package.json": package(), "tests/a/Cargo.toml": ""},
    ],
)
def test_finds_none(tmp_path, files):
    assert discover(write(tmp_path, files)) == []


def test_reads_no_link_out_and_no_env_file(tmp_path):
    write(tmp_path, {"package.json": package(), "inside/.env": "A=1"})
    (tmp_path / "inside/package.json").symlink_to("../package.json")
    assert discover(tmp_path / "inside") == []
    assert custom(tmp_path / "inside", "sh .env; sh ../package.json").definition == {}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.recursive(st.none() | st.text(max_size=9), lambda inner: st.lists(inner, max_size=2), max_leaves=4))
def test_manifest_values_of_any_type_are_survived(tmp_path, value):
    write(tmp_path, {"package.json": package(scripts={"pretest": value}, dependencies=value, packageManager=value)})
    assert [check.label for check in discover(tmp_path)] == ["npm test"]


def test_project_below_the_root_is_checked_when_it_changes(tmp_path):
    checks = discover(write(tmp_path, PYTEST | {"my web/package.json": package()}))
    assert [check.kind for check in applicable(checks, ["calc.py"])] == ["pytest"]
    assert applicable(checks, ["my web/a.js"])[1].plain_command == "cd './my web' && npm test"
    assert applicable(checks[1:], ["shared.json"]) == checks[1:]


def test_node_check_beside_another_runs_only_for_its_own_files(tmp_path):
    node, python = checks = discover(write(tmp_path, PYTEST | {"package.json": package()}))
    assert applicable(checks, ["calc.py", "README.md"]) == [python]
    assert applicable(checks, ["page.js"]) == checks
    assert applicable([node], ["calc.py"]) == [node]


def run(check, folder, path):
    done = subprocess.run(
        ["/bin/sh", "-c", check.command],
        cwd=folder,
        env={"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return read_outcome(check, done.returncode, done.stdout)


@pytest.mark.parametrize("where", ["python3", "PATH", "nowhere"])
def test_pytest_check_runs_wherever_pytest_is(tmp_path, where):
    python = f'#!/bin/sh\nexec {sys.executable} {"" if where == "python3" else "-S"} "$@"\n'
    programs = {"python3": python} | (
        {"pytest": f'#!/bin/sh\nexec {sys.executable} -Pm pytest "$@"'} if where == "PATH" else {}
    )
    for name in programs:
        (write(tmp_path / "bin", programs) / name).chmod(0o755)
    workspace = write(tmp_path / "my project", PYTEST | {"src/calc.py": "def add(a, b): return a - b"})
    (check,) = discover(workspace)
    outcome = run(check, workspace, str(tmp_path / "bin"))
    if where == "nowhere":
        assert (outcome.state, outcome.summary) == ("blocked", "pytest is not installed")
    else:
        assert (outcome.state, outcome.failing) == ("failed", ("tests/test_a.py::test_add",))
        write(workspace, {"src/calc.py": "def add(a, b): return a + b"})
        assert run(check, workspace, str(tmp_path / "bin")).state == "passed"


def test_focused_names_stay_text(tmp_path):
    names = ["-x/test_$(touch ran); 'a'.py", "test_`touch ran`.py"]
    write(tmp_path, PYTEST | dict.fromkeys(names, "def test_a(): assert False"))
    narrow = focused(tmp_path, discover(tmp_path)[0], names)
    outcome = run(narrow, tmp_path, f"{Path(sys.executable).parent}:{os.defpath}")
    assert outcome.failing == tuple(f"{name}::test_a" for name in names)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "tests", "ending"),
    [
        (PYTEST, "tests/conftest.py tests/test_a.py a.test.js", "pytest ./tests/test_a.py"),
        (TEST | {"pytest.ini": "[pytest]\ntestpaths = tests\n"}, "slow/test_b.py", None),
        (TEST | {"pytest.ini": "[pytest]\naddopts = --ignore=slow\n"}, "slow/test_b.py", None),
        (DJANGO, "shop/tests.py", "manage.py test shop.tests"),
        ({"web/package.json": package("vitest run")}, "web/a.test.ts b.test.ts", "npm test -- ./a.test.ts"),
        ({"package.json": package("tsc && node run.js")}, "a.test.js", None),
        ({"go.mod": "", "m/go.mod": ""}, "a_test.go p/a_test.go p/b_test.go m/a_test.go", "go test ./ ./p"),
        ({"Cargo.toml": ""}, "tests/flow.rs tests/common/mod.rs", "cargo test --test=flow"),
        ({"pom.xml": ""}, "src/test/java/a/ATest.java", "-DfailIfNoTests=false"),
        ({"build.gradle": ""}, "src/test/java/a/ATest.java", " test --tests=ATest"),
        ({"Makefile": "test:\n\t./t\n"}, "tests/test_a.py", None),
    ],
)
def test_focus(tmp_path, files, tests, ending):
    narrow = focused(tmp_path, discover(write(tmp_path, files))[0], tests.split())
    assert narrow.label.endswith(ending) if ending else narrow is None


NODE = {"package.json": package("npm run unit", scripts={"unit": "node run.js"}), "run.js": "a"}
CMAKE = {"CMakeLists.txt": "project(a)\nenable_testing()\nadd_test(a a)\nadd_test(b b)\n"}
MESON = {"meson.build": "project('a')\ntest('a', a)\ntest('b', b)\n"}
MAKE = {"Makefile": "RUN = ./t\ntest: unit\nunit:\n\t$(RUN)\ndocs:\n\tx\n"}


@pytest.mark.parametrize(
    ("files", "name", "old", "new", "parts"),
    [
        (NODE, "package.json", '{"scripts"', '{"version": "2",\n"scripts"', []),
        (NODE, "package.json", "node run.js", "node  run.js || true", ["package.json: scripts.unit"]),
        (NODE, "package.json", '"unit":', '"pretest": "x", "unit":', ["package.json: scripts.pretest"]),
        (NODE, "run.js", "a", "b", ["run.js"]),
        (PYTEST, "pyproject.toml", "[tool", "[project]\nname = 'a'\n# note\n[tool", []),
        (PYTEST, "pyproject.toml", "-q", "-k nothing", ["pyproject.toml: tool.pytest"]),
        (PYTEST | {"pytest.ini": ""}, "pytest.ini", "", "[pytest]\naddopts = --co", ["pytest.ini: pytest"]),
        (DJANGO, "manage.py", "import django", "", ["manage.py"]),
        ({".rspec": "-w", "spec/a_spec.rb": ""}, ".rspec", "-w", "--dry-run", [".rspec"]),
        ({"phpunit.xml": "<a/>"}, "phpunit.xml", "<a/>", "<exclude/>", ["phpunit.xml"]),
        (CMAKE, "CMakeLists.txt", "project(a)", "project(b)", []),
        (CMAKE, "CMakeLists.txt", "add_test(b b)", "", ["CMakeLists.txt: tests"]),
        (MESON, "meson.build", "test('b', b)", "", ["meson.build: tests"]),
        (MAKE, "Makefile", "\tx", "\ty", []),
        (MAKE, "Makefile", "./t", "true", ["Makefile: RUN"]),
        ({"Cargo.toml": "[lib]\n"}, "Cargo.toml", "\n", "\ntest = false\n[dependencies]\na = '1'", ["Cargo.toml: lib"]),
        ({"pom.xml": "<a></a>"}, "pom.xml", "<a>", "<a><skipTests>true</skipTests>", ["pom.xml: test settings"]),
        ({"build.gradle": "a\n"}, "build.gradle", "\n", "\n  implementation 'a:b:1'", []),
        ({"build.gradle": "a\n"}, "build.gradle", "\n", "\ntest.enabled = false", ["build.gradle"]),
    ],
)
def test_only_edits_to_the_definition_are_reported(tmp_path, files, name, old, new, parts):
    (check,) = discover(write(tmp_path, files))
    given_by_hand = custom(tmp_path, check.label)
    write(tmp_path, {name: files[name].replace(old, new)})
    assert edits(tmp_path, check) == edits(tmp_path, given_by_hand) == parts


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("A=1 timeout 600 python -m pytest -x tests/test_a.py", True),
        (".venv/bin/pytest", True),
        ("cat > a.py <<'E'\nx = 1\nE\nuv run pytest", True),
        ("./ci.sh  --all -v", True),
        ("./ci.sh", False),
        ("cat > run.sh <<'E'\npytest\nE", False),
        ("grep -r pytest . ; echo 'a; pytest' # pytest", False),
        ("cargo test", False),
    ],
)
def test_recognises_the_check_in_a_command(tmp_path, command, expected):
    assert is_check(command, [*discover(write(tmp_path, PYTEST)), custom(tmp_path, "./ci.sh --all")]) is expected
