import json
from contextlib import nullcontext

import pytest

from astra.agent.parse.actions import SENTINEL
from astra.base.config import read_config, update_config
from astra.base.threads import background
from astra.cancel import Cancel
from astra.frontends.chat.commands import table
from astra.frontends.evals.scripted_model import ScriptedServer, act, whole
from astra.models import keys
from astra.models.routing.jev import Jev
from astra.workbench import docker_container
from tests.clashes import CLASHING, clash
from tests.driver import KEY
from tests.frontends.tui.support import opened, piloted
from tests.models.routing.support import decides


@piloted
async def test_reports(astra):
    async with opened(astra, act("echo new > a"), "Done.", yolo=True, context_window=1000) as screen:
        listed = await screen.do("/help")
        assert all(command.usage in listed for command in table.COMMANDS)
        assert "no trace" in await screen.do("/trace")
        assert "changed nothing" in await screen.do("/changes")
        assert "Nothing has happened" in await screen.do("/undo")
        assert "needs a terminal" in await screen.do("/shell")
        assert "Did you mean /status?" in await screen.do("/statsu")
        assert "Usage: /allow HOST" in await screen.do("/allow")
        await screen.do("/usr/bin/env is missing")
        assert f"Session {screen.chat.active.session.id}" in await screen.do("/status")
        assert "100 of 1,000" in await screen.do("/tokens")
        assert "1 + new" in await screen.do("/changes")
        assert "replies 2" in await screen.do("/trace 1")
        assert "from 1 to 1" in await screen.do("/trace 2")
        footer = screen.shown.split("\n")[-1].split()
        assert " ".join(footer) == "scripted · yolo · ctx 10% · cost ? ● sandbox · net ask"
        await screen.press(*"/quit", "enter")
        await screen.until(lambda: screen.app.return_value == 0)
    assert astra.sessions()[0]["mode"] == "interactive"


@piloted
async def test_new_history_and_resume(astra):
    async with opened(astra, act("echo kept > /tmp/a"), "First.", "Second.", act("cat /tmp/a"), "Back.") as screen:
        first = screen.chat.active.session.id
        await screen.send("One")
        await screen.answer("echo kept", "y")
        await screen.do("/new")
        await screen.do("Two")
        assert "First." not in screen.transcript + screen.server.requests[-1].body.decode()
        assert first in await screen.do("/history")
        assert "no session 'zzz'" in await screen.do("/resume zzz")
        await screen.send("/resume")
        await screen.answer("Resume a session", *"one", "enter")
        await screen.idle()
        assert "First." in screen.transcript
        await screen.do("Three")
        assert "kept" in screen.told
        assert screen.server.requests[-1].headers["authorization"] == f"Bearer {KEY}"
        await screen.press(*"/exit", "enter")
        await screen.until(lambda: screen.app.return_value == 0)
    assert not astra.containers()


@piloted
async def test_compact_and_clear(astra):
    script = [*(act(f"seq {start} {start + 1500}") for start in (10_000, 20_000, 30_000)), "Done.", "Yes.", "Hello."]
    async with opened(astra, *script, yolo=True) as screen:
        await screen.do("Count sheep")
        assert "Compacted" in await screen.do("/compact")
        await screen.do("Still there?")
        sent = screen.server.requests[-1].body.decode()
        assert "Count sheep" in sent
        assert "10500" not in sent
        await screen.do("/clear")
        await screen.do("Start over")
        assert "sheep" not in screen.transcript + screen.server.requests[-1].body.decode()
        assert "<sandbox>" in screen.told
    assert "Count sheep" in json.dumps(astra.trajectory())


@piloted
async def test_plan_build_and_verify(astra):
    plan = json.dumps({"goal": "Make a", "steps": [{"action": "Touch it"}]})
    script = [act("touch early"), act(f"echo {SENTINEL}; cat <<'EOF'\n{plan}\nEOF"), act("touch a"), "Built."]
    async with opened(astra, *script) as screen:
        assert "no plan yet" in await screen.do("/build")
        assert "found no check" in await screen.do("/verify")
        workbench = screen.chat.active.run.workbench
        await screen.do("/plan")
        await screen.send("Think")
        assert "· plan ·" in await screen.answer("touch early", "y")
        await screen.until("/build carries it out")
        await screen.send("/verify test a -ef a")
        await screen.answer("│   test a -ef a", "y")
        await screen.until("The check failed. It is this session's check")
        await screen.send("/build")
        await screen.answer("touch a", "y")
        await screen.answer("the project's check", "y")
        await screen.until("passed: test a -ef a")
        asked = screen.server.requests[2].json["messages"][-1]["content"]
        assert "Goal: Make a" in asked
        assert "The user has just run `test a -ef a`" in asked
        assert (screen.chat.active.run.workbench, workbench.restarts) == (workbench, 0)
    assert [path.name for path in astra.workspace.iterdir()] == ["a"]


