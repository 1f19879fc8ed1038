import shutil

from astra.frontends.evals.scripted_model import act
from tests.frontends.tui.support import opened, piloted
from tests.sandbox.network import app
from tests.sandbox.network.test_publish import free_port, listening_here


@piloted
async def test_a_server_is_offered_once_and_its_port_outlasts_an_undo(astra, image):
    shutil.copy(app.__file__, astra.workspace)
    host, start = free_port(), act(app.serving(3000))
    url = f"http://localhost:{host}"
    script = [start, "It runs.", act("echo new >a"), "Open it.", start, "Again."]
    async with opened(astra, *script, yolo=True, image=image) as screen:
        before = listening_here()
        assert "No port is published" in await screen.do("/publish")
        assert "PORT or HOST_PORT:PORT" in await screen.do("/publish web")
        assert "No such port" in await screen.do("/publish close 3000")
        await screen.do("Start the app")
        assert "only after they type `/publish PORT`: give no URL" in str(screen.server.requests[0].json)
        await screen.until(lambda: "To open it: /publish 3000" in screen.transcript)
        assert listening_here() == before
        assert "listening, not published" in await screen.do("/publish")

        assert url in await screen.do(f"/publish {host}:3000")
        socket = app.WebSocket(host)
        with socket.file:
            assert [socket.say("one"), socket.say("two")] == ["ONE", "TWO"]
        await screen.do("Where is it?")
        assert f"The user can open port 3000 at {url}" in str(screen.server.requests[2].json["messages"][-1])

        await screen.send("/undo")
        await screen.answer("?", "y")
        await screen.idle()
        assert not (astra.workspace / "a").exists()
        await screen.do("Start it again")
        socket = app.WebSocket(host)
        with socket.file:
            assert socket.say("back") == "BACK"
            assert url in await screen.do("/publish")
            assert "no longer published" in await screen.do("/publish close 3000")
            assert socket.file.read() == b""
        assert ("127.0.0.1", host) not in listening_here()
        await screen.until(lambda: screen.chat.active.run.ports.listening == [3000])
        assert screen.transcript.count("To open it: /publish") == 1
        assert screen.chat.active.session.header.options["publish"] == []
