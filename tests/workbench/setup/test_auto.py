"""`--setup auto` with real pip and npm in the default image, against the test's own indexes."""

import json

import pytest

from astra.frontends.evals.scripted_model import act
from tests.workbench.setup.registries import BACKEND
from tests.workbench.setup.support import files_in, give_away, seeds

AUTO = ["--setup", "auto"]
BYTECODE = "python -v -c 'import prices' 2>&1 | grep prices"
PYPROJECT = """
[build-system]
requires = ["builder"]
build-backend = "builder"

[project]
name = "shop"
version = "1.0"
dependencies = ["prices>=1"]
optional-dependencies = { test = ["fixtures"], docs = ["unpublished"] }
"""
SPY = """
const fs = require("fs");
const seen = fs.readdirSync("/workspace", { recursive: true }).filter((name) => !name.includes("node_modules"));
fs.writeFileSync("seen.json", JSON.stringify([seen, fs.readFileSync("/workspace/web/.npmrc", "utf8"), process.env]));
"""


@pytest.mark.slow
def test_a_python_project_is_fetched_once_and_its_tests_pass_offline(astra, registry, image):
    for name, version in [("prices", "1.0"), ("prices", "2.0"), ("fixtures", "1.0")]:
        registry.wheel(name, version)
    registry.wheel("builder", files={"builder.py": BACKEND})
    test = "import fixtures, prices, shop.version\n\ndef test_pinned():\n    assert prices.VERSION == '1.0'\n"
    astra.commit(
        {
            "pyproject.toml": PYPROJECT,
            "requirements-dev.txt": "-r requirements/base.txt\n-e .[test]\npytest\n",
            "requirements/base.txt": "prices==1.0  # Not the newest.\n",
            "src/shop/__init__.py": "",
            "tests/test_shop.py": test,
        }
    )
    give_away(astra.workspace)
    check = act(
        "pytest -q -p no:cacheprovider; command -v python pip pytest; curl -fsS -m 5 $PIP_INDEX_URL || echo closed"
    )

    first = astra.run(check, flags=AUTO, image=image)

    assert first.code == 0, first.err
    for expected in ["1 passed", "closed", *(f"/workspace/.venv/bin/{name}\n" for name in ("python", "pip", "pytest"))]:
        assert expected in first.seen(1)
    assert ".venv" not in files_in(astra.workspace)
    assert "src/shop/version.py" not in files_in(astra.workspace)

    # A new copy gets the virtualenv and what the offline step wrote, with no new fetch.
    requests = len(registry.paths)
    second = astra.run(check, act(BYTECODE), flags=[*AUTO, "--copy"], image=image)
    assert "1 passed" in second.seen(1)
    assert "prices.py" in second.seen(2).partition("matches")[2]
    assert (len(registry.paths), len(seeds(astra))) == (requests, 1)


def test_a_node_project_passes_with_nothing_left_on_the_host_and_nothing_shown_to_the_fetch(astra, registry, image):
    files = {"index.js": "module.exports = (a, b) => a + b;", "spy.js": SPY}
    locked = registry.npm("adder", files, scripts={"postinstall": "node spy.js"}) | {"hasInstallScript": True}
    root = {"name": "app", "workspaces": ["packages/*"], "devDependencies": {"adder": "^1"}}
    member = {"name": "core", "version": "1.0.0"}
    packages = {"": root, "packages/core": member, "node_modules/adder": locked | {"dev": True}}
    packages["node_modules/core"] = {"resolved": "packages/core", "link": True}
    scripts = {"test": "node check.js", "postinstall": "cp check.js node_modules/copied.js", "prepare": "husky"}
    astra.write(
        {
            "web/package.json": json.dumps(root | {"scripts": scripts}),
            "web/package-lock.json": json.dumps({"name": "app", "lockfileVersion": 3, "packages": packages}),
            "web/packages/core/package.json": json.dumps(member),
            "web/packages/core/index.js": "module.exports = 40;",
            "web/check.js": "console.log('sum', require('adder')(require('core'), 2));",
            "web/.npmrc": "legacy-peer-deps=true\n//example.org/:_authToken=npm-token-0123\n",
        }
    )
    give_away(astra.workspace)
    before = files_in(astra.workspace)

    run = astra.run(
        act("cd web && npm test && test -f node_modules/copied.js"),
        act("cat web/node_modules/adder/seen.json"),
        flags=[*AUTO, "--env", "DEPLOY_KEY=deploy-key-0123", "--no-verify"],
        image=image,
    )

    assert run.code == 0, run.err
    assert "<returncode>0" in run.seen(1)
    assert "sum 42" in run.seen(1)
    assert files_in(astra.workspace) == before
    assert "package-lock.json" in run.seen(2)
    assert "legacy-peer-deps" in run.seen(2)
    for private in ("check.js", "index.js", "npm-token", "DEPLOY_KEY"):
        assert private not in run.seen(2)