@piloted
async def test_undo_rewind_and_fork(astra):
    file = astra.workspace / "a"
    script = [act("echo 1 > a"), act("echo 2 > a"), "Done.", act("echo 3 > a"), "Forked."]
    async with opened(astra, *script, yolo=True) as screen:
        await screen.do("Count")
        await screen.send("/undo")
        assert "delete  a" in await screen.answer("Take back", "y")
        await screen.idle()
        assert not file.exists()
        await screen.send("/rewind")
        await screen.answer("just after a step", "down", "enter")
        await screen.answer("to step 1?", "y")
        await screen.idle()
        assert file.read_text() == "1\n"
        assert "echo 2" not in screen.transcript
        assert "There is no step 7" in await screen.do("/fork 7")
        await screen.do("/fork")
        await screen.do("Go on")
        assert "+ 3" in screen.transcript
    assert file.read_text() == "1\n"


@piloted
@pytest.mark.parametrize("is_routed", [False, True], ids=["/plan", "Jev"])
async def test_a_jobs_files_come_out_again_once_planning_is_over(astra, monkeypatch, is_routed):
    plan = json.dumps({"goal": "Make a", "steps": [{"action": "Touch it"}]})
    monkeypatch.setattr(Jev, "route", lambda *_: "plan")
    service = ["until [ -e /tmp/go ]; do usleep 20000; done; touch made"]
    async with opened(astra, act(f"echo {SENTINEL}; echo '{plan}'"), service=service, plan=not is_routed) as screen:
        assert "The plan is ready" in await screen.do("Think")
        if not is_routed:
            await screen.do("/plan")
        screen.chat.active.run.workbench.ask("touch /tmp/go", Cancel())  # This is no action, so no checkpoint follows.
        await screen.until((astra.workspace / "made").exists)


@piloted
async def test_a_clash_is_shown_and_the_chat_goes_on(astra):
    astra.write({"a.txt": "start\n"})
    editing = background(clash, astra)
    async with opened(astra, act(CLASHING), "Done.", "Still here.", yolo=True) as screen:
        assert "both changed a.txt" in await screen.do("Go")
        assert "Still here." in await screen.do("Hello")
        assert screen.chat.exit_code == 0
    editing.result()


@piloted
async def test_shell_hands_over_the_terminal(astra, monkeypatch):
    """The pilot has no terminal to hand over. The test with a pseudo-terminal uses the shell itself."""
    async with opened(astra, has_terminal=True) as screen:
        monkeypatch.setattr(screen.app, "suspend", nullcontext)
        monkeypatch.setattr(docker_container, "attach", lambda _: 7)
        assert "exited with 7" in await screen.do("/shell")


@piloted
async def test_jev_auto_models_and_logout(astra):
    listing = whole({"data": [{"id": "large", "context_length": 9000}, {"id": "scripted"}]})
    with ScriptedServer([whole({}), decides(coding_model_tier="fast")]) as jev:
        update_config(provider_urls={"jev": jev.url}, tiers={"fast": ["small"]})
        async with opened(astra, "One.", listing, "Two.", "Three.") as screen:
            assert "no key yet" in await screen.do("/auto")
            await screen.send("/jev")
            await screen.answer("none yet", "enter")
            await screen.until("API key for")
            await screen.press(*"jev-secret")
            assert "secret" not in await screen.answer("•" * 10, "enter")
            await screen.answer("Jev: choose", *"recovery", "enter")
            await screen.answer("recovery  on", "escape")
            await screen.until("Jev is on for recovery.")
            assert read_config()["jev"] == {"routing": False, "safety": False, "recovery": True, "autonomy": False}
            assert keys.load(jev.url) == "jev-secret"

            await screen.do("/auto")
            await screen.do("Rename it")
            await screen.until("small · ask AUTO JEV")
            await screen.send("/models")
            assert "9,000 tokens" in await screen.answer("Choose a model", "up", "enter")
            await screen.until("Auto is off")
            await screen.do("Again")
            assert "AUTO" not in screen.shown

            assert "No key is stored" in await screen.do("/logout")
            keys.store(screen.server.url, KEY)
            await screen.send("/logout")
            await screen.answer("Remove the key", "y")
            await screen.do("/models other")
            await screen.do("Once more")
            calls = [request for request in screen.server.requests if request.body]
            assert [call.json["model"] for call in calls] == ["small", "large", "other"]
            assert "authorization" not in calls[-1].headers
            assert keys.load(screen.server.url) is None


@piloted
async def test_a_failure_to_load_suggestions_is_shown(astra, monkeypatch):
    monkeypatch.setattr("astra.frontends.tui.app.earlier_requests", lambda _: {}["bug"])
    async with opened(astra) as screen:
        await screen.until("suggestions failed: KeyError")
