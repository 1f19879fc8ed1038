import os

import pytest

from astra.project import inventory, roles
from astra.project.map.facts import summarise
from tests.project.map.projects import commit, git, write

CLUTTER = dict.fromkeys(
    ["node_modules/a/i.js", ".venv/x.py", "dist/app.js", "logo.PNG", "app.min.js", ".env", "api/.env.local"], "x"
)


def listed(workspace, **options):
    return sorted(inventory.survey(workspace, (), **options))


@pytest.mark.parametrize("in_git", [True, False])
def test_clutter_links_and_pipes_are_left_out(workspace, tmp_path, in_git):
    write(tmp_path, {"outside/secret.py": "x"})
    (commit if in_git else write)(workspace, {"a.py": "x", "src/build/b.py": "x"})
    write(workspace, CLUTTER)
    (workspace / "link.py").symlink_to(tmp_path / "outside/secret.py")
    (workspace / "folder").symlink_to(tmp_path / "outside")
    os.mkfifo(workspace / "pipe.py")
    assert listed(workspace) == ["a.py", "src/build/b.py"]


def test_git_decides_what_is_ignored(workspace):
    commit(workspace, {".gitignore": "*.log\n", "kept.log": "x", "build/tool.py": "x", "gone.py": "x"})
    write(workspace, {"new.py": "x", "new.log": "x"})
    (workspace / "gone.py").unlink()
    assert listed(workspace) == [".gitignore", "build/tool.py", "kept.log", "new.py"]
    assert listed(workspace, only=["new.py", "new.log", "*"]) == ["new.py"]
    root, branch, head, changed = inventory.git_state(workspace, ())
    assert (root, branch, head) == (str(workspace), "trunk", git(workspace, "rev-parse", "HEAD").strip())
    assert sorted(changed) == ["gone.py", "new.py"]


def test_tracked_folder_swapped_for_a_link_is_not_followed(workspace, tmp_path):
    commit(workspace, {"a.py": "x", "lib/b.py": "x"})
    (workspace / "lib").rename(tmp_path / "moved")
    (workspace / "lib").symlink_to(tmp_path / "moved")
    assert listed(workspace) == ["a.py"]


def test_checkout_that_ignores_the_whole_workspace_is_not_believed(workspace):
    commit(workspace, {".gitignore": "*\n"})
    write(workspace, {"project/a.py": "x"})
    assert listed(workspace / "project") == listed(workspace / "project", only=["a.py"]) == ["a.py"]


@pytest.mark.parametrize("fault", ["missing", "broken index"])
def test_walks_when_git_cannot_answer(workspace, monkeypatch, fault):
    commit(workspace, {"a.py": "x"})
    if fault == "missing":
        monkeypatch.setenv("PATH", str(workspace / "nowhere"))
    else:
        write(workspace, {".git/index": "not an index, and long enough to be read as one"})
    assert listed(workspace) == ["a.py"]
    assert inventory.git_state(workspace, ()) is None


def test_no_program_from_the_checkout_or_one_inside_it_runs(workspace, tmp_path):
    canary = write(tmp_path, {"canary": f"#!/bin/sh\ntouch {tmp_path}/ran\n"}) / "canary"
    canary.chmod(0o755)
    commit(workspace / "inner", {"b.py": "x"})
    commit(workspace, {"a.py": "x", ".gitattributes": "* filter=f\n"})
    git(workspace, "add", "inner")
    for folder in (workspace, workspace / "inner"):
        git(folder, "config", "core.fsmonitor", str(canary))
        git(folder, "config", "filter.f.clean", str(canary))
    write(workspace, {"a.py": "y", "inner/b.py": "y"})
    assert listed(workspace) == [".gitattributes", "a.py"]
    assert inventory.git_state(workspace, ())[3] == ["a.py"]
    assert not (tmp_path / "ran").exists()


def test_the_count_is_bounded(workspace, monkeypatch):
    write(workspace, {f"d{number}/a.py": "" for number in range(20)})
    monkeypatch.setattr(inventory, "MAX_FILES", 5)
    assert len(listed(workspace)) == 5
    assert len(list(inventory.walk(workspace, limit=23))) == 3


@pytest.mark.parametrize(
    ("role", "paths"),
    {
        "source": "a.py src/contest.py Latest.java django/test/client.py lib/a.ex src/latest.rs",
        "test": "test_a.py a_test.go a.spec.ts ATest.java tests/data.json shop/tests.py conftest.py A.Tests/A.cs",
        "manifest": "package.json api/Cargo.toml Gemfile A.csproj yarn.lock",
        "ci": ".github/workflows/ci.yml .gitlab-ci.yml",
        "build": "Makefile Dockerfile CMakeLists.txt",
        "docs": "README docs/a.MD",
        "config": "tsconfig.json .editorconfig",
        "instructions": "AGENTS.md lib/claude.md .cursor/rules/a.mdc .github/copilot-instructions.md",
    }.items(),
)
def test_roles(role, paths):
    assert {path: roles.role(path) for path in paths.split()} == dict.fromkeys(paths.split(), role)


def test_facts(workspace):
    manifests = [
        "package.json",
        "pyproject.toml",
        "go.mod",
        "Cargo.toml",
        "pom.xml",
        "Gemfile",
        "composer.json",
        "mix.exs",
        "A.csproj",
    ]
    write(workspace, dict.fromkeys([*manifests, "src/main/java/A.java", "src/test/java/ATest.java"], ""))
    facts = summarise(inventory.survey(workspace, ()))
    assert sorted(facts.ecosystems) == [".NET", "Elixir", "Go", "JVM", "Node", "PHP", "Python", "Ruby", "Rust"]
    assert (facts.source_roots, facts.test_roots) == (["src/main"], ["src/test"])
    assert summarise(inventory.survey(workspace, ())).fingerprint == facts.fingerprint
    write(workspace, {"go.mod": "changed"})
    assert summarise(inventory.survey(workspace, ())).fingerprint != facts.fingerprint
