"""What the sandbox may not see, and may not leave for the host to run."""

import os
import socket
import time

import pytest

from astra.scripted.server import ScriptedServer, act
from astra.threads import background
from tests.driver import git

SECRET = "private-text"


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if ".git" not in path.parts)


def test_untracked_env_files_look_empty_unless_exposed(astra):
    astra.commit({".env.example": "shown-tracked", ".envs/README": "shown-readme"})
    astra.write(
        {
            ".env": SECRET,
            "a/b/.ENV.local": SECRET,
            ".envs/prod/.db": SECRET,
            "real": SECRET,
            ".env.test": "shown-exposed",
        }
    )
    (astra.workspace / ".env.link").symlink_to("real")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(astra.workspace / "s"))
        run = astra.run(
            act("grep -r . .env* a real; [ -S s ] || echo no socket; echo x >.env"), flags=["--expose", ".env.test"]
        )
    assert SECRET not in run.all_seen
    assert all(
        text in run.seen(1) for text in ("shown-tracked", "shown-readme", "shown-exposed", "no socket", "Read-only")
    )
    assert SECRET.encode() not in b"".join(path.read_bytes() for path in astra.home.rglob("*") if path.is_file())


def test_env_file_stays_hidden_whoever_moves_what(astra):
    astra.commit({"public/.env": "shown"})
    astra.write({"config/.env": SECRET})

    def user_saves(name):
        def save(_):
            astra.write({"draft": SECRET})
            (astra.workspace / "draft").replace(astra.workspace / name)
            return act("grep -r . .")

        return save

    run = astra.run(
        act("true"),
        user_saves("config/.env"),
        user_saves(".env.new"),
        act("mv public old; mv config public"),
        act("grep . */.env; ls */.env"),
    )
    assert "public/.env" in run.seen(5)
    assert SECRET not in run.all_seen + astra.run(act("cat */.env")).all_seen
    assert astra("undo", astra.sessions()[1]["id"], "--yes").code == 1
    assert (astra.workspace / "public/.env").read_text() == SECRET


def test_the_agents_own_env_file_is_its_own_until_the_user_edits_it(astra):
    astra.run(act("echo agents >.env"))
    assert "agents" in astra.resume(act("cat .env"), flags=["-t", "More."]).seen(1)
    astra.write({".env": SECRET})
    assert SECRET not in astra.resume(act("cat .env"), flags=["-t", "More."]).all_seen


def test_existing_auto_run_files_are_read_only(astra):
    guarded = [
        ".vscode/tasks.json",
        "app/.envrc",
        ".claude/settings.json",
        "tools/hooks/pre-push",
        "ci/check.sh",
        "shared.gitconfig",
    ]
    astra.commit(dict.fromkeys(guarded, ""))
    git(astra.workspace, "config", "core.hooksPath", "tools/hooks")
    git(astra.workspace, "config", "include.path", "../shared.gitconfig")
    (astra.workspace / "tools/hooks/pre-commit").symlink_to("../../ci/check.sh")
    swap = "mv tools old; mkdir -p tools/hooks; echo planted >tools/hooks/pre-push"
    run = astra.run(act(f"for f in {' '.join(guarded)}; do echo planted >$f; done; {swap}"))
    assert run.seen(1).count("Read-only file system") == len(guarded)
    assert not any(
        "planted" in path.read_text()
        for path in astra.workspace.rglob("*")
        if path.is_file() and ".git" not in path.parts
    )


def test_new_auto_run_files_are_held_back_until_applied(astra):
    planted = [".devcontainer/devcontainer.json", ".envrc", ".vscode/tasks.json", "deep/.astra/config.json"]
    plant = f"for f in {' '.join(planted)} tool; do mkdir -p $(dirname $f); echo x >$f; done"
    run = astra.run(act(f"{plant}; chmod 6755 tool; chmod 0 deep"))
    assert "Held back" in run.err
    (astra.workspace / "deep").chmod(0o755)
    assert names(astra.workspace) == ["deep", "tool"]
    assert (astra.workspace / "tool").stat().st_mode & 0o7777 == 0o755
    astra("rewind", "last", "--step", 1, "--yes")
    assert names(astra.workspace) == ["deep", "tool"]
    assert "may run this unasked" in astra("apply", "last").out
    assert astra("apply", "last", "--yes").code == 0
    assert all((astra.workspace / path).read_text() == "x\n" for path in planted)


