"""What a recipe installs for the tests and the build, which parts may fail, and what a failure is put down to."""

import pytest

from astra.project.manifests import Folder
from astra.project.recipes.causes import likely_cause
from astra.project.recipes.discovery import derive
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.metadata import Project
from astra.project.recipes.needed import NeededParts
from tests.project.recipes.test_recipes import write

DEBIAN = InstalledTools.parse(
    "".join(f"tool {name}\n" for name in ["python3", "pip", "apt-get", "cc", "c++", "make", "pkg-config"])
)
PYTHON = {"requirements.txt": "six\npytest", "tests/test_it.py": "def test_it(): pass"}
NODE = {"dependencies": {"a": "1"}}


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        ({"CMakeLists.txt": "find_package(ZLIB REQUIRED)\n# find_package(Boost)"}, "cmake ninja-build zlib1g-dev"),
        ({"meson.build": "ffi = dependency('libffi')"}, "meson ninja-build libffi-dev"),
        ({"CMakeLists.txt": 'add_subdirectory("${TOP}/gtest-1.10")'}, "cmake ninja-build libgmock-dev libgtest-dev"),
        ({"configure.ac": ""}, "automake autoconf autoconf-archive autopoint libtool"),
        ({"requirements.txt": "Psycopg2==2.9"}, "libpq-dev"),
        ({"requirements.txt": "psycopg2-binary\npsycopg[binary]"}, ""),
        ({"pyproject.toml": "build-system.requires = ['scikit-build-core']"}, "cmake ninja-build"),
        ({"shop.gemspec": ""}, "ruby ruby-dev bundler rake"),
        ({"web/composer.json": "{}"}, "composer php-cli php-curl php-mbstring php-xml unzip"),
        ({"mix.exs": ""}, "elixir erlang-dev"),
    ],
)
def test_build_tools_and_headers(tmp_path, files, packages):
    assert DEBIAN.system_packages(derive(write(tmp_path, files)))[:-1] == packages.split()


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"tox.ini": "[testenv]\ndeps =\n  a\n  -r ci/pins.txt\ncommands = pytest", "ci/pins.txt": "b"}, "a b"),
        ({"tox.ini": "[testenv]\ndeps = -r passwords.txt\ncommands = pytest", "passwords.txt": "hush"}, ""),
        ({"pyproject.toml": "[tool.pdm.dev-dependencies]\ntest = ['a', '-e file:///x']\ndocs = ['no']"}, "a"),
        ({"tox.ini": "[testenv]\ndeps = a\ncommands = python setup.py test"}, "a"),
        ({"setup.cfg": "[extras]\ntest = a\ndocs = no"}, "a"),
        ({"setup.cfg": "", "tests/requirements.txt": "a"}, "a"),
        (
            {
                "tox.ini": "[testenv]\nextras = Fast_Json\ndependency_groups = unit\ncommands = pytest",
                "pyproject.toml": "project.optional-dependencies.fast-json = ['a']\ndependency-groups.unit = ['b']",
            },
            "a b",
        ),
        (
            {
                "tox.ini": "[testenv]\ndependency_groups = test\ncommands = pytest",
                "pyproject.toml": "dependency-groups = { test = ['a'], dev = ['no'] }",
            },
            "a",
        ),
        ({"tox.ini": "[testenv]\ndeps = a\ncommands = pytest", "pyproject.toml": "", "uv.lock": ""}, "a"),
    ],
)
def test_what_is_declared_for_the_tests_is_fetched(tmp_path, files, wanted):
    assert sorted(set(derive(write(tmp_path, files)).requirements)) == wanted.split()


def test_what_hatchs_build_hooks_need_is_fetched(tmp_path):
    manifest = """
    project = { dependencies = ["c"], optional-dependencies = { more = ["d"], other = ["no"] } }
    build-system.requires = ["hatchling"]
    [tool.hatch.build]
    hooks.custom.dependencies = ["a"]
    targets.wheel.hooks.mypyc = { dependencies = ["b"], require-runtime-features = ["more"] }
    targets.sdist.hooks.custom.dependencies = ["no"]
    """
    project = Project(Folder(write(tmp_path, {"pyproject.toml": manifest})))

    assert project.build_requirements() == ["hatchling", "a", "b", "c", "d", "editables"]


def test_pdms_lock_file_constrains_pip(tmp_path):
    lock = "".join(f'[[package]]\nname = "{name}"\nversion = "{n}"\n' for name, n in ("a1", "a1", "b1", "b2"))
    found = derive(write(tmp_path, {"pyproject.toml": "project.dependencies = ['a']", "pdm.lock": lock}))

    assert found.fetch[1].script.endswith("fetch a a==1")


@pytest.mark.parametrize(
    ("files", "needed"),
    [
        (PYTHON | {"package.json": NODE, "tools/requirements.txt": "a"}, {("python", "")}),
        (PYTHON | {"web/package.json": NODE | {"scripts": {"test": "jest"}}}, {("python", ""), ("node", "web")}),
        ({"package.json": NODE | {"scripts": {"test": "jest"}}, "requirements.txt": "a"}, {("node", "")}),
        ({"package.json": NODE, "tools/requirements.txt": "a"}, {("node", "")}),
        ({"api/requirements.txt": "a"}, {("python", "api")}),
    ],
)
def test_a_part_is_needed_if_it_is_tested_or_is_all_there_is(tmp_path, files, needed):
    found = derive(write(tmp_path, files))
    parts = NeededParts(tmp_path, found)

    assert {
        (step.language, step.folder) for step in found.fetch if step.folder is not None and parts.has(step)
    } == needed


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("Error: pg_config executable not found.\nsubprocess-exited-with-error", "'astra-install libpq-dev &&'"),
        ("src/c.c:15:10: fatal error: ffi.h: No such file or directory", "'astra-install libffi-dev &&'"),
        ("ERROR: Cannot find command 'git' - do you have 'git' installed?", "'astra-install git &&'"),
        ("fatal: repository 'https://example.org/a.git/' not found", "--setup CMD"),
        ("ERROR: Package 'a' requires a different Python: 3.13.5 not in '<3.12'", ".python-version"),
        ("ERROR: No matching distribution found for a==9", "PIP_INDEX_URL"),
        ("NewConnectionError(...)\nERROR: No matching distribution found for a", "could not be reached"),
        ("`npm ci` can only install packages when your package.json and package-lock.json are in sync.", "lock file"),
        ('failed to select a version for the requirement `a = "^1"` (locked to 1.2.0)', "cargo update"),
        ("OSError: [Errno 28] No space left on device", "--disk"),
        ("ERROR: Failed building wheel for a", "astra-install NAME"),
    ],
)
def test_a_failure_is_put_down_to_its_cause(output, advice):
    assert advice in likely_cause(output).advice
