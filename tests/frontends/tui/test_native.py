"""The app with a model that makes several native calls to a reply."""

import json

from astra.frontends.evals.scripted_model import call
from tests.agent.test_native_sessions import edit, results, terminal
from tests.frontends.tui.support import opened, piloted
from tests.sandbox.exec.test_images import png


@piloted
async def test_each_call_is_approved_by_its_own_rule_and_a_no_stops_the_rest(astra):
    (astra.workspace / "a.png").write_bytes(png(3, 2))
    edits = call(edit("my file", "", "one\n"), edit("my file", "one", "two"), ("view_image", {"path": "a.png"}))
    typing = call(terminal("start", "sh"), terminal("read"), terminal("send", "touch typed"), "touch never")
    async with opened(astra, edits, typing, "Done.", protocol="tools") as screen:
        await screen.send("Match @a.png")
        await screen.answer("Edit my file?", "a")
        await screen.answer("astra-terminal start", "y")
        await screen.answer("touch typed", "n")
        await screen.idle()
        *ran, declined, skipped = results(screen.server.requests[-1])
        assert ["<returncode>0" in result for result in ran] == [True] * 5
        assert ("declined this" in declined, "declined an earlier" in skipped) == (True, True)
        assert "1 + two" in screen.transcript
        assert [image.name for image in screen.chat.active.session.messages[1].extra.images] == ["a.png"]
        assert sorted(path.name for path in astra.workspace.iterdir()) == ["a.png", "my file"]

        await screen.send("/rewind 0")
        await screen.answer("my file", "y")
        await screen.idle()
    assert [path.name for path in astra.workspace.iterdir()] == ["a.png"]


@piloted
async def test_a_plan_is_shown_once_as_text(astra):
    plan = json.dumps({"goal": "Add b", "steps": [{"action": "Write it"}]})
    async with opened(astra, plan, protocol="tools", plan=True) as screen:
        shown = await screen.do("Plan it")
    assert (shown.count("Add b"), '"goal"' in shown) == (1, False)
