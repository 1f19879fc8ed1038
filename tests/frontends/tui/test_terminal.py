import re
import signal

import pytest

from astra.frontends.evals.scripted_model import ScriptedServer, act, whole
from tests.frontends.chat.terminal import Terminal

LIVE_YES = re.compile(rb"\x1b\[1;36[;\d]*my\x1b")
"""The keys of a card light up when it starts to take answers."""


def test_a_whole_task_on_a_real_terminal(astra):
    astra.write({"greeting": "helo\n"})
    script = [act("printf '\\033]0;title\\007\\n'; sed -i s/helo/hello/ greeting"), "It is **fixed**."]
    with (
        ScriptedServer(script) as server,
        Terminal(["-m", "scripted", "--base-url", server.url, "--image", astra.image], astra.workspace) as terminal,
    ):
        terminal.expect("Ask a question")
        terminal.type("Fix the typo\r")
        terminal.expect("Run this command?")
        terminal.expect(LIVE_YES)
        terminal.type("y")
        terminal.expect("+ hello")
        terminal.expect("It is fixed.")
        terminal.type("/shell\r")
        terminal.expect("takes you back")
        terminal.type("echo $((6*7)) > answer\r")
        terminal.until((astra.workspace / "answer").exists)
        terminal.type("exit\r")
        terminal.expect("The shell exited with 0")
        terminal.type("/exit\r")
        assert terminal.wait() == 0
        assert terminal.is_restored
    assert b"\x1b]0;title" not in terminal.raw
    assert "Changed 2 files" in terminal.raw.rpartition(b"\x1b[?1049l")[2].decode()
    assert (astra.workspace / "greeting").read_text() == "hello\n"
    assert (astra.workspace / "answer").read_text() == "42\n"
    assert not astra.containers()


def test_first_run_without_colour_and_ended_by_a_signal(astra):
    flags = ["-y", "-m", "scripted", "--image", astra.image]
    listing = whole({"data": [{"id": "scripted"}]})
    with (
        ScriptedServer([listing, act("echo on$((1+1)); sleep 300")]) as server,
        Terminal(flags, astra.workspace, {"NO_COLOR": "1"}) as terminal,
    ):
        terminal.expect("OpenAI-compatible gateway")
        terminal.type(f"{server.url}\r")
        terminal.expect("Model")
        terminal.type("\r")
        terminal.expect("by default?")
        terminal.type("\r")
        terminal.expect("Ask a question")
        terminal.type("Wait\r")
        terminal.expect("on2")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.wait() == 143
        assert terminal.is_restored
    codes = {int(code) for found in re.findall(rb"\x1b\[([\d;]+)m", terminal.raw) for code in found.split(b";")}
    assert codes <= {0, 1, 2, 3, 7, 39, 49}
    assert b"astra resume" in terminal.raw.rpartition(b"\x1b[?1049l")[2]
    assert not astra.containers()


@pytest.mark.parametrize("front", [[], ["--plain"]], ids=["app", "plain"])
@pytest.mark.parametrize("hangs_up", [False, True], ids=["SIGTERM", "window closed"])
def test_a_stop_during_the_shell_keeps_what_was_done_there(astra, front, hangs_up):
    flags = [*front, "-m", "scripted", "--image", astra.image]
    with (
        ScriptedServer(["Hello."]) as server,
        Terminal([*flags, "--base-url", server.url], astra.workspace) as terminal,
    ):
        terminal.expect("\n> " if front else "Ask a question")
        terminal.type("Hi\r")
        terminal.expect("Hello.")
        terminal.type("/shell\r")
        terminal.expect(re.compile(rb"/workspace ?[$#] "))
        terminal.type("touch mine; echo made$((1+1))\r")
        terminal.expect("made2")
        if hangs_up:
            terminal.hang_up()
            terminal.process.wait(60)
        else:
            terminal.process.terminate()
            assert (terminal.wait(), terminal.is_restored) == (143, True)
    assert "mine" in astra("diff", "last", "--stat").out
    assert not astra.containers()


def test_closing_the_window_saves_the_session(astra):
    with (
        ScriptedServer([act("echo on$((1+1)); sleep 300")]) as server,
        Terminal(
            ["-y", "-m", "scripted", "--base-url", server.url, "--image", astra.image], astra.workspace
        ) as terminal,
    ):
        terminal.expect("Ask a question")
        terminal.type("Wait\r")
        terminal.expect("on2")
        terminal.hang_up()
        terminal.process.wait(90)
    assert astra.trajectory()["info"]["exit_status"] == "Interrupted"
    assert not astra.containers()
