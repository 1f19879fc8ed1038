"""Files that the host runs unasked are writable in the sandbox, and wait in the session until `astra apply`."""

import pytest

from astra.base.untrusted.checkout import find_checkout
from astra.frontends.evals.scripted_model import act
from astra.workbench.guard.hooks import configured_paths
from astra.workbench.guard.names import is_auto_run_path
from tests.driver import git
from tests.workbench.git.sessions import shell
from tests.workbench.workspace.user import changed_paths, names, opened, save, texts


def test_new_ones_are_held_until_they_are_applied(astra, tmp_path):
    planted = [".ENVRC", ".VSCode/tasks.json", ".devcontainer/devcontainer.json", ".envrc", "deep/.astra/config.json"]
    plant = f"for f in {' '.join(planted)} tool; do mkdir -p $(dirname $f); echo x >$f; done"
    run = astra.run(act(plant), flags=["--patch", tmp_path / "patch"])
    assert (run.code, "Held back" in run.err) == (0, True)
    assert names(astra.workspace) == ["deep", "tool"]
    assert changed_paths(astra) == [*planted, "tool"]
    assert (tmp_path / "patch").read_text().count("diff --git") == 1
    astra("rewind", "last", "--step", 1, "--yes")
    assert names(astra.workspace) == ["deep", "tool"]
    for action in ("delete", "create"):
        plan = astra("undo", "last", "--yes").out.splitlines()
        assert {f"  {action}  .envrc  (in the session only)", f"  {action}  tool"} <= set(plan)
    assert "may run this unasked" in astra("apply", "last").out
    assert astra("apply", "last", ".envrc", "--yes").code == 0
    assert names(astra.workspace) == [".envrc", "deep", "tool"]
    assert astra("apply", "last", "--yes").code == 0
    assert texts(astra.workspace) == dict.fromkeys([*planted, "tool"], "x\n")
    assert astra("undo", "last", "--yes").code == 0
    assert names(astra.workspace) == []


def test_edits_and_deletions_are_held_for_hooks_and_for_what_links_lead_to(astra):
    folder = astra.workspace
    guarded = [".vscode/tasks.json", "app/.envrc", "tools/hooks/pre-push", "ci/check.sh", "shared.gitconfig", "ide/a"]
    astra.commit(dict.fromkeys([*guarded, ".claude/settings.json"], ""))
    git(folder, "config", "core.hooksPath", "tools/hooks")
    git(folder, "config", "include.path", "../shared.gitconfig")
    (folder / "tools/hooks/pre-commit").symlink_to("../../ci/check.sh")
    (folder / ".idea").symlink_to("ide")
    before = texts(folder)
    with opened(astra) as sandbox:
        assert sandbox(f"echo planted | tee {' '.join(guarded)} ide/new; rm -r .claude") == "planted\n"
        assert texts(folder) == before
        sandbox("rm -r tools ci; mkdir -p evil/hooks; ln -s evil tools; ln -s evil ci; mkdir -p TOOLS/Hooks")
        sandbox("echo planted >TOOLS/Hooks/pre-push")
    assert texts(folder) == before
    assert not any((folder / name).is_symlink() for name in ("tools", "ci"))
    assert astra("undo", "last", "--yes").code == 0
    assert "nothing is held back" in astra("apply", "last", "--yes").err
    assert texts(folder) == before


@pytest.mark.parametrize(
    "setting",
    [
        "git config --global include.path ~/more",
        'git config --global "includeIf.gitdir:$PWD/.path" ~/more',
        "git config --system core.hooksPath tools",
        "cp ~/more shared; git config include.path ../shared",
        "git config extensions.worktreeConfig true; git config --worktree core.hooksPath tools",
    ],
)
def test_a_hooks_folder_is_held_whichever_config_names_it(tmp_path, monkeypatch, setting):
    git(tmp_path, "init", "-q", folder := tmp_path / "folder")
    for name, path in {"HOME": "", "GIT_CONFIG_GLOBAL": "global", "GIT_CONFIG_SYSTEM": "system"}.items():
        monkeypatch.setenv(name, str(tmp_path / path))
    (tmp_path / "more").write_text("[core]\nhooksPath = tools\n")
    shell(folder, setting)
    assert "tools" in configured_paths(find_checkout(folder), folder)


def test_no_folder_becomes_a_bare_repository(astra):
    astra.write({"half/objects/a": "", "half/refs/a": ""})
    with opened(astra) as sandbox:
        sandbox("mkdir -p bare/objects bare/refs .GIT; echo planted | tee bare/config half/config >.GIT/config")
        sandbox("echo 'ref: refs/heads/main' | tee bare/HEAD >half/HEAD")
    assert not any((astra.workspace / path).exists() for path in ("bare/HEAD", "half/HEAD", ".GIT"))


def test_the_users_own_edit_to_one_goes_in_and_outlasts_the_session(astra):
    with opened(astra) as sandbox:
        sandbox("mkdir .vscode; echo agent >.vscode/tasks.json")
        save(astra, {".vscode/settings.json": "mine"})
        assert sandbox("cat .vscode/*") == "mineagent\n"
    assert astra("undo", "last", "--yes").code == 0
    astra("sessions", "rm", "last", "--yes")
    assert texts(astra.workspace) == {".vscode/settings.json": "mine"}


@pytest.mark.parametrize("then", [["gc"], ["diff", "last"], ["sessions", "rm", "last", "--yes"]])
def test_after_a_crash_nothing_planted_comes_out_and_the_users_files_are_left_alone(astra, then):
    astra.run(act("echo x >.envrc"), lambda _: astra.process.kill() or "")
    astra.commit({".vscode/settings.json": "mine"})
    git(astra.workspace, "remote", "add", "origin", "somewhere")
    assert astra(*then).code == 0
    assert texts(astra.workspace) == {".vscode/settings.json": "mine"}
    assert git(astra.workspace, "remote") == "origin\n"


@pytest.mark.parametrize(
    ("path", "is_held"),
    [
        *((path, True) for path in ("app.code-workspace", "a/mise.local.toml", ".config/mise/config.toml", ".lvimrc")),
        *((path, False) for path in ("promise.toml", "docs/mise.md", ".config/other", "code-workspace.md")),
    ],
)
def test_names_that_are_held_by_their_form(path, is_held):
    assert is_auto_run_path(path) == is_held