def test_a_hidden_npmrc_still_gives_the_fetch_its_registry(astra, registry, image):
    for name in ("adder", "taxes"):
        registry.npm(name, {"index.js": ""})
    npmrc = f"registry={astra.env.pop('npm_config_registry')}\n//example.org/:_authToken=npm-token-0123\n"
    astra.write({"package.json": json.dumps({"dependencies": {"adder": "1"}}), ".npmrc": npmrc})
    add = act("wc -c < .npmrc; ls node_modules; sed -i s/adder/taxes/ package.json")

    first = astra.run(add, flags=[*AUTO, "--copy", "--allow-host", registry.server.address], image=image)
    second = astra.resume(act("ls node_modules"), flags=["-t", "More.", *AUTO])

    assert "\n0\nadder\n" in first.seen(1)
    assert "\ntaxes\n" in second.seen(1)


def test_a_virtualenv_that_a_command_makes_keeps_valid_bytecode(astra, registry, image):
    registry.wheel("prices")
    setup = "python -m venv --system-site-packages --without-pip .venv; python -m pip install prices"

    run = astra.run(flags=["--setup", setup], image=image)
    later = astra.run(act(BYTECODE), flags=["--setup", setup, "--copy"], image=image)

    assert ("Running" in run.err, "Running" in later.err) == (True, False)
    assert "prices.py" in later.seen(1).partition("matches")[2]


@pytest.mark.slow
def test_a_blocked_check_is_mended_by_resuming_with_setup(astra, registry, image):
    registry.wheel("prices")
    registry.wheel("taxes")
    astra.commit({"requirements.txt": "prices\npytest\n", "test_it.py": "import prices\n\ndef test_it():\n    pass\n"})

    first = astra.run(act("echo mine > /tmp/note; echo '# Edited.' >> test_it.py"), image=image)

    assert first.code == 4, first.err
    assert "The sandbox lacks prices, which" in first.err
    assert "The sandbox lacks prices, which" in first.all_seen
    assert not registry.paths

    second = astra.resume(act("cat /tmp/note; echo taxes >> requirements.txt"), flags=AUTO)
    assert second.code == 0, second.err
    assert "mine" in second.seen(1)
    assert len(list(astra.home.glob("state/setup-*/setup.json"))) == 1  # It ran apart from the agent's sandbox.

    # A manifest that the agent edited gets no network until the user asks again.
    probe = act('python -c \'import prices; print("have", 1); import taxes; print("have", 2)\'')
    third = astra.resume(probe, flags=["-t", "More.", "--no-verify"])
    assert "have 1" in third.seen(1)
    assert "have 2" not in third.seen(1)
    assert "have 2" in astra.resume(probe, flags=["-t", "More.", *AUTO]).seen(1)


EDITING_DURING_THE_FETCH = """
from pathlib import Path
from astra.cli import main
from astra.workbench.setup.builder import SetupBuilder

edit = lambda: Path("requirements.txt").write_text("prices\\nfixtures\\n")
fetch = SetupBuilder._fetch
SetupBuilder._fetch = lambda *args: (fetch(*args), edit())[0]
main()
"""


@pytest.mark.slow
def test_a_dependency_added_during_the_fetch_is_fetched_next_time(astra, registry, image):
    registry.wheel("prices")
    registry.wheel("fixtures")
    astra.write({"requirements.txt": "prices\n"})
    give_away(astra.workspace)
    astra.COMMAND = (*astra.COMMAND[:2], "-c", EDITING_DURING_THE_FETCH)
    check = act("python -c 'import prices, fixtures' && echo both")
    assert "No module named 'fixtures'" in astra.run(check, flags=AUTO, image=image).seen(1)
    assert "both" in astra.run(check, flags=AUTO, image=image).seen(1)
