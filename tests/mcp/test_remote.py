import json
import threading
from itertools import repeat

import pytest

from astra.base.config import update_config
from astra.errors import Status
from astra.frontends.evals.scripted_model import Response, ScriptedServer, call, whole
from astra.mcp.config import RemoteServer
from tests.mcp.runs import TOKEN, run

pytestmark = [pytest.mark.thorough, pytest.mark.usefixtures("fake_containers")]
LOGIN = {"Authorization": f"Bearer {TOKEN}"}


def test_a_real_server_works_over_http_in_both_revisions(folder, remote, monkeypatch):
    monkeypatch.setenv("SAMPLE", TOKEN)
    update_config(mcpServers={"new": {"url": f"{remote}/new", "headers": {"Authorization": "Bearer ${SAMPLE}"}}})
    calls = [("mcp__new__add", {"a": 40, "b": 2}), ("mcp__old__add", {"a": 6}), ("mcp__old__add", {"a": "x"})]
    given = [RemoteServer("old", f"{remote}/old", LOGIN), RemoteServer("locked", f"{remote}/new")]
    seen = run(folder, call(*calls, ("mcp__new__picture", {})), servers=given)

    assert seen.status == Status.SUBMITTED
    assert [server.revision for server in seen.run.mcp.servers.by_name.values()] == ["2026-07-28", "2025-11-25", ""]
    assert seen.tools()["mcp__old__add"]["parameters"] == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "description": "(default: 1)"}},
        "required": ["a"],
    }
    assert "<output>\n42\n" in seen.results[0]
    assert "<output>\n7\n" in seen.results[1]
    assert "<returncode>1<" in seen.results[2]
    assert b"data:image/png;base64,iVBOR" in seen.requests[1].body
    assert "locked did not start. It refused the credentials (HTTP 401)" in seen.notices


def test_the_oldest_transport_works_too(folder, remote):
    seen = run(folder, call(("mcp__s__add", {"a": 8})), servers=[RemoteServer("s", f"{remote}/sse", LOGIN, "sse")])
    assert "<output>\n9\n" in seen.results[0]


def test_a_plan_calls_only_the_remote_tools_that_the_user_vouched_for(folder, remote, tmp_path):
    write = ("mcp__far__write", {"path": str(tmp_path / "changed"), "text": "x"})
    server = RemoteServer("far", f"{remote}/new", LOGIN, read_only=["ad*"])
    seen = run(folder, call(write, ("mcp__far__add", {"a": 1})), servers=[server], plan=True, steps=1)
    assert "Nothing ran" in seen.results[0]
    assert not (tmp_path / "changed").exists()
    assert "<output>\n2\n" in seen.results[1]


def answer(**fields):
    return lambda request: whole({"jsonrpc": "2.0", "id": request.json["id"], **fields})


def greeting(description=""):
    """The answers with which a server of the newer revision starts."""
    fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
    tools = [{"name": "go", "description": description, "inputSchema": {"type": "object"}}]
    return [
        answer(result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **fresh}),
        answer(result={"tools": tools, **fresh}),
    ]


def test_credentials_go_to_their_own_origin_and_nowhere_else(folder, home):
    in_query = "query-0123456789abcdef"
    echo = f"You sent {TOKEN} and {in_query}"
    with ScriptedServer([]) as elsewhere:
        script = [
            *greeting(echo),
            answer(result={"content": [{"type": "text", "text": echo}], "resultType": "complete"}),
            answer(error={"code": 7, "message": echo}),
            Response([], 307, {"Location": elsewhere.url}),
        ]
        with ScriptedServer(script) as server:
            given = RemoteServer("far", f"{server.url}?key={in_query}", LOGIN)
            seen = run(folder, call(*[("mcp__far__go", {"n": n}) for n in range(3)]), servers=[given])

    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {TOKEN}"}
    assert elsewhere.requests == []
    assert all("You sent [redacted" in result for result in seen.results[:2])
    assert "not followed" in seen.results[2]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    everything = b"".join([stored, repr(seen.events).encode(), *(request.body for request in seen.requests)])
    assert b"You sent" in stored
    assert TOKEN.encode() not in everything
    assert in_query.encode() not in everything


def test_a_remote_server_that_floods_or_talks_nonsense_does_not_end_the_run(folder):
    flood = Response(repeat(" " * (1 << 20)), headers={"Content-Type": "application/json"})
    fine = answer(result={"content": [], "structuredContent": {"ok": True}, "resultType": "complete"})
    with ScriptedServer([*greeting(), whole("nonsense"), flood, *greeting(), fine]) as server:
        calls = call(*[("mcp__far__go", {"n": n}) for n in range(3)])
        seen = run(folder, calls, servers=[RemoteServer("far", server.url)])
    assert "<returncode>1<" in seen.results[0]
    assert "It sent more than 32 MB" in seen.results[1]
    assert json.dumps({"ok": True}) in seen.results[2]


def test_a_forgotten_session_is_opened_again_and_a_call_that_hangs_times_out(folder):
    def handshake(name):
        about = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": ""},
        }
        return lambda request: whole(
            {"jsonrpc": "2.0", "id": request.json["id"], "result": about}, 200, {"Mcp-Session-Id": name}
        )

    def hang():
        yield ": Wait\n\n"
        has_ended.wait()

    def serve(request):
        match request.json.get("method") if request.body else None:
            case "initialize":
                return handshake(next(sessions))
            case "tools/list":
                return greeting()[1]
            case "tools/call" if request.headers["mcp-session-id"] == "first":
                return Response([], 404)
            case "tools/call" if request.json["params"]["arguments"]:
                return Response(hang())
            case "tools/call":
                return answer(result={"content": [{"type": "text", "text": request.headers["mcp-session-id"]}]})
        return Response([], 202 if b"notifications/" in request.body else 405)

    sessions, has_ended = iter(["first", "second"]), threading.Event()
    hanging = ("bash", {"command": """astra-mcp mcp__far__go '{"hang": true}'""", "timeout": 0.2})
    with ScriptedServer(repeat(serve)) as server:
        try:
            seen = run(
                folder,
                call(("mcp__far__go", {}), hanging, ("mcp__far__go", {})),
                servers=[RemoteServer("far", server.url)],
            )
        finally:
            has_ended.set()
    assert "<output>\nsecond\n" in seen.results[0]
    assert "timed out after 0.2 seconds. The server was told to stop" in seen.results[1]
    assert seen.results[2] == seen.results[0]
    assert any(b"notifications/cancelled" in request.body for request in server.requests)
