import os
import re
import signal

import pytest

from astra.frontends.evals.scripted_model import ScriptedServer, act
from tests.frontends.chat.terminal import Terminal
from tests.models.support import delta, stream

pytestmark = pytest.mark.usefixtures("image")  # The network relay runs on the default image.


def flags(astra, server):
    return ["-m", "scripted", "--base-url", server.url, "--image", astra.image]


def test_a_pipe_drives_it_line_by_line(astra):
    script = [act("ls"), act("echo '\x1b[2K' > a"), *(act(f"touch {name}") for name in "bcd"), "Done."]
    lines = ["\ufeffMake \\", "files", "y", "n not b", "", "/tokens", "/undo", "y", "/redo", "yes"]
    with ScriptedServer(script) as server:
        finished = astra(astra.workspace, *flags(astra, server), stdin="\r\n".join(lines).encode())
    assert finished.code == 0
    told = [request.json["messages"][-1]["content"] for request in server.requests]
    assert told[0].startswith("<task>\nMake \nfiles\n</task>")
    assert told[3].endswith("not b")
    # Neither an empty line nor a command is a yes, and the command is not lost.
    assert [path.name for path in astra.workspace.iterdir()] == ["a"]
    assert "Tokens in 6 calls" in finished.out
    assert "± a +1 -0 new" in finished.out
    assert "delete  a" in finished.out
    assert r"echo '\x1b[2K' > a" in finished.out
    assert "\x1b" not in finished.out


def test_the_end_of_a_pipe_declines_and_a_failed_task_sets_the_exit_code(astra):
    with ScriptedServer([act("touch a")]) as server:
        finished = astra(*flags(astra, server), stdin=b"Go\n")
    assert finished.code == 3
    assert "Declined: touch a" in finished.out
    assert not any(astra.workspace.iterdir())
    with ScriptedServer(["Hello again."]) as server:
        finished = astra("chat", "--resume", "last", "--base-url", server.url, stdin=b"Hi\n")
    assert finished.code == 0
    assert "> Go" in finished.out
    assert "Hello again." in finished.out


def test_bad_usage_is_refused_before_anything_starts(astra):
    assert "Give the workspace once" in astra(".", "-C", ".").err
    assert astra("nowhere").code == 2
    assert "No model is set" in astra(stdin=b"Hi\n").err
    assert not astra.leftovers()


def test_plain_on_a_terminal(astra):
    script = [act("echo on$((1+1)); sleep 300"), act("touch a"), "Done."]
    with ScriptedServer(script) as server, Terminal(["--plain", *flags(astra, server)], astra.workspace) as terminal:
        terminal.expect("\n> ")
        terminal.type("Wait\r")
        terminal.expect("y = yes")
        terminal.type("\r")
        terminal.expect("│ on2")
        terminal.forget()
        terminal.type("\x03")
        terminal.expect("\n> ")
        terminal.type("Touch\r")
        terminal.expect("y = yes")
        terminal.type("n\r")
        terminal.expect("Done.")
        terminal.type("/exit\r")
        assert terminal.wait() == 0
    assert "was interrupted" in server.requests[1].body.decode()
    assert not any(astra.workspace.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_at_the_prompt_ends_the_chat(astra, number):
    with (
        ScriptedServer(["Hello."]) as server,
        Terminal(["--plain", *flags(astra, server)], astra.workspace) as terminal,
    ):
        terminal.expect("\n> ")
        terminal.forget()
        terminal.type("Hi\r")
        terminal.expect("\n> ")
        terminal.process.send_signal(number)
        assert (terminal.wait(), terminal.is_restored) == (143, True)
        assert terminal.shows("astra resume")
    assert not astra.containers()


def test_ctrl_c_at_the_prompt_with_another_signal_on_its_heels(astra):
    with ScriptedServer([]) as server, Terminal(["--plain", *flags(astra, server)], astra.workspace) as terminal:
        terminal.expect("\n> ")
        for _ in range(10):
            terminal.read(0.05)
            terminal.forget()
            terminal.process.send_signal(signal.SIGSTOP)  # Both signals are then pending when it resumes.
            os.waitid(os.P_PID, terminal.process.pid, os.WSTOPPED)
            for number in (signal.SIGINT, signal.SIGURG, signal.SIGCONT):
                terminal.process.send_signal(number)
            terminal.expect(re.compile(rb"\n> |bug in astra"))
            assert not terminal.shows("bug in astra")
        terminal.type("/exit\r")
        assert terminal.wait() == 0


def test_a_mistyped_number_is_not_sent_to_the_model(astra):
    with ScriptedServer(["Sent."]) as server, Terminal(["--plain", *flags(astra, server)], astra.workspace) as terminal:
        terminal.expect("\n> ")
        terminal.type("/jev\r")
        terminal.expect("Enter for none")
        terminal.forget()
        terminal.type("9\r")
        terminal.expect(re.compile(rb"Enter for none|Sent\."))
        assert server.requests == []
        terminal.type("\r")
        terminal.expect("Jev is off")


def test_a_bug_sets_the_exit_code_of_a_pipe(astra):
    broken = "from astra.frontends.chat.context import ChatContext; ChatContext.request = None"
    astra.COMMAND = (*astra.COMMAND[:2], "-c", f"{broken}; from astra.cli import main; main()")
    with ScriptedServer([]) as server:
        finished = astra(*flags(astra, server), stdin=b"Go\n")
    assert (finished.code, "astra has a bug" in finished.out) == (3, True)


def test_thinking_slow_output_the_bell_and_the_clipboard_in_plain(astra):
    thinks = stream(
        delta(reasoning="**Counting**\n\nMore."), delta("stop", content=act("seq 5000; sleep 300")), "[DONE]"
    )
    with (
        ScriptedServer([thinks, "Hello."]) as server,
        Terminal(["--plain", "-y", *flags(astra, server)], astra.workspace) as terminal,
    ):
        terminal.expect("\n> ")
        terminal.type("Count\r")
        terminal.expect("│ 5000")
        assert (terminal.shows("∴ Counting …"), terminal.shows("More.")) == (True, False)
        terminal.forget()
        terminal.type("\x03")
        terminal.expect("\n> ")
        terminal.type("Hi\r")
        terminal.expect(re.compile("✓ Done · astra · workspace\a\a".encode()))
        terminal.type("/copy\r")
        terminal.expect(re.compile(rb"\x1b]52;c;SGVsbG8u\a"))
        terminal.type("/exit\r")
        assert terminal.wait() == 0
    assert re.findall(rb"\x1b\[(2[23]);2t", terminal.raw) == [b"22", b"23"]
