import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.project.declared import Declaration, declarations
from astra.project.declared.tox import expand
from astra.project.manifests import Folder
from tests.project.map.projects import write

pytestmark = pytest.mark.thorough

TOX_INI = """
[tox]
env_list = lint, py3{9-12}-{tests,mypy}, pypy3-tests
[base]
deps = freezegun>=1  # why
[testenv]
deps =
    {[base]deps}
    -r{toxinidir}/requirements/tests.txt
    mypy: mypy
    !mypy: pytest
extras = tests: cli
dependency_groups = unit
set_env =
    Mode = {env:MODE:strict}
    COVERAGE_FILE = {toxworkdir}/.coverage
commands =
    mypy: mypy src
    tests: coverage run --source a -m pytest {posargs:tests/unit}
[testenv:lint]
commands = ruff check
"""
TOX_TOML = """
env_list = ["3.9", "3.10", "3.11", "3.12", "style"]
[env_run_base]
deps = ["freezegun>=1", "-r requirements/tests.txt", "pytest"]
extras = ["cli"]
dependency_groups = ["unit"]
set_env = { Mode = { replace = "env", name = "MODE", default = "strict" } }
commands = [["python", "-m", "pytest", { replace = "posargs", default = ["tests/unit"], extend = true }]]
[env.style]
commands = [["ruff"]]
"""
NOXFILE = """
import nox
VERSIONS = ["3.9", "3.10", "3.11", "3.12"]
raise SystemExit
@nox.session
def lint(session):
    session.install("ruff")
@nox.session(python=VERSIONS)
def tests(session):
    needed = ["freezegun>=1", "-r", "requirements/tests.txt", "pytest"]
    session.install("-e", ".[cli]", *needed, *nox.project.dependency_groups(PROJECT, "unit"))
    session.run("python", "-m", "pytest", *(session.posargs or ["tests/unit"]), env={"Mode": "strict"})
"""
GITHUB = """
on: push
env: {FORCE_COLOR: 1, TOKEN: "${{ secrets.TOKEN }}"}
jobs:
  docs:
    steps: [{run: make html}]
  test:
    strategy: {matrix: {python: [3.9, 3.10, 3.11, "3.12", pypy3.10]}}
    steps:
      - run: |
          python -m pip install 'freezegun>=1' -r requirements/tests.txt
          uv sync --extra cli --group=unit
      - if: runner.os == 'Windows'
        run: pytest windows
      - run: uv run --with pytest python3 -m pytest tests/unit
        env: {Mode: strict}
"""
FILES = {"tox.ini": TOX_INI, "tox.toml": TOX_TOML, "noxfile.py": NOXFILE, ".github/workflows/ci.yml": GITHUB}
HATCH = """
[tool.hatch.envs.default]
dependencies = ["pytest"]
env-vars = { Mode = "strict" }
scripts = { lint = "ruff", test = "run -x", run = "pytest {args:tests}" }
"""
PDM = """
[tool.pdm.dev-dependencies]
test = ["pytest"]
[tool.pdm.scripts]
test = { cmd = ["pytest", "tests", "-x"], env = { Mode = "strict" } }
"""
GITLAB = """
.python: &python
  before_script: [pip install pytest]
.strict:
  variables: {Mode: strict}
test:
  <<: *python
  extends: .strict
  script: [pytest tests -x]
"""


def read(tmp_path, files, folder=""):
    return list(declarations(Folder(write(tmp_path, files), folder)))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_form_says_the_same(tmp_path, name, mark, newline):
    (found,) = read(tmp_path, {name: mark + FILES[name].replace("\n", newline)})
    assert found.source.startswith(name)
    assert found == Declaration(
        found.source,
        [["python", "-m", "pytest", "tests/unit"]],
        variables={"Mode": "strict"},
        dependencies=["freezegun>=1", "pytest"],
        requirement_files=["requirements/tests.txt"],
        extras=["cli"],
        groups=["unit"],
        pythons=["3.9", "3.10", "3.11", "3.12"],
    )


@pytest.mark.parametrize("files", [{"pyproject.toml": HATCH}, {"pyproject.toml": PDM}, {".gitlab-ci.yml": GITLAB}])
def test_scripts_that_call_or_extend_others(tmp_path, files):
    (found,) = read(tmp_path, files)
    assert found.commands == [["pytest", "tests", "-x"]]
    assert (found.dependencies, found.variables) == (["pytest"], {"Mode": "strict"})


def test_job_belongs_to_the_folder_that_it_tests(tmp_path):
    files = {".github/workflows/ci.yml": "jobs: {a: {steps: [{run: pytest, working-directory: ./api}]}}"}
    assert read(tmp_path, files) == []
    assert [(found.commands, found.folder) for found in read(tmp_path, files, "api")] == [([["pytest"]], "")]


LAUGHS = "a0: &a0 [test, test]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    "files",
    [
        {".gitlab-ci.yml": LAUGHS + "test: {script: *a60, variables: {A: *a60}, extends: *a60, image: *a60}"},
        {".gitlab-ci.yml": "[" * 5000},
        {".gitlab-ci.yml": "test: !!python/object/apply:os._exit [1]"},
        {".gitlab-ci.yml": "test: {extends: test}"},
        {"tox.ini": "[tox]\nenvlist = " + "{a,b}" * 300 + "\n[testenv]\ncommands = " + "{[testenv]commands}" * 90},
        {"noxfile.py": "a = " + "[" * 190 + "]" * 190},
        {"hatch.toml": "[envs.default.scripts]\na = ['b', 'b']\nb = ['a', 'a']"},
    ],
)
def test_files_that_would_grow_without_end_declare_nothing(tmp_path, files):
    assert read(tmp_path, files) == []


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150, deadline=None)
@given(st.data())
def test_damaged_files_are_survived(tmp_path, data):
    samples = [*FILES.items(), ("pyproject.toml", HATCH), ("pyproject.toml", PDM), (".gitlab-ci.yml", GITLAB)]
    name, text = data.draw(st.sampled_from(samples))
    start = data.draw(st.integers(0, len(text)))
    damaged = text[:start] + data.draw(st.text("{}[]:,'\"\\ \n$=-!*a1\0", max_size=4)) + text[start + 3 :]
    for found in read(tmp_path, {name: damaged}):
        assert all(isinstance(word, str) for command in found.commands for word in command)
        assert all(value.isprintable() and "$" not in value for value in found.variables.values())
    (tmp_path / name).unlink()


@given(st.lists(st.lists(st.text("ab1.", min_size=1, max_size=3), min_size=1, max_size=3), min_size=1, max_size=3))
def test_braces_expand_to_every_combination(groups):
    expected = [""]
    for group in groups:
        expected = [f"{start}-{choice}" for start in expected for choice in group]
    assert expand("".join("-{" + ", ".join(group) + "}" for group in groups)) == expected
