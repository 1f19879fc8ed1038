import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.project.checks.check import applicable, is_check
from astra.project.checks.discovery import discover
from astra.project.checks.focus import focused
from tests.project.map.projects import write

TEST = {"tests/test_a.py": "def test_a(): pass\n"}
CASE = "import unittest\nclass T(unittest.TestCase): pass\n"
CMAKE = "project(calc C)\nenable_testing()\nadd_test(NAME a COMMAND a)\n"
BUILD = "cmake -B /tmp/build{} && cmake --build /tmp/build && ctest --test-dir /tmp/build"
MESON = {
    "meson.build": "project('calc', 'c')\n",
    "tests/meson.build": "test('a', a)\n",
    "meson_options.txt": "option('tests', type: 'feature')\noption('fuzz-tests', type: 'boolean')\n",
}
TOOLS = "option(CALC_BUILD_TESTS a OFF)\noption(CALC_CUDA_TEST a OFF)\noption(DISABLE_TESTS a OFF)\n"
HATCH = {"hatch.toml": """envs.test.scripts.test = 'python -m unittest discover -s a -p "*tests.py"'"""}


def tox(*commands, more=""):
    return {"tox.ini": f"[testenv]\n{more}\ncommands =\n" + "".join(f"  {line}\n" for line in commands)}


def crate(*steps, features="a = []\nb = []"):
    workflow = json.dumps({"jobs": {"test": {"steps": [{"run": step} for step in steps]}}})
    return {"Cargo.toml": f"[features]\n{features}", ".github/workflows/ci.yml": workflow}


PROJECTS = [
    (crate("cargo test --release --features 'a gone' -F b -- -F c"), "cargo test --features=a,b"),
    (crate("cargo test --all-features"), "cargo test --all-features"),
    (crate("cargo test --all-features", features="unstable = []"), "cargo test"),
    (crate("rustup default nightly", "cargo test --all-features"), "cargo test"),
    (crate("sudo apt-get install libfoo-dev", "cargo test --all-features"), "cargo test"),
    (tox("pytest -n auto --cov tests -m 'not slow' {posargs}") | TEST, "python3 -m pytest -m 'not slow'"),
    (tox("coverage run -m pytest {toxinidir}/tests gone ../up") | TEST, "python3 -m pytest tests"),
    (tox("pytest -m serial tests", "pytest -m 'not serial' tests") | TEST, "python3 -m pytest tests"),
    (tox("pytest", more="changedir = tests") | TEST, "cd ./tests && python3 -m pytest"),
    (tox("pytest", more="changedir = {envtmpdir}") | TEST, "python3 -m pytest"),
    (tox("python -m unittest discover -s tests") | TEST, "python3 -m unittest discover -s tests"),
    (HATCH | {"pyproject.toml": "", "a/b/c_tests.py": CASE}, "python3 -m unittest discover -s a -p '*tests.py'"),
    (tox("make docs check", "python -m unittest -v -k '*.py' tests") | TEST, "python3 -m unittest -v -k '*.py' tests"),
    (tox("python -m unittest tests/*.py") | TEST, "python3 -m pytest"),
    (tox("python -m unittest discover -s src/gone") | TEST, "python3 -m pytest"),
    (tox("stestr run") | TEST | {".stestr.conf": "[DEFAULT]\ntest_path=./tests\n"}, "python3 -m pytest tests"),
    (tox("nose2 -v -s .") | TEST, "python3 -m pytest"),
    ({"requirements.txt": "", "Makefile": "check:\n\tpre-commit run\n"} | TEST, "python3 -m pytest"),
    ({"setup.py": "", "Makefile": "check:\n\tpython tests/all.py\n"} | TEST, "make check"),
    (tox("django-admin test shop") | TEST, "python3 -m django test shop"),
    (tox("python -c 'import a; a.test()'") | TEST, "python3 -m pytest"),
    (
        {"setup.py": "", ".github/workflows/a.yml": "jobs: {a: {steps: [run: pytest tests]}}"} | TEST,
        "python3 -m pytest tests",
    ),
    ({"setup.py": "", "Makefile": "check:\n\truff check\n"} | TEST, "python3 -m pytest"),
    ({"examples/test_b.py": ""} | TEST, "python3 -m pytest --ignore=examples"),
    ({"tests.py": CASE}, "python3 -m unittest"),
    ({"src/a/__init__.py": "", "src/a/tests.py": CASE}, "python3 -m unittest discover -s src"),
    ({"tests.py": "def test_a(): pass"}, "python3 -m pytest -o 'python_files=test_*.py tests.py'"),
    ({"CMakeLists.txt": CMAKE, "Makefile": "test:\n\t./demo\n"} | MESON, BUILD.format("")),
    ({"CMakeLists.txt": CMAKE + TOOLS}, BUILD.format(" -DCALC_BUILD_TESTS=ON")),
    ({"CMakeLists.txt": CMAKE + "if(${PROJECT_NAME}_BuildTests)"}, BUILD.format(" -Dcalc_BuildTests=ON")),
    ({"CMakeLists.txt": CMAKE.replace("calc", "notes") + "option(NO_TESTS a OFF)"}, BUILD.format("")),
    ({"CMakeLists.txt": "project(a)", "tests/CMakeLists.txt": CMAKE}, BUILD.format("") + "/tests"),
    ({"engine/CMakeLists.txt": CMAKE, "engine/part/CMakeLists.txt": CMAKE}, BUILD.format("")),
    (
        {"CMakeLists.txt": "project(a)\nadd_custom_target(check\n  COMMAND unit_tests)"},
        "cmake -B /tmp/build && cmake --build /tmp/build && cmake --build /tmp/build --target check",
    ),
    (MESON, "meson setup /tmp/build -Dtests=enabled && meson test -C /tmp/build"),
    (MESON | TEST | {"pyproject.toml": "[build-system]\nrequires = ['meson-python']"}, "python3 -m pytest"),
    ({"configure.ac": "", "t/Makefile.am": "TESTS = a\n"}, "autoreconf -fi && ./configure && make check"),
    ({"configure": "", "Makefile.in": "test: all\n", "Makefile": "test:\n"}, "./configure && make test"),
    ({"Gemfile": "gem 'rspec'", "spec/a_spec.rb": ""}, "bundle exec rspec"),
    ({"Rakefile": "Rake::TestTask.new", "test/test_a.rb": ""}, "rake test"),
    ({"Gemfile": "", "bin/rails": "", "test/a_test.rb": ""}, "ruby bin/rails test"),
    ({"composer.json": '{"require-dev": {"phpunit/phpunit": "*"}}', "phpunit.xml": ""}, "vendor/bin/phpunit"),
    ({"composer.json": '{"scripts": {"test": "atoum"}}'}, "composer test"),
    ({"mix.exs": "", "test/a_test.exs": ""}, "mix test"),
    ({"A.sln": "", "A/A.csproj": "", "tests/T/T.csproj": "xunit"}, "dotnet test ./A.sln"),
]


