"""What is derived from manifests. Nothing runs but the functions' own argument passing."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from astra.errors import UsageError
from astra.project.manifests import Folder
from astra.project.recipes.discovery import derive, fingerprint, read_files
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.recipe import step
from astra.project.recipes.request import SetupRequest, parse

STOCK = InstalledTools.parse(
    "tool python3\ntool pip\ntool npm\ntool apt-get\nversion python 3.13.5\ndistribution pytest 8.3.5\n"
)


def write(folder, files):
    for name, content in files.items():
        content = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def recipe(tmp_path):
    return lambda files: derive(write(tmp_path, files))


def last_lines(steps):
    return [step.script.rsplit("\n", 1)[1] for step in steps]


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("auto", SetupRequest(auto=True)),
        (" Auto\r\n", SetupRequest(auto=True)),
        ("astra-install postgresql libpq-dev && auto", SetupRequest(("postgresql", "libpq-dev"), True)),
        ("astra-install a\r\nauto\r\nmake seed && make more", SetupRequest(("a",), True, "make seed && make more")),
        ("autoreconf -i && make", SetupRequest(command="autoreconf -i && make")),
        ("echo auto", SetupRequest(command="echo auto")),
    ],
)
def test_requests(text, parsed):
    assert parse(text) == parsed


@pytest.mark.parametrize("text", ["astra-install", "make && astra-install gcc", "make; auto"])
def test_requests_out_of_order_or_incomplete(text):
    with pytest.raises(UsageError, match="--setup"):
        parse(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_as_people_save_them(recipe, encoding):
    text = "# Web\r\nDjango>=5 \\\r\n  ,<6  # Why\r\n\r\n-r requirements/base.txt\r\n-c constraints.txt\r\n"
    files = {"requirements/base.txt": "-r ../requirements.txt\nrich", "constraints.txt": "rich<99"}
    found = recipe({"requirements.txt": text.encode(encoding), "requirements-docs.txt": "sphinx", **files})

    assert STOCK.lacks(found) == ["django", "rich"]
    assert "rich<99" in found.fetch[1].script
    assert (found.problems, found.files) == ([], {})


@pytest.mark.parametrize("include", ["passwords.txt", ".env.requirements.txt", "../requirements.txt", "linked-req.txt"])
def test_an_include_cannot_show_other_files_to_the_fetch(tmp_path, include):
    workspace = write(tmp_path / "project", {"requirements.txt": f"rich\n-r {include}\n"})
    write(
        tmp_path, dict.fromkeys(["requirements.txt", "project/passwords.txt", "project/.env.requirements.txt"], "hush")
    )
    (workspace / "linked-req.txt").symlink_to(tmp_path / "requirements.txt")

    found = derive(workspace)

    assert include in found.problems[0].text
    assert "hush" not in ascii(found)


def test_extras_and_groups_for_tests_are_taken_with_what_they_include(recipe):
    pyproject = """
        [project]
        name = "My_Shop"
        dependencies = ["a"]
        optional-dependencies = { test = ["b", "my-shop[fast]"], fast = ["c", "my.shop[test]"], docs = ["no"] }
        [dependency-groups]
        dev = ["d", { include-group = "lint" }]
        lint = ["e", { include-group = "dev" }]
        release = ["nor"]
    """
    found = recipe({"pyproject.toml": pyproject})

    assert (sorted(found.requirements), found.offline) == (list("abcde"), [])


def test_setup_py_is_read_and_never_run(recipe, tmp_path):
    source = f"""
