"""The user and the agent work at the same time, and each change belongs to the side on which it happened."""

import json
import os
import re
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

from astra.frontends.evals.scripted_model import act
from tests.workbench.workspace.user import LINES, MORE, after, beside, changed_paths, names, opened, save, texts, until


def test_changes_cross_between_actions_for_jobs_and_while_idle(astra):
    folder = astra.workspace
    astra.write({"page": "one\n", "old": "old\n", "d/gone": ""})
    os.utime(folder / "old", (1e9, 1e9))
    with opened(astra) as sandbox:
        assert sandbox("stat -c %Y old") == "1000000000\n"
        save(astra, {"old": "new\n"})
        os.utime(folder / "old", (1e9, 1e9))
        (folder / "d/gone").unlink()
        assert sandbox("cat old; ls d; [ $(stat -c %Y old) -gt 1000000000 ] && echo later") == "new\nlater\n"
        sandbox("echo a >agents; chmod 6755 agents; ln agents twin; ln -s agents link; mkfifo pipe")
        made = (folder / "agents").stat()
        assert (made.st_mode & 0o7777, made.st_nlink, os.readlink(folder / "link")) == (0o755, 1, "agents")
        sandbox("(until grep -q two page; do sleep 0.02; done; cp page built) >/dev/null 2>&1 &")
        save(astra, {"page": "two\n", "users/new": "mine\n"})
        until(lambda: (folder / "built").exists() and (folder / "built").read_text() == "two\n")
    assert changed_paths(astra) == ["agents", "built", "link", "twin"]
    assert astra("undo", "last", "--yes").code == 0
    assert names(folder) == ["d", "old", "page", "users", "users/new"]
    assert texts(folder) == {"old": "new\n", "page": "two\n", "users/new": "mine\n"}


@pytest.mark.slow
def test_edits_to_one_file_during_an_action_are_merged(astra):
    astra.commit({"a": LINES})
    edit = beside(astra, lambda: save(astra, {"a": LINES + "user\n", "new": "mine"}), "sed -i 1s/0/agent/ a")
    run = astra.run(edit, act("cat a"))
    merged = f"agent{LINES[1:]}user\n"
    assert (run.code, texts(astra.workspace)) == (0, {"a": merged, "new": "mine"})
    assert "The user has changed a." in run.seen(1)
    assert merged in run.seen(2)
    assert "user" not in astra("diff", "last").out
    astra("undo", "last", "--yes")
    assert texts(astra.workspace) == {"a": LINES + "user\n", "new": "mine"}


def test_edits_while_the_model_thinks_are_told_in_one_line(astra):
    astra.commit({"a": "", "b": "", "c": ""})

    def edit(*paths):
        for path in paths:
            save(astra, {path: "user"})
            until(lambda path=path: any(copy.read_text() for copy in astra.home.glob(f"workspaces/*/*/*/copy/{path}")))

    run = astra.run(act("true"), after(lambda: edit("b", "a"), "true"), after(lambda: edit("c"), "true"))
    told = [re.findall(r"The user has changed (.*?)\.", run.seen(step)) for step in (2, 3)]
    assert told == [["a, b"], ["c"]]


@pytest.mark.slow
def test_in_each_kind_of_clash_the_users_version_stands_and_the_agents_is_kept(astra, tmp_path):
    folder, clashes = astra.workspace, ["added", "binary", "lines", "removed", "revived", "shape/f"]
    astra.commit({"lines": "a\n", "binary": f"\0\n{LINES}", "removed": "a\n", "revived": "a\n"})
    users = {"lines": "u\n", "binary": f"\0\n{LINES}u\n", "removed": "u\n", "added": "u\n", "shape": "u\n"}

    def user_works():
        save(astra, users)
        (folder / "revived").unlink()

    edit = r"mkdir shape; echo agent | tee lines revived added shape/f >free; printf 'x\0' >binary; rm removed"
    run = astra.run(
        beside(astra, user_works, edit),
        act("cat lines removed added shape revived"),
        flags=["--junit", tmp_path / "junit.xml", "-o", tmp_path / "run.json"],
    )
    assert (run.code, texts(folder)) == (5, users | {"free": "agent\n"})
    assert "clashed with the user's own" in run.seen(1)
    assert "u\nu\nu\nu\ncat: can't open 'revived'" in run.seen(2)
    assert "Your version stands" in run.err
    info = json.loads((tmp_path / "run.json").read_text())["info"]
    assert (info["exit_status"], info["sandbox"]["clashes"]) == ("NeedsReview", clashes)
    assert "both changed" in ElementTree.tostring(
        ElementTree.parse(tmp_path / "junit.xml").find(".//failure"), "unicode"
    )
    ours, set_aside = astra("diff", "last").out.split("# Set aside")
    assert ("b/free" in ours, "b/lines" in ours) == (True, False)
    assert all(f"b/{path}" in set_aside for path in clashes)
    assert astra("apply", "last", "lines", "removed", "revived", "shape/f", "--yes").code == 0
    agents = dict.fromkeys(["free", "lines", "revived", "shape/f"], "agent\n")
    assert texts(folder) == {"added": "u\n", "binary": users["binary"], **agents}
    assert astra("undo", "last", "--yes").code == 0
    assert texts(folder) == users


def test_a_clash_that_the_agent_resolves_ends_well(astra):
    astra.commit({"a": "a\n"})
    run = astra.run(beside(astra, lambda: save(astra, {"a": "user\n"}), "echo agent >a"), act("echo agent >>a"))
    assert (run.code, texts(astra.workspace)) == (0, {"a": "user\nagent\n"})
    assert "Set aside" not in astra("diff", "last").out


