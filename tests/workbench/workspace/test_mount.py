"""`--mount` gives the container the user's folder itself."""

from functools import partial

import pytest

from astra.errors import UsageError
from astra.frontends.evals.scripted_model import act
from tests.driver import git
from tests.workbench.workspace.user import (
    MORE,
    SECRET,
    after,
    beside,
    changed_paths,
    files_holding,
    names,
    opened,
    save,
    texts,
)


@pytest.mark.slow
def test_git_is_private_credentials_are_hidden_and_every_change_is_the_agents(astra, image):
    folder = astra.workspace
    astra.commit({"a": "a\n"})
    astra.write({"d/.env": SECRET})
    config = (folder / ".git/config").read_text()
    with opened(astra, mount=True, image=image) as sandbox:
        assert "Hid 1 untracked credential" in sandbox.notices
        edit = "cat d/.env; git config core.pager planted; echo b | tee a >.envrc; git add -A; git commit -qm Agent"
        assert sandbox(edit) == ""
        astra.write({"users": "u\n"})
        assert sandbox("cat users") == "u\n"
        with pytest.raises(UsageError, match="Another session"), opened(astra, mount=True):
            pass
    assert texts(folder) == {"a": "b\n", ".envrc": "b\n", "users": "u\n", "d/.env": SECRET}
    assert (folder / ".git/config").read_text() == config
    assert git(folder, "diff", "--name-only", "main", f"astra/{sandbox.id}").split() == [".envrc", "a"]
    assert changed_paths(astra, sandbox.id) == [".envrc", "a", "users"]
    assert astra("undo", sandbox.id, "--yes").code == 0
    assert texts(folder) == {"a": "a\n", "d/.env": SECRET}
    astra.write({"a": "user\n"})
    resumed = astra.resume(act("git log --format=%s; cat a d/.env; touch later"), flags=MORE, session=sandbox.id)
    assert "<output>\nAgent\nStart\nuser\n</output>" in resumed.seen(1)
    assert changed_paths(astra, sandbox.id) == ["later"]
    assert files_holding(SECRET, astra.home) == []


def test_plan_mode_cannot_write(astra):
    astra.commit({"a": "a\n"})
    assert "Read-only" in astra.run(act("echo b >a"), flags=["--mount", "--plan"]).seen(1)
    assert texts(astra.workspace) == {"a": "a\n"}


SETUP = "mkdir -p node_modules .venv; echo installed | tee node_modules/m >.venv/pyvenv.cfg"


def test_cached_dependencies_are_mounted_over_the_users_own(astra):
    astra.write({"package.json": "{}", "node_modules/hosts": "host's"})
    with opened(astra, setup=SETUP):
        pass
    with opened(astra, setup=SETUP, mount=True) as sandbox:
        assert sandbox("ls node_modules; cat .venv/*; echo more >>node_modules/m") == "m\ninstalled\n"
    assert names(astra.workspace) == ["node_modules", "node_modules/hosts", "package.json"]
    with opened(astra, resume=sandbox.id) as sandbox:
        assert sandbox("cat node_modules/m") == "installed\nmore\n"


def test_a_setup_command_works_in_the_users_folder_and_runs_again_for_a_copy(astra):
    for mount in (True, False):
        with opened(astra, setup=SETUP, mount=mount) as sandbox:
            assert sandbox("cat node_modules/m") == "installed\n"
    assert (astra.workspace / "node_modules/m").exists()


@pytest.mark.parametrize("during_the_action", [False, True])
def test_the_run_stops_when_a_nested_mount_has_come_off(astra, during_the_action):
    astra.write({".env": "old"})
    saves = partial(save, astra, {".env": SECRET})
    reply = beside(astra, saves, "trap 'cat .env' EXIT") if during_the_action else after(saves, "cat .env")
    run = astra.run(act("true"), reply, flags=["--mount"])
    assert (run.code, "has come off" in run.err) == (3, True)
    assert astra.containers() == []
    resumed = astra.resume(act("wc -c .env"))
    assert "0 .env" in resumed.seen(1)
    assert SECRET not in run.all_seen + resumed.all_seen


def test_a_credential_stays_hidden_when_its_folder_is_renamed(astra):
    astra.write({"config/.env": SECRET, "config/a": "a"})
    with opened(astra, mount=True) as sandbox:
        sandbox("mv config moved")
        assert sandbox("cat moved/.env") == ""
        astra.write({"moved/.env~": SECRET})
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == {"config/a": "a", "moved/.env": SECRET, "moved/.env~": SECRET}
    assert files_holding(SECRET, astra.home) == []


def test_what_a_killed_run_wrote_can_be_undone(astra):
    astra.write({"a": "a\n"})
    astra.run(act("echo b | tee a .envrc >new"), lambda _: astra.process.kill() or "", flags=["--mount"])
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == {"a": "a\n"}


def test_an_action_that_brings_the_sandbox_down_is_no_dropped_mount(astra):
    astra.write({".env": SECRET})

    def kill():
        astra.engine.api.kill(*astra.containers())

    run = astra.run(beside(astra, kill, "true"), act("wc -c .env"), flags=["--mount"])
    assert (run.code, "0 .env" in run.seen(2)) == (0, True)
