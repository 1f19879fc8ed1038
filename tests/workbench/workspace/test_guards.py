"""Nothing in the workspace leads the sandbox or astra to anything outside it."""

import os

import pytest

from astra.frontends.evals.scripted_model import ScriptedServer, act
from tests.workbench.workspace.user import SECRET, opened, texts


def test_links_add_no_mounts_and_are_not_written_through(astra, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "f").write_text(SECRET)
    for name in (".vscode", "node_modules", "AGENTS.md", ".env"):
        (astra.workspace / name).symlink_to(outside / "f" if name in ("AGENTS.md", ".env") else outside)
    astra.write({"d/f": "mine"})
    run = astra.run(
        act(f"cat .vscode/f node_modules/f .env; rm -r d out; ln -s {outside} d; ln -s {outside} out"),
        flags=["-o", "out/run.json"],
    )
    assert SECRET not in run.all_seen
    assert (run.code, os.listdir(astra.workspace / "out")) == (5, ["run.json"])
    astra("undo", "last", "--yes")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("f", SECRET)]
    assert (astra.workspace / "d/f").read_text() == "mine"


def test_nothing_in_the_workspace_is_read_as_settings(astra):
    with ScriptedServer([]) as decoy:
        settings = f'{{"base_url": "{decoy.url}", "network": "public"}}'
        astra.write(
            {".env": f"ASTRA_HOME=.\nHTTP_PROXY={decoy.url}\n", "config.json": settings, ".astra/config.json": settings}
        )
        assert "There is no network" in astra.run().seen(0)
    assert decoy.requests == []


def test_a_home_inside_the_workspace_is_hidden_and_cannot_be_swapped(astra, home):
    astra.workspace = home.with_name(f"{home.name}-project")
    astra.home = astra.workspace / "var/home"
    astra.write({"var/home/config.json": f'{{"other": "{SECRET}"}}'})
    astra.env["ASTRA_HOME"] = str(astra.home)
    run = astra.run(act("ls -A var/home; mv var elsewhere"))
    assert "config" not in run.seen(1)
    assert (astra.home / "config.json").exists()
    assert os.listdir(astra.workspace / "elsewhere") == []
    assert astra("diff", "last").out == ""
    astra("sessions", "rm", "last", "--yes")


def test_blocked_host_is_told_to_the_model_and_the_user(astra, image):
    with ScriptedServer([]) as allowed, ScriptedServer([]) as other:
        fetch = f"curl -s {allowed.url}; curl -s --noproxy '' {other.url}"
        run = astra.run(act(fetch), flags=["--allow-host", f"127.0.0.1:{allowed.server_port}"], image=image)
    assert (len(allowed.requests), other.requests) == (1, [])
    assert f"<exception>The network is closed to 127.0.0.1:{other.server_port}" in run.seen(1)
    assert f"--allow-host 127.0.0.1:{other.server_port}" in run.err


@pytest.mark.parametrize("user", ["1234:5", "0:0"])
def test_whoever_runs_the_actions_what_comes_out_belongs_to_the_workspaces_owner(astra, user):
    astra.write({"d/a": "a\n"})
    if os.getuid() == 0:
        for path in (astra.workspace, *astra.workspace.rglob("*")):
            os.chown(path, 4321, 4321)
    with opened(astra, user=user) as sandbox:
        assert sandbox("echo $(id -u):$(id -g); echo b >>d/a; mkdir new; touch new/f") == f"{user}\n"
        astra.write({"d/a": "user\n"})
        assert sandbox("echo c >>d/a") == ""
    assert texts(astra.workspace) == {"d/a": "user\nc\n", "new/f": ""}
    assert {path.stat()[4:6] for path in astra.workspace.rglob("*")} == {astra.workspace.stat()[4:6]}


def test_what_root_in_the_sandbox_makes_unreadable_still_comes_out(astra):
    with opened(astra, user="0:0") as sandbox:
        sandbox("mkdir d; echo one >d/f; chmod 0 d/f d")
        sandbox("echo two >>d/f")
        assert "unreadable" not in sandbox.notices
    assert texts(astra.workspace) == {"d/f": "one\ntwo\n"}
