"""What happens to the user's folder and the sandbox's background jobs during a chat in the plain REPL."""

import json
import re

import pytest

from astra.agent.parse.actions import SENTINEL
from astra.base.threads import background
from astra.frontends.evals.scripted_model import ScriptedServer, act
from tests.clashes import CLASHING, clash
from tests.frontends.chat.terminal import Terminal

pytestmark = pytest.mark.usefixtures("image")  # The network relay runs on the default image.

PLAN = act(f"echo {SENTINEL}; echo '{json.dumps({'goal': 'Make a', 'steps': [{'action': 'Touch it'}]})}'")
PROMPT = re.compile(rb"/workspace ?[$#] ")


def chat(astra, lines, script, *flags):
    with ScriptedServer(script) as server:
        words = ["-y", "-m", "scripted", "--base-url", server.url, "--image", astra.image, *flags]
        finished = astra(*words, stdin="\n".join(lines).encode())
    finished.requests = server.requests
    return finished


def test_a_redo_takes_back_an_undo_beside_a_service(astra):
    service = "trap 'echo down >> log; exit' TERM; while :; do echo up >> log; usleep 20000; done"
    script = [act("echo 1 > a"), "Done.", "Hello."]

    done = chat(astra, ["Go", "/undo", "y", "/redo", "y"], script, "--service", service)

    assert re.findall(r'(Took|Brought) back "Go"', done.out) == ["Took", "Brought"], done.out
    assert (astra.workspace / "a").read_text() == "1\n"


def test_jobs_outlast_plan_mode_and_a_declined_undo_or_rewind(astra):
    script = [act("touch a; sleep 987 &"), "Done.", act("touch early"), PLAN, act("pidof sleep > b"), "Built."]

    done = chat(astra, ["Go", "/undo", "n", "/rewind 0", "n", "/plan", "Think", "/build"], script)

    assert (done.code, done.out.count("Nothing was changed.")) == (0, 2), done.out
    assert sorted(path.name for path in astra.workspace.iterdir()) == ["a", "b"]
    assert (astra.workspace / "b").read_text().strip().isdecimal()


def test_a_clash_is_reported_and_the_chat_goes_on(astra):
    astra.write({"a.txt": "start\n"})
    editing = background(clash, astra)

    done = chat(astra, ["Go", "Again"], [act(CLASHING), "Done.", act("echo more >> a.txt"), "Mended."])

    editing.result()
    assert "! You and the agent both changed a.txt" in done.out.partition("> Again")[0]
    assert "both changed" not in done.out.partition("> Again")[2]
    assert "clashed with the user's own" in done.seen(1)
    assert (done.code, (astra.workspace / "a.txt").read_text()) == (0, "user\nmore\n")


@pytest.mark.slow
def test_a_shells_changes_reach_the_folder_while_it_is_open_even_in_plan_mode(astra):
    def use_the_shell(terminal, name):
        terminal.expect(PROMPT)
        terminal.type(f"touch {name} /tmp/{name}; ls /tmp | tr a-z A-Z\r")
        terminal.until((astra.workspace / name).exists)
        terminal.expect("FIRST")
        terminal.type("exit\r")

    with ScriptedServer([PLAN]) as server:
        words = ["--plain", "--plan", "-y", "-m", "scripted", "--base-url", server.url, "--image", astra.image]
        with Terminal(words, astra.workspace) as terminal:
            terminal.expect("\n> ")
            terminal.type("Think\r")
            terminal.expect("The plan is ready")
            terminal.type("/shell\r")
            use_the_shell(terminal, "first")
            terminal.expect("The shell exited")
            terminal.type("/exit\r")
            assert terminal.wait() == 0
    with Terminal(["shell", "last"], astra.workspace) as terminal:
        use_the_shell(terminal, "second")
        assert terminal.wait() == 0
    assert re.findall("first|second", astra("diff", "last", "--stat").out) == ["first", "second"]
    assert not astra.containers()
