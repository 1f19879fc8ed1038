import threading

from textual import events

from astra.frontends.evals import scripted_model
from astra.frontends.evals.scripted_model import Response, act, whole
from astra.frontends.tui.app import Astra
from tests.frontends.tui.support import opened, piloted


@piloted
async def test_escape_kills_an_action_and_cancel_ends_a_reply(astra):
    finished = threading.Event()

    def stalls():
        yield from scripted_model.events({"choices": [{"index": 0, "delta": {"content": "So **far**"}}]})
        finished.wait(60)

    script = [act("echo start$((1+1)); setsid sleep 301 & sleep 302"), Response(stalls()), act("ps"), "Gone."]
    async with opened(astra, *script, yolo=True) as screen:
        await screen.send("Wait")
        await screen.until("│ start2")
        await screen.press("escape")
        await screen.until("Cancelled.")
        await screen.send("Talk")
        await screen.until("● So far")
        await screen.send("/cancel")
        await screen.idle()
        finished.set()
        await screen.do("Look")
        assert "PID" in screen.told
        assert "sleep" not in screen.told


@piloted
async def test_a_message_joins_the_next_step_and_a_command_waits(astra):
    async with opened(astra, act("until [ -e go ]; do sleep 0.02; done; seq 9"), "Done.", yolo=True) as screen:
        await screen.send("Wait")
        await screen.until("Running")
        await screen.send("Use tabs")
        await screen.send("/plan")
        await screen.until("↳ /plan")
        (astra.workspace / "go").touch()
        await screen.until("Plan mode is on")
        assert screen.told.endswith("Use tabs")
        assert len(screen.server.requests) == 2
        assert "│ 1" not in screen.transcript
        await screen.press("ctrl+o")
        await screen.until("Timeline")
        assert "│ 1" in screen.transcript


@piloted
async def test_errors_show_in_place_and_the_session_goes_on(astra):
    script = [
        whole({"error": {"message": "No [/red] \x1b]0;x\x07"}}, 400),
        "Fine.",
        act("echo true > .envrc; ls"),
        "Alive.",
    ]
    async with opened(astra, *script, yolo=True) as screen:
        failure = await screen.do("One")
        assert "No [/red]" in failure
        assert "\x1b" not in failure
        await screen.do("Two")
        astra.engine.api.kill(astra.containers()[0])
        assert "Held back .envrc" in await screen.do("Three")
        assert "Alive." in screen.transcript
        assert not (astra.workspace / ".envrc").exists()


@piloted
async def test_typing_with_no_engine(astra, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    astra.write({"src/parser.py": "", "my notes.txt": ""})
    async with opened(astra) as screen:
        prompt = screen.app.prompt
        await screen.until("sandbox stopped")
        assert "none.sock" in screen.transcript

        await screen.press(*"/all", "tab")
        assert prompt.text == "/allow "
        await screen.press("ctrl+c", *"/t", "down", "up", "tab")
        await screen.until("Tokens in 0 calls")

        await screen.press(*"see @pars")
        await screen.until("src/parser.py")
        await screen.press("tab", *"@my", "enter", "ctrl+j", *"twx", "backspace", *"o\\", "enter", *"three")
        message = 'see @src/parser.py @"my notes.txt" \ntwo\nthree'
        await screen.until(lambda: prompt.text == message)
        await screen.press("enter")
        await screen.idle()
        await screen.press(*"draft", "up")
        assert prompt.text == message
        await screen.press("down")
        assert prompt.text == "draft"

        screen.app.post_message(events.Paste("line\r\n" * 500))
        await screen.until("draft[paste 1: 500 lines]")
        await screen.press("enter")
        await screen.idle()
        assert prompt.sent_lines[-1] == "draft" + "line\n" * 499 + "line"

        await screen.press("pageup", "pageup", "pageup")
        await screen.until("✦ astra")
        await screen.until("more below")
        await screen.press(*["pagedown"] * 4)
        await screen.pilot.resize_terminal(40, 12)
        await screen.until(lambda: screen.app.transcript.follows_end and "sandbox" in screen.shown.split("\n")[11])
        await screen.press("ctrl+c")
        await screen.until("again to leave")


@piloted
async def test_events_are_shown_even_if_their_frame_is_already_overdue(astra, monkeypatch):
    monkeypatch.setattr(Astra, "FRAME_SECONDS", 1e-9)
    async with opened(astra, "Still here.") as screen:
        await screen.send("Hi")
        await screen.until("Still here.")
