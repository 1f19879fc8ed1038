"""Which version of a toolchain a project gets."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from astra.project.recipes import wheels
from astra.project.recipes.discovery import derive, fingerprint
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.request import SetupRequest
from astra.project.recipes.versions import dotted, parse
from tests.project.recipes.test_recipes import write

IMAGE = InstalledTools.parse(
    "tool python3\ntool pip\ntool npm\ntool cargo\ntool cc\ntool go\ntool javac\nversion python 3.13.5\n"
    "version node v20.19.2\nversion rust rustc 1.85.0 (4d91de4e4 2025-02-17)\n"
    "version go go version go1.24.4 linux/amd64\nversion java 21.0.7\n"
)
NUMBERS = st.lists(st.integers(0, 3), min_size=2, max_size=3).map(dotted)
VERSION = st.tuples(*[st.integers(0, 4)] * 3)
CLAUSE = st.builds(str.__add__, st.sampled_from([">=", ">", "<", "<= ", "==", "!=", "~="]), NUMBERS)
WILDCARD = st.builds("{}{}.*".format, st.sampled_from(["==", "!="]), NUMBERS)
NODE, CRATE = {"package.json": {}}, {"Cargo.toml": "[package]\nname = 'a'"}


def chosen(folder, files):
    recipe = derive(write(folder, files))
    return " ".join(f"{choice.language}{choice.versions}" for choice in IMAGE.choices(recipe, recipe.needs))


@given(st.lists(CLAUSE | WILDCARD, min_size=1, max_size=3).map(", ".join), VERSION)
def test_pythons_constraints_mean_what_packaging_says(text, version):
    assert any(version in found for found in parse(text, is_python=True)) == (dotted(version) in SpecifierSet(text))


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        ("^18.17 || 20.x", ">=18.17.0,<19.0.0 >=20.0.0,<21.0.0"),
        (">= v14 <=18", ">=14.0.0,<19.0.0"),
        ("16.2 - 18", ">=16.2.0,<19.0.0"),
        ("~22.1.3", ">=22.1.3,<22.2.0"),
        (">18", ">=19.0.0"),
        (">=18.0.0-rc.1", ">=18.0.0"),
        ("*", ">=0.0.0"),
        ("latest", ""),
    ],
)
def test_npms_constraints(text, ranges):
    assert " ".join(map(str, parse(text))) == ranges


@pytest.mark.parametrize(
    ("files", "versions"),
    [
        ({".python-version": "3.11.4\n"}, "python>=3.11.0,<3.12.0"),
        ({".python-version": "3.13.1"}, ""),
        ({".python-version": "3.11\n3.13"}, ""),
        ({".python-version": "pypy3.10"}, ""),
        ({"pyproject.toml": "project.requires-python = '>=3.8'"}, ""),
        ({"pyproject.toml": "project.requires-python = '>=3.8,<3.12'"}, "python>=3.11.0,<3.12.0"),
        ({"pyproject.toml": "project.requires-python = '>=3.14'", ".python-version": "3.9"}, "python>=3.14.0,<3.15.0"),
        ({"pyproject.toml": "tool.poetry.dependencies.python = '~3.10'"}, "python>=3.10.0,<3.11.0"),
        ({"setup.py": "setup(python_requires='==3.9.*')"}, "python>=3.9.0,<3.10.0"),
        ({"Pipfile": "[packages]\na = '*'\n[requires]\npython_version = '3.9'"}, "python>=3.9.0,<3.10.0"),
        ({"setup.py": "setup(classifiers=['Programming Language :: Python :: 3.6'])"}, "python>=3.11.0,<3.12.0"),
        ({"setup.py": "setup(classifiers=['Python :: 3.6'], python_requires='>=3.13')"}, ""),
        ({"pyproject.toml": "", "uv.lock": "a-1-cp39-cp39-x.whl a-1-cp310-cp310-x.whl"}, "python>=3.10.0,<3.11.0"),
        ({"app.py": "", "mise.toml": "[tools]\npython = { version = '3.12' }"}, "python>=3.12.0,<3.13.0"),
        (NODE | {".tool-versions": "python 3.9\nruby 3.3\nnodejs 18.20.4 # Why"}, "node>=18.0.0,<19.0.0"),
        (NODE | {".nvmrc": "lts/Jod"}, "node>=22.0.0,<23.0.0"),
        (NODE | {".nvmrc": "lts/*"}, ""),
        ({"package.json": {"engines": {"node": ">=20.20"}}}, "node>=22.0.0,<23.0.0"),
        ({"Cargo.toml": "[package]\nrust-version = '1.88'"}, "rust>=1.88.0"),
        ({"Cargo.toml": "[package]\nrust-version = '1.70'\nedition = '2024'"}, ""),
        (CRATE | {"rust-toolchain.toml": '[toolchain]\nchannel="1.80.1"'}, "rust>=1.80.0,<1.81.0"),
        (CRATE | {"rust-toolchain": "nightly-2025-01-01"}, ""),
        ({"go.mod": "module a\ngo 1.22\ntoolchain go1.25.3"}, "go>=1.25.3"),
        ({"pom.xml": "<maven.compiler.source>1.8</maven.compiler.source>"}, ""),
        ({"pom.xml": "<source>1.7</source>"}, "java>=17.0.0,<18.0.0"),
        ({"pom.xml": "<java.version>25</java.version>"}, "java>=25.0.0,<26.0.0"),
        ({"pom.xml": "", ".tool-versions": "java temurin-11.0.2+9"}, "java>=11.0.0,<12.0.0"),
        ({"pom.xml": "", ".java-version": "1.8"}, "java>=8.0.0,<9.0.0"),
        ({"build.gradle": "languageVersion = JavaLanguageVersion.of(17)"}, "java>=17.0.0,<18.0.0"),
        (
            {"build.gradle": "", "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=gradle-6.9-bin.zip"},
            "java>=11.0.0,<12.0.0",
        ),
    ],
)
def test_the_images_own_is_used_unless_it_does_not_fit(tmp_path, files, versions):
    assert chosen(tmp_path, files) == versions


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_version_file_as_people_save_it(tmp_path, encoding):
    text = "\r\n# Production\r\n  V18.1.0 \r\n".encode(encoding)

    assert chosen(tmp_path, NODE | {".nvmrc": text}) == "node>=18.0.0,<19.0.0"


def test_a_malformed_version_file_is_named(tmp_path):
    (problem,) = derive(write(tmp_path, {"mise.toml": "[tools\npython = '3.11'"})).problems

    assert (problem.text, problem.is_optional) == ("mise.toml is not valid TOML", True)


def test_a_new_version_means_a_new_setup_and_is_offered(tmp_path):
    def now(version):
        return fingerprint(tmp_path, SetupRequest(auto=True), derive(write(tmp_path, {".python-version": version})))

    assert now("3.10") != now("3.11")
    assert IMAGE.lacks(derive(tmp_path)) == ["another version of Python"]


@pytest.mark.parametrize(
    ("output", "declared", "versions"),
    [
        ("wheels a==1 8 9 10 11\nwheels b==1 9 10", ">=3", [">=3.10.0,<3.11.0"]),
        ("wheels a==1 8 9 10 11\nwheels b==1 9 10", ">=3.11", [">=3.11.0,<3.12.0"]),
        ("wheels a==1 11 12 13\nwheels b==1 7", ">=3", []),
        ("", ">=3", []),
    ],
)
def test_the_python_with_the_most_wheels_is_chosen(tmp_path, output, declared, versions):
    recipe = derive(write(tmp_path, {"pyproject.toml": f"project.requires-python = '{declared}'"}))

    assert [str(need.ranges[0]) for need in wheels.hint(output, recipe.declared_needs, (3, 13, 5))] == versions


WORDS = "python node java rust channel go lts/ v - = || ^ >= < ~= * 3 1.8 3.11. 99999999 ² ٣ \n # ' ;"


@given(st.lists(st.sampled_from(WORDS.split(" ")) | st.text(max_size=2), max_size=8).map("".join))
def test_no_text_of_a_projects_reaches_the_toolchains_container(text):
    names = [".python-version", ".nvmrc", ".java-version", ".tool-versions", "rust-toolchain", "go.mod", "pom.xml"]
    with tempfile.TemporaryDirectory() as folder:
        found = chosen(Path(folder), dict.fromkeys(names, text) | CRATE | {"package.json": {"engines": {"node": text}}})

    assert set(found) <= set("python node rust go java >=<,.0123456789")
