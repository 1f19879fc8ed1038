"""Modes, rules, an edit's diff, examples and a plan's questions, through the app."""

import json
import math
import threading

import pytest

from astra.agent.approval.modes import Mode
from astra.base.config import read_config
from astra.frontends.chat import changes
from astra.frontends.evals.scripted_model import act, call
from astra.frontends.tui import mode_key
from astra.sandbox.exec import helpers
from astra.sandbox.sandbox import Sandbox
from tests.frontends.tui.support import opened, piloted
from tests.frontends.tui.test_approvals import write

PLAN = json.dumps({"goal": "Add b", "steps": [{"action": "Write it"}]})


@piloted
async def test_a_feature_takes_two_cards_and_a_saved_rule_lasts(astra, image):
    astra.write({"Makefile": "test:\n\tgrep new a\nserve:\n\tcat\n", "a": "old\n"})
    feature = [
        act("ls missing 2>/dev/null; cat a"),
        act(helpers.edit("a", "old", "new")),
        act("mkdir -p web && cat > web/b <<'EOF'\nb\nEOF"),
        act("make test 2>&1 | tail -5"),
        act("astra-terminal --wait 0 start web 'make serve'"),
        "It is done. To run it yourself:\n\n```bash\ntouch example\n```",
    ]
    again = [act("make serve </dev/null"), act("make serve && touch b"), "Done.", act("make serve"), "Done."]
    async with opened(astra, *feature, *again, image=image) as screen:
        await screen.press("shift+tab")
        await screen.until("· accept edits ·")
        await screen.send("Add it")
        await screen.answer("always allow `make test` here", "y")
        await screen.answer("always allow `make serve` here", "s")
        await screen.idle()
        assert "passed: make test" in screen.transcript
        assert "touch example" in screen.transcript
        assert read_config()["workspaces"] == {str(astra.workspace): {"allow_command": ["make serve"]}}

        await screen.send("Again")
        assert "always allow" not in await screen.answer("make serve && touch b", "n")
        await screen.idle()
        assert "make serve" in await screen.do("/rules")
        assert "Removed: make serve" in await screen.do("/rules remove 1")
        await screen.send("Once more")
        await screen.answer("always allow `make serve` here", "n")
        await screen.idle()
    assert sorted(path.name for path in astra.workspace.iterdir()) == ["Makefile", "a", "web"]


@piloted
async def test_a_card_has_the_real_diff_and_follows_the_mode(astra):
    astra.write({"a": "one\r\ntwo\r\n"})
    edits = [
        ("edit", {"path": "a", "old": "one\ntwo", "new": "one\n2"}),
        "astra-edit a <<'EOF'\n<<<<<<< SEARCH\nabsent\n=======\nx\n>>>>>>> REPLACE\nEOF",
        "cat > a <<'EOF'\nwhole\nEOF\ncat >> b <<'EOF'\nnew\nEOF",
        "touch dropped",
    ]
    async with opened(astra, call(*edits), PLAN, protocol="tools") as screen:
        await screen.send("Go")
        await screen.until("Edit a?")
        (edit,) = screen.app.dialog.card.edits
        assert (edit.path, edit.old, edit.new) == ("a", "one\r\ntwo\r\n", "one\r\n2\r\n")
        assert "-two" in await screen.answer("+2", "y")
        await screen.answer("matches nothing", "y")
        await screen.until("Edit 2 files?")
        assert [(edit.old, edit.new) for edit in screen.app.dialog.card.edits] == [
            ("one\r\n2\r\n", "whole\n"),
            (None, "new\n"),
        ]
        assert (astra.workspace / "a").read_bytes() == b"one\r\n2\r\n"
        await screen.answer("accept all edits", "shift+tab")

        await screen.until("Run this command?")
        await screen.press("shift+tab", "shift+tab")  # Passing through yolo approves nothing.
        await screen.until("· plan ·")
        await screen.answer("touch dropped", "y")
        await screen.idle()
        assert "turned plan mode on" in screen.told
        assert "The plan is ready" in screen.transcript
        await screen.press("shift+tab")
        assert screen.chat.mode is Mode.ASK
        assert "There is no mode" in await screen.do("/mode fast")
        await screen.do("/mode Accept-Edits")
        await screen.do("/plan")
        await screen.until("plan + accept edits")
    assert {path.name: path.read_text() for path in astra.workspace.iterdir()} == {"a": "whole\n", "b": "new\n"}


