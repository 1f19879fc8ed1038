"""Real projects, with packages from the real registries.

Where those resolve to a private address, as behind a package cache, the proxy must be told their names. They are
taken from the clients' own settings, and from TEST_REGISTRY_HOSTS.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from astra.frontends.evals.scripted_model import act
from astra.sandbox.exec.shell import scratch_root_shell
from astra.sandbox.spec import SessionIdentity, Spec
from tests.driver import SUBMIT, git
from tests.workbench.setup.support import files_in, give_away

pytestmark = pytest.mark.slow

DJANGO = {
    "requirements.txt": "Django>=5.2,<6\npsycopg[binary]\n",
    "manage.py": """
import os, sys
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line(sys.argv)
""",
    "settings.py": """
SECRET_KEY = "for tests"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "HOST": "localhost"}}
""",
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\n\nclass Item(models.Model):\n    tags = models.JSONField()\n",
    "shop/tests.py": """
from django.db import connection
from django.test import TestCase
from shop.models import Item

class Items(TestCase):
    def test_search(self):
        Item.objects.create(tags=["a", "b"])
        self.assertEqual((connection.vendor, Item.objects.filter(tags__contains=["a"]).count()), ("postgresql", 1))
""",
}
POSTGRES = (
    "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; [ -d ~/db ] || initdb -A trust ~/db; exec postgres -D ~/db -k /tmp"
)
LIBRARY = {
    "src/shop/__init__.py": "import six\n",
    "tests/test_shop.py": "import shop, idna, six\n\ndef test_locked():\n    assert six.__version__ == '1.16.0'\n",
}


@pytest.fixture
def allowed(engine, image, home):
    with scratch_root_shell(engine, Spec(SessionIdentity(home, "")), image) as root_shell:
        urls = root_shell.call("eval", "cat /etc/apt/sources.list /etc/apt/sources.list.d/* || :").decode()
    ask_pip = "from pip._internal.models.index import PyPI as p; print(p.netloc, p.file_storage_domain)"
    hosts = subprocess.check_output([sys.executable, "-c", ask_pip], text=True).split()
    for index in Path.home().glob(".cargo/registry/index/*/config.json"):
        hosts.append(index.parent.name.rpartition("-")[0])
        urls += f" {json.loads(index.read_text())['dl']}"
    hosts += [urlsplit(url).hostname for url in re.findall(r"(?m)(?:^[^#\n]*?\s)(https?://\S+)", urls)]
    hosts += os.environ.get("TEST_REGISTRY_HOSTS", "").replace(",", " ").split()
    return [word for host in dict.fromkeys(hosts) for word in ("--allow-host", host)]


def offline(command):
    """The hosts stay allowed for the whole run, so this takes the proxy away to show that none is needed."""
    return act(f"unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; {command}")


def test_django_passes_against_postgresql_and_again_after_resume(astra, image, allowed):
    astra.commit(DJANGO)
    give_away(astra.workspace)
    wait = "until pg_isready -qh localhost; do sleep 0.1; done"
    sql = "psql -h localhost -Atc {!r} postgres".format
    flags = ["--setup", "astra-install postgresql && auto", "--service", POSTGRES, *allowed]

    first = astra.run(
        offline(f"{wait}; python manage.py test && {sql('create table kept as select 6 * 7')}"),
        flags=flags,
        image=image,
    )
    second = astra.resume(offline(f"{wait}; python manage.py test && {sql('table kept')}"), flags=["-t", "Again."])

    for run in (first, second):
        assert run.code == 0, run.err
        assert "<returncode>0" in run.seen(1)
        assert "Ran 1 test" in run.seen(1)
    assert "\n42\n" in second.seen(1)


@pytest.mark.parametrize(
    ("backend", "lock"),
    [
        ("requires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'", None),
        ("requires = ['hatchling']\nbuild-backend = 'hatchling.build'", "uv"),
        ("requires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'", "poetry"),
    ],
    ids=["pip", "uv", "poetry"],
)
def test_a_python_library(astra, image, allowed, backend, lock):
    project = "name = 'shop'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['six{}']\n"
    pyproject = f"[build-system]\n{backend}\n[project]\n{project}[dependency-groups]\ntest = ['idna']\n"
    astra.write(LIBRARY | {"pyproject.toml": pyproject.format("==1.16.0")})
    if lock:
        tool = f"python -m venv .venv && .venv/bin/pip -q install {lock} && HOME=/dev/shm .venv/bin/{lock} lock"
        locking = astra.run(act(tool), flags=[*allowed, "--no-verify", "--timeout", "0"], image=image)
        assert (astra.workspace / f"{lock}.lock").exists(), locking.err
    if lock == "uv":  # Now only the lock file has the version.
        astra.write({"pyproject.toml": pyproject.format("")})
    give_away(astra.workspace)
    before = files_in(astra.workspace)

    test = "pytest -q -p no:cacheprovider"
    run = astra.run(
        offline(f"{test} && {f'{lock} run ' if lock else ''}{test}"), flags=["--setup", "auto", *allowed], image=image
    )

    assert run.seen(1).count("1 passed") == 2, run.err
    assert files_in(astra.workspace) == before


def test_a_rust_workspace_gets_its_toolchain_and_crates(astra, image, allowed):
    crate = "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\nitoa = '1'\n"
    astra.write(
        {
            "Cargo.toml": "[workspace]\nmembers = ['crates/*']\nresolver = '2'\n",
            "crates/app/Cargo.toml": f"{crate}[[bin]]\nname = 'app'\n[[test]]\nname = 'digits'\n",
            "crates/app/src/main.rs": "fn main() {}\n",
            "crates/app/tests/digits.rs": '#[test]\nfn digits() { assert_eq!(itoa::Buffer::new().format(7), "7") }\n',
        }
    )
    give_away(astra.workspace)

    for _ in ("without a lock file", "with the one that the first run wrote"):
        run = astra.run(offline("cargo test"), flags=["--setup", "auto", *allowed], image=image)
        assert run.code == 0, run.err
        assert "test digits ... ok" in run.seen(1)


def test_a_go_module_gets_its_toolchain_and_modules(astra, image, allowed, registry):
    sums = registry.go("example.test/adder", "package adder\n\nfunc Add(a, b int) int { return a + b }\n")
    test = "func TestAdd(t *testing.T) { if adder.Add(1, 2) != 3 { t.Fail() } }\n"
    astra.write(
        {
            "api/go.mod": "module app\n\ngo 1.21\n\nrequire example.test/adder v1.0.0\n",
            "api/go.sum": sums,
            "api/add_test.go": f'package app\n\nimport ("testing"; "example.test/adder")\n\n{test}',
        }
    )
    give_away(astra.workspace)

    run = astra.run(
        offline("cd api && go test -v ./..."),
        act("sed -i 's/!= 3/!= 4/' api/add_test.go"),
        SUBMIT,
        act("sed -i 's/1, 2/2, 2/' api/add_test.go"),
        flags=["--setup", "auto", "--timeout", "0", *allowed],
        image=image,
    )

    assert run.code == 0, run.err
    assert "--- PASS: TestAdd" in run.seen(1)
    assert "--- FAIL: TestAdd" in run.seen(3)
    assert {"state": "passed", "repairs": 1}.items() <= astra.trajectory()["info"]["verification"].items()


def test_the_agent_installs_a_system_package_without_becoming_root(astra, image, allowed):
    give_away(astra.workspace)

    run = astra.run(
        act("astra-install tree"),
        act("tree --version; touch /usr/bin/mine"),
        act("astra-install tre.+"),
        flags=["--allow-install", *allowed],
        image=image,
    )

    assert "tree v" in run.seen(2)
    assert "Permission denied" in run.seen(2)
    assert "Unable to locate package" in run.seen(3)
    assert "tree v" in astra.resume(act("tree --version"), flags=["-t", "Again."]).seen(1)


CALC_TEST = {"tests/test_calc.py": "import calc\n\ndef test_answer():\n    assert calc.answer() == 42\n"}
COMPILED = {
    "cython": CALC_TEST
    | {
        "calc.pyx": "def answer():\n    return 42\n",
        "calc.c": "/* Generated by Cython long ago. */\n",
        "pyproject.toml": "[build-system]\nrequires = ['setuptools', 'Cython']\n",
        "setup.py": "import setuptools\nfrom Cython.Build import cythonize\n"
        "setuptools.setup(name='calc', packages=[], ext_modules=cythonize('calc.pyx'))\n",
    },
    "maturin": CALC_TEST
    | {
        "src/lib.rs": "#[pyo3::pymodule]\nmod calc {\n    #[pyo3::pyfunction]\n    fn answer() -> u8 { 42 }\n}\n",
        "Cargo.toml": "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n"
        "[lib]\ncrate-type = ['cdylib']\n[dependencies]\npyo3 = '0.27'\n",
        "pyproject.toml": "[build-system]\nrequires = ['maturin']\nbuild-backend = 'maturin'\n"
        "[project]\nname = 'calc'\nversion = '1'\n",
    },
    "meson": {
        "calc.c": "int main(void) { return 42 != 6 * 7; }\n",
        "meson.build": "project('calc', 'c')\ntest('calc', executable('calc', 'calc.c'))\n",
    },
    "cmake with FetchContent": {
        "calc.cc": "#include <gtest/gtest.h>\nTEST(Calc, Answer) { EXPECT_EQ(42, 6 * 7); }\n",
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(calc CXX)\ninclude(FetchContent)\n"
        "FetchContent_Declare(googletest URL https://example.test/googletest.zip)\n"
        "FetchContent_MakeAvailable(googletest)\nenable_testing()\nadd_executable(calc calc.cc)\n"
        "target_link_libraries(calc GTest::gtest_main)\nadd_test(NAME calc COMMAND calc)\n",
    },
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", COMPILED)
def test_compiled_code_is_built_again_for_each_check(astra, image, allowed, kind):
    source = next(name for name in COMPILED[kind] if name not in CALC_TEST)
    astra.commit(COMPILED[kind])
    give_away(astra.workspace)
    astra.patience = 900

    breaks, mends = act(f"sed -i s/42/41/ {source}"), act(f"sed -i 's/41/41 + 1/' {source}")
    run = astra.run(breaks, SUBMIT, mends, flags=["--setup", "auto", *allowed], image=image)

    assert run.code == 0, run.err
    assert {"state": "passed", "repairs": 1}.items() <= astra.trajectory()["info"]["verification"].items()
    assert git(astra.workspace, "status", "--porcelain") == f" M {source}\n"
