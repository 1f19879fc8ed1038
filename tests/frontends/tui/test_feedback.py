"""What the real app shows and signals while it works. The container is the fake one."""

import base64
import re
import threading

import pytest

from astra.agent.task_input import with_input
from astra.base.config import update_config
from astra.frontends.evals.scripted_model import Response, act, events
from tests.driver import KEY
from tests.frontends.tui.support import opened, piloted
from tests.models.support import delta
from tests.sandbox.exec.test_images import png


def watch_terminal(screen):
    """Return a list that collects the control sequences that the app writes."""
    written = []
    screen.app._driver.write = written.append
    return written


def titles(written):
    return re.findall(r"\x1b\]2;(.*?)\x07", "".join(written))


@piloted
async def test_thinking_streams_and_then_folds(user):
    may_answer = threading.Event()

    def thinks():
        pieces = ["**Looking**\n\nFirst thought.\n", "a\nb\n", f"The key is {KEY[:9]}", f"{KEY[9:]}.\x1b[2J"]
        yield from events(*(delta(reasoning_content=piece) for piece in pieces))
        may_answer.wait(60)
        yield from events(delta("stop", content="The answer."), "[DONE]")

    async with opened(user, Response(thinks())) as screen:
        await screen.send("Why?")
        await screen.until("The key is [redacted")
        assert ("First thought." in screen.shown, "\x1b" in screen.transcript) == (False, False)
        may_answer.set()
        await screen.until("● The answer.")
        assert ("∴ Thought for" in screen.shown, "The key is" in screen.shown) == (True, False)
        await screen.press("ctrl+o")
        assert "  Looking\n" in screen.transcript
        assert "First thought." in screen.transcript


@piloted
@pytest.mark.parametrize("count", [9000, 900_000])
async def test_long_output_is_shown_to_its_end_while_the_action_runs(user, count):
    async with opened(user, act(f"seq {count}; printf '\\r1%%\\r99%%'; sleep 300"), yolo=True) as screen:
        await screen.send("Count")
        await screen.until("│ 99%")
        assert f"│ {count}" in screen.shown
        await screen.press("escape")
        await screen.until("Cancelled.")


@piloted
async def test_the_users_own_command_needs_no_card_and_the_model_hears_of_it(user):
    async with opened(user, "Fine.", "Yes.", plan=True) as screen:
        assert "Put a command after" in await screen.do("!")
        await screen.send("!seq 12 | tee mine; sleep 300")
        await screen.until("│ 12")
        await screen.press("escape")
        await screen.idle()
        await screen.do("!echo oh; exit 3")
        assert ("  │ 1\n" in screen.transcript, screen.transcript.count("echo oh")) == (True, 1)
        assert (user.workspace / "mine").exists()
        assert screen.server.requests == []
        await screen.do("/plan")
        await screen.do("![a](b) is no command")
        assert re.search(r"(?s)`seq 12.*interrupted.*\n12\n.*`echo oh; exit 3`.*>3<.*oh\n.*<task>", screen.told)
        await screen.do("Again")
        assert "echo oh" not in screen.told


@piloted
@pytest.mark.parametrize("bell", [True, False])
async def test_a_card_and_a_finished_task_ring_and_set_the_title(user, bell):
    update_config(bell=bell)
    user.workspace = user.workspace / "x\x07\x1b]0;y\n"
    user.workspace.mkdir()
    async with opened(user, act("touch a"), "Done.", act("sleep 300"), has_terminal=True) as screen:
        written = watch_terminal(screen)
        await screen.send("Go")
        await screen.answer("touch a", "y")
        await screen.idle()
        assert titles(written)[-1] == r"✓ Done · astra · x\x07\x1b]0;y"
        assert any(title.startswith("? Waiting") for title in titles(written))
        await screen.send("/undo")
        await screen.answer("Take back", "n")
        await screen.do("/yolo")
        await screen.send("Wait")
        await screen.until("Running")
        await screen.press("escape")
        await screen.idle()
        assert written.count("\a") == 2 * bell
        assert "bell" not in screen.chat.active.session.header.options


@piloted
async def test_copy_init_and_an_image(user):
    (user.workspace / "shot.png").write_bytes(png(2, 2))
    script = [act("echo Run make. >AGENTS.md"), "Wrote **it**.\x1b[201~", "A picture.", "Another.", "Fine."]
    async with opened(user, *script, yolo=True, has_terminal=True) as screen:
        assert "no answer" in await screen.do("/copy")
        await screen.do("/init")
        assert "Write or improve AGENTS.md" in screen.server.requests[0].body.decode()
        written = watch_terminal(screen)
        await screen.do("/copy")
        [copied] = re.findall(r"\x1b\]52;c;(.*?)\a", "".join(written))
        assert base64.b64decode(copied).decode() == r"Wrote **it**.\x1b[201~"
        await screen.press(*"See @sho")
        await screen.until("shot.png")
        await screen.press("tab", "enter")
        await screen.until("A picture.")
        assert screen.told[-1]["image_url"]["url"].startswith("data:image/png;base64,")
        assert "Attached" in await screen.do(f"And '{user.workspace}/shot.png'")
        assert screen.told[-1]["type"] == "image_url"
        assert "Attached" not in await screen.do(with_input("Review this", "+ See shot.png for more"))