@pytest.mark.parametrize("then", [["gc"], ["diff", "last"], ["sessions", "rm", "last", "--yes"]])
def test_what_a_killed_run_planted_is_taken_out_later(astra, then):
    astra.run(act("echo x >.envrc"), lambda _: astra.process.kill() or "")
    astra(*then)
    assert names(astra.workspace) == []


def test_dependency_folders_are_the_sandboxs_own(astra):
    astra.write({"web/package.json": "{}", ".venv/host": "host's"})
    run = astra.run(act("ls .venv; for d in .venv node_modules web/node_modules; do echo in >$d/made; done"))
    assert "host" not in run.seen(1)
    assert names(astra.workspace) == [".venv", ".venv/host", "web", "web/package.json"]
    assert "in\nin\nin\n" in astra.resume(
        act("cat .venv/made node_modules/made web/*/made"), flags=["-t", "More."]
    ).seen(1)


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
    assert "Cannot write" in run.err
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
    assert "<returncode>1" in run.seen(1)
    assert astra("diff", "last").out == ""
    astra("sessions", "rm", "last", "--yes")


def test_what_is_too_large_to_record_is_read_only(astra):
    with (astra.workspace / "data.bin").open("wb") as file:
        file.truncate(200 << 20)
    run = astra.run(act("rm data.bin; echo >data.bin"))
    assert "Read-only, as no checkpoint could hold it: data.bin" in run.err
    assert (astra.workspace / "data.bin").stat().st_size == 200 << 20


@pytest.mark.skipif(os.getuid() != 0, reason="Only root can give a workspace away.")
def test_another_user_can_be_chosen(astra):
    assert "cannot write" in (refused := astra.run(flags=["--user", "1234"])).err
    assert refused.code == 2
    astra.workspace.chmod(0o777)
    astra.run(act("touch f"), flags=["--user", "1234:5"])
    assert (astra.workspace / "f").stat()[4:6] == (1234, 5)


def test_blocked_host_is_told_to_the_model_and_the_user(astra, image):
    with ScriptedServer([]) as allowed, ScriptedServer([]) as other:
        fetch = f"curl -s {allowed.url}; curl -s --noproxy '' {other.url}"
        run = astra.run(act(fetch), flags=["--allow-host", f"127.0.0.1:{allowed.server_port}"], image=image)
    assert (len(allowed.requests), other.requests) == (1, [])
    assert f"<exception>The network is closed to 127.0.0.1:{other.server_port}" in run.seen(1)
    assert f"--allow-host 127.0.0.1:{other.server_port}" in run.err


def test_what_the_user_makes_after_a_crash_is_left_alone(astra):
    astra.run(act("true"), lambda _: time.sleep(0.5) or astra.process.kill() or "")
    time.sleep(2.5)  # That long after a crash, the sandbox may still have been running.
    astra.commit({".envrc": "mine", ".vscode/settings.json": "mine"})
    git(astra.workspace, "remote", "add", "origin", "somewhere")
    astra("sessions", "rm", "last", "--yes")
    assert names(astra.workspace) == [".envrc", ".vscode", ".vscode/settings.json"]
    assert git(astra.workspace, "remote") == "origin\n"


def test_a_secret_made_during_a_run_reaches_neither_the_next_action_nor_a_fork(astra):
    def user_saves(_):
        time.sleep(0.5)  # No person saves a file in the same instant as an action ends.
        astra.write({"a/.env": SECRET})
        background(during_the_action)
        return act("touch begun; until [ -s .e?v ]; do sleep 0.05; done")

    def during_the_action():
        while not (astra.workspace / "begun").exists():
            time.sleep(0.02)
        astra.write({".env": SECRET})

    astra.write({"a/f": ""})
    run = astra.run(act("true"), user_saves, act("cat .env"))
    fork = astra.scripted(["fork", "last", "--step", 2, "-t", "Look."], [act("cat .env a/.env")])
    assert SECRET not in run.all_seen + fork.all_seen + astra("diff", "last").out