@pytest.mark.parametrize(("files", "label"), PROJECTS)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_finds_the_projects_own_way(tmp_path, files, label, mark, newline):
    (check,) = discover(write(tmp_path, {name: mark + text.replace("\n", newline) for name, text in files.items()}))
    assert check.label == label
    assert is_check(label, [check])


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": "project(a)\ninclude(CTest)\n# add_test(NAME a COMMAND a)\n"},
        {"CMakeLists.txt": "project(a)\nadd_custom_target(check COMMAND clang-format tests)\n"},
        {"meson.build": "project('a')"},
        {"configure.ac": "", "Makefile.am": "bin_PROGRAMS = a\n", "Makefile.in": "check: check-am\n"},
        {"Gemfile": "gem 'jekyll'"},
        {"A.sln": "", "A/A.csproj": ""},
        {"test.py": "print('scratch')"},
        tox("pytest"),
    ],
)
def test_project_without_tests_has_no_check(tmp_path, files):
    assert discover(write(tmp_path, files)) == []


def test_narrowing_replaces_the_declared_places(tmp_path):
    (check,) = discover(write(tmp_path, tox("pytest tests") | TEST))
    assert focused(tmp_path, check, ["slow/test_b.py", "tests/test_a.py"]).label.endswith("pytest ./tests/test_a.py")


@pytest.mark.parametrize(
    ("changed", "folders"),
    [
        ("shared/rates.py web/a.js", "api lib web"),
        ("lib/rates.py", "api lib"),
        ("lib/schema.json", "api lib web"),
        ("lib/tests/test_a.py README.md", "lib"),
        ("web/a.js", "web"),
    ],
)
def test_change_runs_every_check_that_it_could_affect(tmp_path, changed, folders):
    files = {f"{folder}/{name}": "" for folder in ("api", "lib") for name in ("setup.py", *TEST)}
    checks = discover(write(tmp_path, files | {"web/package.json": json.dumps({"scripts": {"test": "jest"}})}))
    assert [check.folder for check in applicable(checks, changed.split())] == folders.split()


def test_project_outside_the_roots_test_paths_keeps_its_check(tmp_path):
    files = TEST | {"pytest.ini": "[pytest]\ntestpaths = tests", "plugin/setup.py": "", "plugin/test_b.py": ""}
    assert [check.folder for check in discover(write(tmp_path, files))] == ["", "plugin"]


def test_roots_tests_are_run_beside_those_of_a_project_below_it(tmp_path):
    files = {"setup.py": "", "plugin/setup.py": "", "plugin/test_b.py": "def test_b(): pass"}
    assert [check.folder for check in discover(write(tmp_path, files))] == ["plugin"]
    assert discover(write(tmp_path, TEST))[0].label == "python3 -m pytest --ignore=plugin"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100, deadline=None)
@given(st.data())
def test_damaged_build_files_are_survived(tmp_path_factory, data):
    files, _ = data.draw(st.sampled_from(PROJECTS))
    name = data.draw(st.sampled_from(sorted(files)))
    start = data.draw(st.integers(0, len(files[name])))
    damaged = files[name][:start] + data.draw(st.text("(){}'\"\\ \n$=-/.a\0", max_size=4)) + files[name][start + 2 :]
    for check in discover(write(tmp_path_factory.mktemp("project"), files | {name: damaged})):
        assert check.label.isprintable()
