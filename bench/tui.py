"""How soon the full-screen app takes input, and how soon a key shows while it is busy.

Run it with `python -m bench.tui`. The real command runs on a pseudo-terminal, with the default image and a scripted
model. A time is from writing a key to reading it back, so it leaves out a terminal's own drawing. It exits 1 if the
median start or the 95th percentile of any scene misses its goal.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from astra.agent import transcript
from astra.agent.tools.base import Action
from astra.frontends.evals.scripted_model import Line, Response, ScriptedServer, act, events
from astra.messages import Extra, Message, Result
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.workbench.home import Home
from tests.driver import clean_up
from tests.frontends.chat.terminal import Terminal

START_GOAL, KEY_GOAL = 800, 50
STARTS, KEYS, MESSAGES = 7, 100, 2000
_SCROLLING = "while :; do seq -f line%g 300; sleep 0.01; done"
_PARAGRAPH = "The **parser** drops a token in `split`:\n\n- one\n- two\n\n```python\nparts = line.split(',')\n```\n\n"


@contextmanager
def running(folder: Path, *words: str, script: tuple[Line, ...] = ()) -> Iterator[Terminal]:
    with (
        ScriptedServer(script) as server,
        Terminal(
            ["chat", "-y", "-m", "scripted", "--base-url", server.url, *words], folder, size=(40, 120)
        ) as terminal,
    ):
        yield terminal
        terminal.process.terminate()
        terminal.wait()


def until_shown(terminal: Terminal, key: str) -> float:
    terminal.forget()
    began = time.perf_counter()
    terminal.type(key)
    terminal.expect(key)
    return (time.perf_counter() - began) * 1000


def keys(terminal: Terminal) -> list[float]:
    """Time keys that are nowhere else on the screen. The pauses vary, so as not to keep step with the frames."""
    times = []
    for number in range(KEYS):
        times.append(until_shown(terminal, chr(0x100 + number)))
        terminal.read(0.03 + number % 7 * 0.01)
    return times


def start(folder: Path) -> float:
    with running(folder) as terminal:
        return until_shown(terminal, "Ā")


def long_session(folder: Path) -> list[float]:
    with Home() as home:
        session = home.sessions.new(str(folder))
        messages = [Message(role="system", content="-"), Message(role="user", content="Go", extra=Extra(request="Go"))]
        for step in range(MESSAGES // 2):
            messages.append(Message(role="assistant", content=act(f"echo step{step}", _PARAGRAPH)))
            messages.append(transcript.observation(Action(f"echo step{step}"), Result("some output\n" * 100, 0)))
        session.append(*messages)
    with running(folder, "--resume", session.id) as terminal:
        terminal.expect(f"step{step}")
        return keys(terminal)


def during(folder: Path, reply: Line, sign: str, *words: str) -> list[float]:
    """Time keys while `reply` is being handled, starting once the text `sign` shows."""
    with running(folder, "--timeout", "0", *words, script=(reply,)) as terminal:
        terminal.expect("Ask a question")
        terminal.type("Go\r")
        terminal.expect(sign)
        return keys(terminal)


def endless_reply() -> Iterator[str]:
    while True:
        for word in _PARAGRAPH.split(" "):
            time.sleep(0.004)
            yield from events({"choices": [{"index": 0, "delta": {"content": word + " "}}]})


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="astra-bench-") as name, closing(Engine()) as engine:
        home, folder = Path(name).resolve() / "home", Path(name).resolve() / "workspace"
        folder.mkdir()
        os.environ["ASTRA_HOME"] = str(home)
        images.ensure(engine, None, lambda _: None)
        try:
            starts = [start(folder) for _ in range(STARTS)]
            scenes = {
                f"in a session of {MESSAGES:,} messages": long_session(folder),
                "while `yes` floods": during(folder, act("yes flood$((1+1))"), "flood2"),
                "while output scrolls": during(folder, act(_SCROLLING), "line300", "--max-output", "10000000"),
                "while Markdown streams": during(folder, Response(endless_reply()), "parser"),
            }
        finally:
            clean_up(engine, home)
    print(f"{'Launch to first key shown':<44} median {statistics.median(starts):4.0f} ms, worst {max(starts):4.0f} ms")
    missed = statistics.median(starts) > START_GOAL
    for scene, times in scenes.items():
        median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{'A key ' + scene:<44} median {median:4.0f} ms, 95% {high:4.0f} ms, worst {max(times):4.0f} ms")
        missed |= high > KEY_GOAL
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