def test_a_database_is_never_written_over_while_it_is_open(astra):
    with closing(sqlite3.connect(astra.workspace / "app.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t (n); pragma wal_checkpoint(truncate)")
        with opened(astra) as sandbox:
            before = (astra.workspace / "app.db").read_bytes()
            sandbox("echo junk >>app.db; echo free >other")
            assert "a program has it open" in sandbox.notices
        assert (astra.workspace / "app.db").read_bytes() == before
        assert (astra.workspace / "other").exists()
    assert astra("apply", "last", "app.db", "--yes").code == 0
    assert (astra.workspace / "app.db").read_bytes() == before + b"junk\n"


def test_instructions_arrive_with_the_action_that_changed_a_file_beside_them(astra):
    astra.commit({"lib/AGENTS.md": "Rule of lib.", "lib/a": "", "go": "echo x >>lib/a"})
    run = astra.run(act("true"), act("sh go"))
    assert ("Rule of lib." in run.seen(0) + run.seen(1), "Rule of lib." in run.seen(2)) == (False, True)


def test_plan_mode_lets_edits_in_and_nothing_out(astra):
    astra.commit({"a": "a\n", "b": "b\n"})
    look = after(lambda: save(astra, {"b": "user\n"}), "cat a b; ls")
    run = astra.run(act("echo agent | tee a >new; rm b"), look, flags=["--plan"])
    assert "<output>\na\nuser\na\nb\n</output>" in run.seen(2)
    assert "thrown away" in run.seen(1) + run.seen(2)
    assert texts(astra.workspace) == {"a": "a\n", "b": "user\n"}
    assert astra("diff", "last").out == ""


def test_a_later_session_takes_over_the_copy_and_the_last_one_still_resumes(astra):
    astra.commit({"a": "a\n", "d/b": "b\n", "package.json": "{}"})
    astra.write({".env": "mine"})
    listing = "find . -path ./.git -prune -o -exec stat -c '%n %a %s' {} + | sort; cat .env .git/planted"
    with opened(astra) as first:
        pristine = first(listing).replace("4096", "")
        first("mkdir node_modules __pycache__ .vscode; echo first | tee node_modules/m __pycache__/c .vscode/t >.env")
        first("echo first >.git/planted; mkfifo d/pipe; chmod g+s d; chmod u+s a")
    with opened(astra) as second:
        assert second.copy == first.copy
        assert second(listing).replace("4096", "") == pristine
        second("echo second >a")
    resumed = astra.resume(act("cat node_modules/m .vscode/t .git/planted a"), flags=MORE, session=first.id)
    assert "first\nfirst\nfirst\nsecond\n" in resumed.seen(1)


def test_two_sessions_at_once_each_own_their_changes(astra):
    astra.write({"a": LINES})
    with opened(astra) as one, opened(astra) as two:
        one("sed -i 1s/0/one/ a; echo 1 >ones; mkdir node_modules")
        assert two("echo two >>a; ls; echo 2 >twos") == "a\nones\n"
        assert one("tail -1 a") == "two\n"
    assert astra("undo", one.id, "--yes").code == 0
    assert texts(astra.workspace) == {"a": LINES + "two\n", "twos": "2\n"}


def test_what_the_agent_locks_is_not_taken_for_deleted(astra):
    astra.write({"d/f": "f\n", "g": "g\n"})
    with opened(astra) as sandbox:
        sandbox("mkdir new; echo n >new/f; echo more >>g; chmod 0 d/f d g new/f new .")
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == {"d/f": "f\n", "g": "g\n"}
    with opened(astra) as sandbox:
        assert sandbox("cat d/f g; ls") == "f\ng\nd\ng\n"


def test_a_name_that_only_ends_like_a_journal_is_merged_as_usual(astra):
    astra.commit({"trade": LINES, "trade-journal/entry": LINES, "log": LINES, "log-wal": "text\n"})
    edits = dict.fromkeys(["trade", "trade-journal/entry", "log"], "user\n" + LINES)
    run = astra.run(beside(astra, lambda: save(astra, edits), "echo agent | tee -a trade trade-journal/entry log"))
    assert run.code == 0
    assert texts(astra.workspace) == dict.fromkeys(edits, f"user\n{LINES}agent\n") | {"log-wal": "text\n"}


def test_a_file_that_a_program_is_writing_to_waits_until_it_is_closed(astra):
    with (astra.workspace / "server.log").open("w", buffering=1) as log:
        log.write(LINES)
        with opened(astra) as sandbox:
            sandbox("sed -i 1s/0/agent/ server.log")
            log.write("later\n")
            log.close()
            sandbox("true")
    assert texts(astra.workspace) == {"server.log": f"agent{LINES[1:]}later\n"}


def test_a_folder_that_is_replaced_by_another_of_its_name_is_still_followed(astra):
    astra.write({"a": "old\n"})
    with opened(astra) as sandbox:
        sandbox("true")
        (fresh := astra.workspace.with_name("fresh")).mkdir()
        (fresh / "a").write_text("new\n")
        astra.workspace.rename(astra.workspace.with_name("former"))
        fresh.rename(astra.workspace)
        assert sandbox("cat a") == "new\n"


def test_undo_leaves_a_renamed_file_whose_old_name_is_in_use(astra):
    astra.write({"a": "only copy\n"})
    astra.run(act("mkdir d; mv a d/b; echo agent >c"))
    save(astra, {"a": "user\n"})
    run = astra("undo", "last", "--yes")
    assert "its old name, a, is in use" in run.out + run.err
    assert texts(astra.workspace) == {"a": "user\n", "d/b": "only copy\n"}