@piloted
async def test_nothing_runs_unasked_on_the_way_to_plan_mode(user, monkeypatch):
    monkeypatch.setattr(mode_key, "REST_SECONDS", dict.fromkeys(mode_key.REST_SECONDS, math.inf))
    may_reply = threading.Event()
    script = [lambda _: may_reply.wait() and act("touch a"), write("b", "x"), PLAN]
    async with opened(user, *script) as screen:
        try:
            await screen.send("Go")
            await screen.press("shift+tab", "shift+tab")
            await screen.until("· yolo ·")
        finally:
            may_reply.set()
        await screen.answer("touch a", "n")
        await screen.until(lambda: len(screen.server.requests) == 2 and screen.app.dialog)
        await screen.press("shift+tab")
        await screen.until("· plan ·")
        await screen.answer("no, and say why", "n")
        await screen.idle()
    assert not any(user.workspace.iterdir())


@piloted
async def test_an_actions_diff_comes_before_the_next_card(user, monkeypatch):
    file_changes, wait, is_awaited = changes.file_changes, changes.ChangePresenter.wait, threading.Event()

    def wait_and_tell(presenter):
        if presenter._pending:
            is_awaited.set()
        wait(presenter)

    monkeypatch.setattr(changes.ChangePresenter, "wait", wait_and_tell)
    monkeypatch.setattr(changes, "file_changes", lambda *given: is_awaited.wait() and file_changes(*given))
    async with opened(user, call("echo one >a", "touch b"), "Done.", protocol="tools") as screen:
        await screen.send("Go")
        await screen.answer("echo one", "y")
        assert "+ one" in await screen.answer("touch b", "n")
        await screen.idle()


@piloted
async def test_no_edit_is_accepted_outside_the_project(astra):
    astra.write({"real/a": "a\n"})
    (astra.workspace / "link").symlink_to("real")
    paths = ["link/a", "/tmp/a", ".vscode/tasks.json"]
    async with opened(astra, *(write(path, "x") for path in paths), "Done.", accept_edits=True) as screen:
        await screen.send("Go")
        for path in paths:
            await screen.answer(f"cat > {path}", "n")
        await screen.idle()


@piloted
@pytest.mark.parametrize("protocol", ["text", "tools"])
async def test_a_plan_waits_for_an_answer_and_escape_ends_the_first_action(astra, protocol):
    slow = (act if protocol == "text" else call)("echo be''gun; sleep 600")
    script = [slow, "Which name do you want? I would take b.", PLAN, slow]
    async with opened(astra, *script, protocol=protocol, yolo=True, timeout=0) as screen:

        async def escape(line, times):
            await screen.send(line)
            await screen.until(lambda: screen.transcript.count("begun") == times)
            await screen.press("escape")
            await screen.idle()
            assert screen.transcript.count("Cancelled.") >= times

        await screen.do("/plan")
        await escape("Plan it", 1)
        asked = await screen.do("Go on")
        assert ("Which name" in asked, "plan is ready" in asked) == (True, False)
        assert "The plan is ready" in await screen.do("Take b")
        await escape("/build", 2)


@piloted
async def test_escape_does_not_wait_for_the_restart_that_a_mounted_folder_needs(astra, monkeypatch):
    restart, has_begun, may_end = Sandbox.restart, threading.Event(), threading.Event()

    def slow_restart(sandbox, reason):
        has_begun.set()
        may_end.wait()
        return restart(sandbox, reason)

    monkeypatch.setattr(Sandbox, "restart", slow_restart)
    async with opened(astra, act("echo never"), act("touch a"), PLAN, mount=True, yolo=True) as screen:
        try:
            await screen.do("/plan")
            await screen.send("Plan it")
            await screen.until(has_begun.is_set)
            await screen.press("escape")
            await screen.idle()
            assert "Cancelled." in screen.transcript
        finally:
            may_end.set()
        assert "Read-only file system" in await screen.do("Go on")