open({str(tmp_path / "canary")!r}, "w")
BASE = ["a>=1"]
setuptools.setup(name="x", version=read("\\d"), install_requires=BASE + ["b"], extras_require={{"tests": ["c"]}})
"""
    found = recipe({"setup.py": source, "setup.cfg": "[options]\ntests_require =\n    d\n    e\n"})

    assert sorted(found.requirements) == ["a>=1", "b", "c", "d", "e"]
    assert last_lines(found.offline) == ["build_in_place install_offline --editable ."]
    assert not (tmp_path / "canary").exists()


def test_a_pipfile_is_read_as_toml(recipe):
    found = recipe({"Pipfile": '[packages]\na = "*"\nb = { version = ">=1", extras = ["c"] }'})

    assert found.requirements == ["a", "b[c]>=1"]


def test_a_pipenv_lock_keeps_its_pins_markers_and_hashes(recipe):
    entry = {"version": "==1.0", "hashes": ["sha256:ab"], "markers": "os_name == 'posix'"}
    found = recipe({"Pipfile": "[packages]\na = '*'", "Pipfile.lock": {"default": {"a": entry}}})

    assert found.requirements == ["a==1.0 ; os_name == 'posix' --hash=sha256:ab"]


@pytest.mark.parametrize(
    ("lines", "lacks"),
    [
        ("pytest", []),
        ("PyTest>=7\n--prefer-binary\ntomli; python_version < '3.11'\npywin32; sys_platform == 'win32'", []),
        ("pytest<8", ["pytest"]),
        ("git+https://example.org/x.git", ["git+https://example.org/x.git"]),
    ],
)
def test_only_what_the_image_really_lacks_counts(recipe, lines, lacks):
    assert STOCK.lacks(recipe({"requirements.txt": lines})) == lacks


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({}, "with_npm install --no-package-lock"),
        ({"package-lock.json": "{}"}, "with_npm ci"),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "get pnpm 8\nwith_pnpm --frozen-lockfile"),
        ({"yarn.lock": "# yarn lockfile v1"}, "get yarn 1\nwith_yarn --frozen-lockfile"),
        ({"yarn.lock": "__metadata:\n  version: 8"}, "get @yarnpkg/cli-dist 4\nwith_modern_yarn"),
    ],
)
def test_the_lock_file_picks_the_node_manager(recipe, files, commands):
    assert recipe({"package.json": {"dependencies": {"a": "1"}}, **files}).fetch[0].script.endswith(commands)


def test_a_pnpm_workspace_is_one_fetch_that_sees_no_token(recipe, tmp_path):
    npmrc = (
        "registry=https://me:hush@example.org/\n_auth=hush\n//example.org/:_password=hush\nshamefully-hoist=true\r\n"
    )
    member = {"dependencies": {"a": "1"}, "scripts": {"postinstall": "hush"}}
    found = recipe(
        {
            "package.json": {"packageManager": "pnpm@9.1.0+sha256.ab"},
            "pnpm-workspace.yaml": "packages:\n  - 'apps/**'  # All.\n  - '!other/*'\ncatalog:\n  other: 1\n",
            **dict.fromkeys(["apps/web/package.json", "apps/deep/er/package.json"], member),
            ".npmrc": npmrc,
        }
    )
    seen = read_files(tmp_path, found)

    assert found.folders == {"node_modules", "apps/web/node_modules", "apps/deep/er/node_modules"}
    assert last_lines(found.fetch) == ["with_pnpm --no-lockfile"]
    assert last_lines(found.offline) == ["pnpm run postinstall"] * 2
    assert seen[".npmrc"] == b"shamefully-hoist=true"
    assert b"hush" not in b"".join(seen.values())


def test_go_and_rust_show_their_members_manifests_and_bring_their_toolchains(recipe, tmp_path):
    found = recipe(
        {
            "api/go.mod": "module a\nrequire example.org/b v1.0.0\nreplace example.org/b => ../third_party/b\n",
            "third_party/b/go.mod": "module example.org/b",
            "native/Cargo.toml": "[workspace]\nmembers = ['crates/*']",
            "native/crates/x/Cargo.toml": "package.name = 'x'\ndependencies.itoa = '1'\nbench = [{name = 'speed'}]",
            "native/crates/x/src/lib.rs": "hush",
            "examples/demo/package.json": {"dependencies": {"a": "1"}},
        }
    )
    seen = read_files(tmp_path, found)

    assert [step.title for step in found.fetch] == ["Fetching Go modules in api", "Fetching crates in native"]
    assert {"third_party/b/go.mod", "native/crates/x/Cargo.toml", "native/crates/x/benches/speed.rs"} < seen.keys()
    assert seen["native/crates/x/src/lib.rs"] == b""
    assert {"cargo", "golang-go"} < set(STOCK.system_packages(found))


@pytest.mark.parametrize("name", ["package.json", "pyproject.toml", "Cargo.toml", "Pipfile.lock"])
def test_a_malformed_manifest_does_not_pass_for_an_empty_one(recipe, name):
    assert name in recipe({name: "{ oops"}).problems[0].text


def test_the_fingerprint_follows_lock_files_and_named_scripts_but_not_the_source(tmp_path):
    def now(text, files):
        return fingerprint(write(tmp_path, files), parse(text), derive(tmp_path))

    first = now("auto", {"package.json": {"dependencies": {"a": "1"}}, "package-lock.json": "1"})
    assert now("auto", {"index.js": "1"}) == first != now("auto", {"package-lock.json": "2"})
    first = now("sh tools/setup.sh", {"tools/setup.sh": "1"})
    assert now("sh tools/setup.sh", {"index.js": "2"}) == first != now("sh tools/setup.sh", {"tools/setup.sh": "2"})


@settings(max_examples=25)
@given(
    st.text(st.characters(exclude_characters="\0", codec="utf-8")) | st.sampled_from(["$(id)", "'; id; '", "`id`\n"])
)
def test_a_manifests_text_stays_text_in_a_step(text):
    script = step("", Folder(Path()), "", ["printf", "%s", text]).script

    assert subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout == text.encode()


WORDS = """project name dependencies optional-dependencies dependency-groups test tool uv poetry workspace members path
    sources group build-system requires workspaces packages scripts package target bin patch default develop extras
    ../x * ** file:../.. . file:."""
WORD = st.sampled_from(WORDS.split())
DATA = st.recursive(
    WORD | st.booleans() | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORD, inner, max_size=5),
    max_leaves=20,
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@given(st.dictionaries(WORD, DATA), st.sampled_from(["uv.lock", "poetry.lock", "yarn.lock"]))
def test_manifests_of_any_shape_give_a_recipe_that_stays_in_the_workspace(data, lock):
    text = "\n".join(f"{json.dumps(key)} = {toml(value)}" for key, value in data.items())
    files = dict.fromkeys(["pyproject.toml", "Cargo.toml", "Pipfile", "requirements.txt", "go.mod", lock], text)
    with tempfile.TemporaryDirectory() as folder:
        found = derive(write(Path(folder), files | {"package.json": data, "Pipfile.lock": data}))

    STOCK.lacks(found)
    assert not [path for path in found.files if path.startswith("/") or ".." in path.split("/")]


@pytest.mark.parametrize(
    ("files", "libraries"),
    [
        ({"configure.ac": "AC_PROG_YACC\nAM_PROG_LEX\nAC_CHECK_LIB([z], [png])"}, "bison flex zlib1g-dev"),
        ({"configure.ac": "AM_GNU_GETTEXT", "doc/Makefile.am": "info_TEXINFOS = a.texi"}, "gettext texinfo"),
        ({"configure.ac": "", "Makefile.am": "info_TEXINFOS = a.texi", "a.info": ""}, ""),
        ({"CMakeLists.txt": "FetchContent_Declare(\n  googletest URL a/curl)"}, "libgmock-dev libgtest-dev"),
    ],
)
def test_c_build_files_name_what_they_need(recipe, files, libraries):
    assert sorted(recipe(files).libraries) == libraries.split()


def test_what_the_tests_use_undeclared_is_fetched_if_it_is_well_known(recipe):
    test = (
        "import freezegun\nimport mock\nimport secret_name\nfrom hypothesis import given\ndef test(mocker): run('less')"
    )
    files = {"requirements.txt": "freezegun==1", "tests/mock.py": "", "tests/test_a.py": test}
    found = recipe(files | {"pytest.ini": "[pytest]\naddopts = --cov=a"})

    assert "fetch_singly '' '' hypothesis pytest-cov pytest-mock" in last_lines(found.fetch)
    assert (found.requirements, found.libraries) == (["freezegun==1"], {"less"})


@pytest.mark.parametrize("name", ["tox.ini", "noxfile.py", ".github/workflows/ci.yml", ".gitlab-ci.yml"])
def test_a_malformed_declaration_is_a_warning(recipe, name):
    assert recipe({"setup.py": "", name: "# Not a test yet.\n"}).problems == []
    (problem,) = recipe({name: "test: [\n"}).problems
    assert (problem.text.split()[0], problem.is_optional) == (name, True)
