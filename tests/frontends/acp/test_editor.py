"""The official client drives `astra acp` on the real engine. The model is scripted."""

import asyncio
import json
import shutil
import time

import pytest
from acp import RequestError, schema

from astra.frontends.evals.scripted_model import Response, ScriptedServer, act, call, events, whole
from astra.models import keys
from tests.driver import SUBMIT
from tests.frontends.acp.editor import diffs, editing, texts
from tests.mcp.runs import TOKEN, UNRULY_SERVER
from tests.runtime.attempts.support import models

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PLAN = {"goal": "Greet", "steps": [{"action": "Write hello.txt"}]}


def flags(server, image):
    return "--base-url", server.url, "-m", "scripted", "--image", image, "--context-window", "50000"


def streamed(thought, *pieces):
    deltas = [{"reasoning_content": thought}, *({"content": piece} for piece in pieces)]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return Response(events(*chunks, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]"))


def test_a_whole_task_with_an_approval_a_diff_a_mode_a_cancel_and_a_resume(astra, tmp_path):
    astra.write({"app.txt": "old\n", ".env": "TOKEN=hidden-credential\n"})
    (outside := tmp_path / "outside.txt").write_text("a host file\n")
    (folder := tmp_path / "as the editor knows it").symlink_to(astra.workspace)
    script = [
        streamed(
            "Let me see.", "I edit /work", "space/app.txt now.\n``", "`bash\ncat > app.txt <<'EOF'\nnew\nEOF\n```"
        ),
        act("touch refused"),
        act(f"ln -s {outside} link; echo made > made.txt; echo X=1 > .env"),
        SUBMIT,
        act("echo waiting; sleep 600"),
        act("cat made.txt"),
        "It says made.",
        act("echo again; sleep 600"),
    ]

    async def first(server):
        async with editing(*flags(server, astra.image)) as editor:
            opened = await editor.agent.new_session(cwd=str(folder), mcp_servers=[])
            session = opened.session_id
            assert [mode.id for mode in opened.modes.available_modes] == ["ask", "edits", "yolo", "plan"]

            async def switch_mode_and_refuse():
                await editor.agent.set_session_mode(session_id=session, mode_id="yolo")
                return "no"

            editor.answers = ["yes", switch_mode_and_refuse]
            link = schema.ResourceContentBlock(name="app.txt", uri=(folder / "app.txt").as_uri())
            assert await editor.say(session, "Change", link) == "end_turn"
            assert "Change /workspace/app.txt" in server.requests[0].json["messages"][1]["content"]
            (edit, _), (command, choices) = editor.asked
            assert diffs(edit) == diffs(editor.calls[edit.tool_call_id]) == [(f"{folder}/app.txt", "old\n", "new\n")]
            done = editor.calls[edit.tool_call_id]
            assert (done.kind, done.status, done.locations[0].path) == ("edit", "completed", f"{folder}/app.txt")
            assert texts(command) == ["Run this command?", "```sh\ntouch refused\n```"]
            assert (command.title, choices["always"]) == ("touch refused", "allow_always")
            assert editor.calls[command.tool_call_id].status == "failed"
            assert (f"{folder}/made.txt", None, "made\n") in diffs(editor.call("ln -s"))
            assert "a host file" not in str(editor.updates)
            assert "hidden-credential" not in str(editor.updates)
            assert f"{folder}/link" not in str(editor.updates)
            assert f"I edit {folder}/app.txt now.\n\n" in editor.text()
            assert "cat >" not in editor.text()
            assert editor.text("agent_thought_chunk") == "Let me see."
            assert editor.all("current_mode_update")[-1].current_mode_id == "yolo"
            assert editor.all("usage_update")[-1].size == 50000
            assert editor.methods[:2] == [None, None], "No update comes before the session's id."

            working = asyncio.create_task(editor.say(session, "Wait."))
            await editor.until(lambda: editor.has_output("waiting"))
            await editor.agent.cancel(session_id=session)
            assert await working == "cancelled"
            assert editor.call("sleep 600").status == "failed"
        assert editor.process.returncode == 0
        return session

    async def second(server, session):
        async with editing("--base-url", server.url) as editor:
            (listed,) = (await editor.agent.list_sessions(cwd=str(folder))).sessions
            assert listed.session_id == session
            assert (await editor.agent.list_sessions(cwd=str(tmp_path))).sessions == []
            loaded = await editor.agent.load_session(cwd=str(folder), session_id=session, mcp_servers=[])
            assert loaded.modes.current_mode_id == "yolo"
            assert editor.text("user_message_chunk") == f"Change {folder}/app.txtWait."
            assert "All done." in editor.text()
            assert diffs(editor.call("Edit app.txt")) == [(f"{folder}/app.txt", "old\n", "new\n")]
            assert (f"{folder}/made.txt", None, "made\n") in diffs(editor.call("ln -s"))
            assert await editor.say(session, "What does it say?") == "end_turn"
            read = editor.call("cat made.txt")
            assert (read.kind, read.locations[0].path, texts(read)) == (
                "read",
                f"{folder}/made.txt",
                ["```\nmade\n```"],
            )
            assert editor.text().count("It says made.") == 1

            working = asyncio.create_task(editor.say(session, "Wait again."))
            await editor.until(lambda: editor.has_output("again"))
            editor.process.terminate()
            with pytest.raises(ConnectionError):
                await working
        assert editor.process.returncode == 143

    with ScriptedServer(script) as server:
        session = asyncio.run(first(server))
        assert astra.containers() == []
        asyncio.run(second(server, session))
    assert astra.containers() == []
    assert astra.trajectory()["info"]["exit_status"] == "Interrupted"
    assert sorted(path.name for path in astra.workspace.iterdir() if path.name != "link") == [
        ".env",
        "app.txt",
        "made.txt",
    ]
    assert (astra.workspace / "app.txt").read_text() == "new\n"


def test_two_sessions_with_a_server_consent_context_a_plan_and_a_kill(astra, image, tmp_path):
    shutil.copy(UNRULY_SERVER, astra.workspace / "server.py")
    (other := tmp_path / "other").mkdir()
    (other / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": {"command": "true"}}}))
    astra.write({".agents/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidy up.\n---\nTidy.\n"})
    (private := tmp_path / "private.png").write_bytes(b"not to be opened")
    ours = schema.McpServerStdio(name="u", command="python3", args=[f"{astra.workspace}/server.py"], env=[])
    script = [
        call(("mcp__u__write", {"path": "served"})),
        "Served.",
        json.dumps(PLAN),
        whole({"error": {"message": "Bad key."}}, 401),
        call("echo 1"),
        call("echo 2"),
    ]

    async def drive(server):
        async with editing(*flags(server, image), "--protocol", "tools", "--no-verify", "--steps", "2") as editor:
            one = (await editor.agent.new_session(cwd=str(astra.workspace), mcp_servers=[ours])).session_id
            await editor.until(lambda: editor.all("available_commands_update"))
            names = {command.name for command in editor.all("available_commands_update")[0].available_commands}
            assert {"tidy", "undo", "build"} <= names
            assert not names & {"shell", "new", "exit"}

            editor.answers = [None]
            two = (await editor.agent.new_session(cwd=str(other), mcp_servers=[])).session_id
            await editor.until(
                lambda: editor.asked and editor.calls[editor.asked[0][0].tool_call_id].status == "failed"
            )

            editor.answers = ["yes"]
            quoted = schema.TextResourceContents(uri=f"file://{astra.workspace}/a.md", text=f"See {private}")
            blocks = [
                schema.EmbeddedResourceContentBlock(resource=quoted),
                schema.ImageContentBlock(data=PIXEL, mime_type="image/png"),
            ]
            assert await editor.say(one, "Serve.", *blocks) == "end_turn"
            assert PIXEL in server.requests[0].body.decode()
            assert f"See {private}" in server.requests[0].body.decode()
            assert "private.png" not in editor.text()
            assert editor.has_output("in /workspace")
            assert (astra.workspace / "served").exists()

            editor.answers = ["no"]
            await editor.agent.set_session_mode(session_id=two, mode_id="plan")
            assert await editor.say(two, "Plan it.") == "end_turn"
            assert editor.asked[2][0].title == editor.asked[0][0].title, "A dismissed question is asked again."
            assert [entry.content for entry in editor.all("plan")[-1].entries] == ["Write hello.txt"]
            assert '"goal"' not in editor.text()
            with pytest.raises(RequestError, match="key"):
                await editor.say(two, "/build")
            with pytest.raises(RequestError, match="astra shell"):
                await editor.say(two, "/shell")
            with pytest.raises(RequestError, match=r"no command /exitt\. (?!Did you mean /exit)"):
                await editor.say(two, "/exitt")

            assert await editor.say(one, "Go on and on.") == "max_turn_requests"
            assert await editor.say(one, "/clear") == "end_turn"

            assert len(astra.containers()) == 2
            await editor.agent.close_session(session_id=two)
            assert len(astra.containers()) == 1
            editor.process.kill()

    with ScriptedServer(script) as server:
        asyncio.run(drive(server))
    deadline = time.monotonic() + 60
    while astra.containers():
        assert time.monotonic() < deadline, "The sandbox outlived astra."
        time.sleep(0.05)
    assert len(astra.sessions()) == 2


@pytest.mark.slow
def test_attempts_with_the_editors_servers_a_lasting_yes_and_a_resume(astra, image, remote):
    shutil.copy(UNRULY_SERVER, astra.workspace / "server.py")
    login = [schema.HttpHeader(name="Authorization", value=f"Bearer {TOKEN}")]
    servers = [
        schema.HttpMcpServer(name="far", url=f"{remote}/new", headers=login),
        schema.McpServerStdio(name="u", command="python3", args=["server.py"], env=[]),
    ]
    add, serve = call(("mcp__far__add", {"a": 41})), call(("mcp__u__write", {"path": "served"}))
    scripts = {"chat": [add, call(("mcp__far__add", {"a": 6})), "Added.", call("env; cat served"), "Seen."]}
    scripts |= {"a": [call("touch lost"), "Done.", "Done.", "Done."], "b": [add, serve, "Served."]}

    async def drive(server):
        options = *flags(server, image), "-m", "chat", "--protocol", "tools", "--verify", "test -e served"
        async with editing(*options) as editor:
            session = (await editor.agent.new_session(cwd=str(astra.workspace), mcp_servers=servers)).session_id
            editor.answers = ["always", "yes"]
            assert await editor.say(session, "Add. " + "x" * 70_000) == "end_turn"
            assert (len(editor.asked), editor.has_output("42"), editor.has_output("7")) == (1, True, True)
            assert await editor.say(session, "/attempts 2 -m a,b Serve.") == "end_turn"
            assert "Attempt 2 won" in editor.text()
            assert [path for path, *_ in diffs(editor.call("Changes"))] == [f"{astra.workspace}/served"]
            assert all(each.status in ("completed", "failed") for each in editor.calls.values())
        async with editing(*options) as editor:
            await editor.agent.resume_session(cwd=str(astra.workspace), session_id=session, mcp_servers=servers)
            editor.answers = ["yes"]
            assert await editor.say(session, "Look.") == "end_turn"
            assert (editor.text("user_message_chunk"), editor.has_output("PATH=")) == ("", True)

    with models(**scripts) as server:
        asyncio.run(drive(server))
    assert any(b"Nothing ran: far acts outside the sandbox" in request.body for request in server.requests)
    assert not any(TOKEN.encode() in request.body for request in server.requests)
    assert not any(TOKEN.encode() in file.read_bytes() for file in astra.home.rglob("*") if file.is_file())
    assert (sorted(path.name for path in astra.workspace.iterdir()), astra.containers()) == (
        ["served", "server.py"],
        [],
    )


@pytest.mark.thorough
def test_a_missing_key_or_engine_is_an_error_with_its_remedy(tmp_path):
    async def drive():
        async with editing("-m", "openai/gpt-5", DOCKER_HOST=f"unix://{tmp_path}/absent.sock") as editor:
            with pytest.raises(RequestError, match=r"no API key for OpenAI.*astra auth login"):
                await editor.agent.new_session(cwd=str(tmp_path), mcp_servers=[])
            keys.store("https://api.openai.com/v1", "sk-never-sent")
            with pytest.raises(RequestError, match=r"Docker"):
                await editor.agent.new_session(cwd=str(tmp_path), mcp_servers=[])
            with pytest.raises(RequestError, match="absolute path"):
                await editor.agent.new_session(cwd="here", mcp_servers=[])
            with pytest.raises(RequestError, match="There is no session"):
                await editor.agent.load_session(cwd=str(tmp_path), session_id="gone", mcp_servers=[])
            with pytest.raises(RequestError, match="is not open"):
                await editor.say("gone", "Hello.")

    asyncio.run(drive())
