"""Taking over the sessions of 0.1.1. `samples.py` shows how each came about."""

import os
import time

import pytest

from astra.frontends.evals.scripted_model import act
from tests.bundles import forge
from tests.bundles.commands import exported, replayed
from tests.driver import git
from tests.workbench.history.samples import CREDENTIALS, SECRET, unpack


def texts(astra):
    files = (path for path in astra.workspace.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(astra.workspace)): path.read_text() for path in files}


def seen(astra, session, command):
    run = astra.resume(act(f"echo $({command})"), flags=["-t", "Go on."], session=session)
    assert run.code == 0, run.err
    return run.seen(1).partition("<output>\n")[2].partition("\n")[0]


def is_in_a_copy(astra, text):
    files = [*astra.home.glob("workspaces/*/copies/**/*"), *astra.home.glob("state/*/copy/**/*")]
    return any(path.is_file() and text.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize("name", ["repository", "worktree"])
def test_git_dependencies_and_held_files_carry_over_and_credentials_do_not(astra, image, name):
    [session] = unpack(astra, name, image)
    start = texts(astra)
    (astra.workspace / "id_rsa").unlink()  # From now on only the checkpoints know of it.
    del start["id_rsa"]
    assert ".mcp.json" in astra("diff", session, "--stat").out
    fork = astra("fork", session, "--step", 1).out.strip()
    look = "git log --format=%s; git stash list --format=format:stash%n; git fsck --no-dangling; "
    look += "cat node_modules/m .venv/v /tmp/t"
    assert seen(astra, fork, f"{look}; cat notes.txt; ls") == "Agent Start m1 v t a.txt node_modules notes.txt s.txt"
    assert seen(astra, session, f"{look}; cat notes.txt target/mine .mcp.json") == "Agent Start stash m2 v t mine {}"
    assert not is_in_a_copy(astra, SECRET)
    assert git(astra.workspace, "log", "--format=%s", f"astra/{session}") == "Agent\nStart\n"
    assert texts(astra) == start
    if name == "repository":
        assert astra("undo", session, "--yes").code == 0
        assert (texts(astra)["a.txt"], "b.txt" in texts(astra)) == ("one\n", False)
        assert astra("undo", session, "--yes").code == astra("apply", session, "--yes").code == 0
        assert texts(astra) == start | {".mcp.json": "{}\n"}
        assert astra("rewind", session, "--step", 1, "--yes").code == 0
        assert seen(astra, session, f"{look}; ls b.txt 2>/dev/null") == "Agent Start m1 v t"


def test_a_copy_keeps_what_was_not_applied_and_so_does_its_fork(astra, tmp_path):
    session, fork = unpack(astra, "copy")
    assert astra("gc", "--days", 0).code == 0  # Thinning must not lose the record of what was applied.
    astra.write({"a.txt": "mine\none\ntwo\n"})
    assert seen(astra, session, "cat a.txt node_modules/m target/out id_rsa notes.txt") == "one two m built"
    assert seen(astra, fork, "cat node_modules/m id_rsa notes.txt; ls *.txt") == "m a.txt notes.txt"
    assert not is_in_a_copy(astra, SECRET)
    assert astra("apply", session, "--yes").code == 0
    assert texts(astra) == CREDENTIALS | {"a.txt": "mine\none\ntwo\n", "b.txt": "b\n", "c.txt": "c\n"}
    exported(astra, bundle := tmp_path / "run.astra")
    assert SECRET.encode() not in b"".join(forge.members_of(bundle).values())


def test_a_bundle_made_now_replays_as_the_session_ran_then(astra, tmp_path):
    session, _ = unpack(astra, "copy")
    assert astra("export", session, "-o", bundle := tmp_path / "run.astra").code == 0
    assert SECRET.encode() not in b"".join(forge.members_of(bundle).values())
    assert replayed(astra, bundle)["same"]


def test_an_undo_is_taken_back_in_a_thinned_session(astra):
    [session] = unpack(astra, "undone")
    assert "the last undo" in astra("undo", session, "--yes").out
    assert sorted(texts(astra)) == ["a.txt", "cache/CACHEDIR.TAG"]
    assert seen(astra, session, "cat a.txt .mcp.json node_modules/m /tmp/t") == "one two {} m t"
    assert astra("rewind", session, "--step", 0, "--yes").code == 0
    assert texts(astra) == {"a.txt": "one\n"}


def test_files_that_were_too_large_to_record_are_neither_lost_nor_in_the_way(astra):
    [session] = unpack(astra, "oversized")
    for name in ("large", "grown"):
        with (astra.workspace / name).open("wb") as file:
            file.truncate(130 << 20)
    assert astra("undo", session, "--yes").code == 0
    sizes = {path.name: path.stat().st_size for path in astra.workspace.iterdir()}
    assert sizes == {"grown": len("small\n"), "large": 130 << 20}


def test_a_killed_run_is_made_safe_by_the_next_session_and_keeps_its_volumes(astra):
    [session] = unpack(astra, "killed")
    # The run's times are the change times of its files, which no archive can hold.
    for path in astra.workspace.rglob("*"):
        path.chmod(path.stat().st_mode)
    (pulse := astra.home / "state" / session / "shift/pulse").touch()
    while astra.write({"mine": "mine\n"}) or (astra.workspace / "mine").stat().st_ctime < pulse.stat().st_ctime + 2.1:
        time.sleep(0.1)
    assert astra.run().code == 0
    assert sorted(os.listdir(astra.workspace)) == ["a.txt", "begun", "mine", "setuid"]
    assert (astra.workspace / "setuid").stat().st_mode & 0o7777 == 0o755
    assert seen(astra, session, "cat node_modules/* .envrc .vscode/*") == "late lib x {}"
    fork = astra("fork", session, "--step", 1).out.strip()
    assert seen(astra, fork, "cat node_modules/* gone") == "lib gone"
    assert not [name for name in astra.leftovers() if name.startswith(f"astra-{session}")]
    assert astra("undo", session, "--yes").code == 0
    assert texts(astra) == {"a.txt": "one\n", "gone": "gone\n", "mine": "mine\n"}


def test_a_session_whose_workspace_is_gone_waits_to_be_taken_over(astra, tmp_path):
    session, _ = unpack(astra, "copy")
    astra.workspace = astra.workspace.rename(tmp_path / "moved")
    assert astra("gc", "--days", 0).code == 0
    assert "+two" in astra("diff", session).out
    assert "resume it once with -C" in astra("fork", session).err
    assert astra.resume(flags=["-t", "Go on.", "-C", "."], session=session).code == 0
    assert "b.txt" in astra("apply", session, "--yes").out
