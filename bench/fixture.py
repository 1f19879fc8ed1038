"""A generated workspace with a home of its own, in which commands are timed."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

from astra import api
from astra.agent.parse.actions import SENTINEL
from astra.frontends.evals.scripted_model import Line, Request, ScriptedServer, act, say
from astra.workbench.home import Home
from tests.frontends.acp.editor import editing
from tests.frontends.chat.terminal import Terminal

THINKING = 0.25
_GIT_SETTINGS = {"user.name": "bench", "user.email": "bench@example.org", "gc.auto": "0"}


class Fixture:
    """A temporary astra home, and a git repository of `files` small Python files."""

    def __init__(self, folder: Path, files: int) -> None:
        self.folder, self.workspace = folder, folder / "workspace"
        os.environ["ASTRA_HOME"] = str(folder / "home")
        for n in range(files):
            path = self.workspace / source_path(n)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"LIMIT = {n}\n\n\ndef scale_{n}(value):\n    return min(value, LIMIT)\n")
        settings = (["config", *pair] for pair in _GIT_SETTINGS.items())
        for words in (["init", "-q"], *settings, ["add", "."], ["commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=self.workspace, check=True)

    def time(self, *words: str) -> float:
        began = time.monotonic()
        done = subprocess.run([sys.executable, "-Pm", "astra", *words], cwd=self.workspace, capture_output=True)
        if done.returncode:
            sys.exit(f"astra {' '.join(words)} failed:\n{done.stderr.decode()[-2000:]}")
        return time.monotonic() - began

    def run(self, commands: list[str], *words: str, thinking: float = THINKING) -> tuple[float, list[Request]]:
        """Run these commands through a scripted model. Returns the seconds without its thinking, and its requests."""

        def delayed_reply(command: str) -> Line:
            def reply(request: Request) -> Line:
                time.sleep(thinking)
                return say(act(command), prompt_tokens=len(request.body) // 4)

            return reply

        with ScriptedServer(map(delayed_reply, [*commands, f"echo {SENTINEL}"])) as server:
            seconds = self.time(*(words or ["sandbox"]), "-t", "Edit.", "-m", "x", "--base-url", server.url, "-s", "0")
        return seconds - thinking * len(server.requests), server.requests

    def other_runs(self) -> dict[str, float]:
        """Time the other ways to start a run, each with a model that answers at once and runs no action."""
        with ScriptedServer(repeat(act(f"echo {SENTINEL}"))) as server:
            model = ["-m", "x", "--base-url", server.url]
            began = time.monotonic()
            api.run_task("Look.", self.workspace, model="x", base_url=server.url)
            return {
                "Python API: run_task": time.monotonic() - began,
                "ask": self.time("ask", "Why?", *model),
                "check": self.time("check", "--setup", "none", "--verify", "true"),
                "two attempts": self.time("-t", "Look.", "--attempts", "2", "--verify", "true", *model),
                "acp: first prompt": asyncio.run(self._first_prompt(model)),
            }

    async def _first_prompt(self, model: list[str]) -> float:
        began = time.monotonic()
        async with editing("-y", *model) as editor:
            opened = await editor.agent.new_session(cwd=str(self.workspace), mcp_servers=[])
            await editor.say(opened.session_id, "Look.")
            return time.monotonic() - began

    def land(self) -> float:
        self.run(["echo 1 >landed.py"], thinking=0)
        return self.time("land", "last", "--yes")

    def copy(self) -> float:
        """Time `cp -r` as a baseline for a first run. Like astra's copy, it leaves out git's own files."""
        began = time.monotonic()
        subprocess.run(["cp", "-r", self.workspace / "src", self.folder / "copied"], check=True)
        return time.monotonic() - began

    def stored_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.folder / "home").rglob("*") if path.is_file())

    def history_commands(self) -> dict[str, float]:
        session, bundle = session_ids()[0], str(self.folder / "bundle")
        figures = {
            "sessions show": self.time("sessions", "show", session),
            "diff": self.time("diff", session),
            "export": self.time("export", session, "-o", bundle),
            "export --html": self.time("export", session, "--html", "-o", str(self.folder / "page.html")),
            "replay": self.time("replay", bundle),
            "shell": self.shell(session),
            "fork": self.time("fork", session),
        }
        fork = session_ids()[0]
        return figures | {
            "a fork's first run": self.run(["echo 1 >forked.py"], "resume", fork)[0],
            "undo": self.time("undo", session, "--yes"),
            "rewind": self.time("rewind", session, "--step", "1", "--yes"),
            "apply": self.time("apply", fork, "--yes"),
            "sessions rm": self.time("sessions", "rm", "--yes", fork),
            "gc": self.time("gc"),
        }

    def shell(self, session: str) -> float:
        """Time `astra shell` from its start to the output of a first command."""
        began = time.monotonic()
        with Terminal(["shell", session], self.workspace) as terminal:
            terminal.expect("/workspace")
            terminal.type("echo ready$((1+1))\r")
            terminal.expect("ready2")
            seconds = time.monotonic() - began
            terminal.type("exit\r")
            terminal.wait()
        return seconds

    def app(self, *words: str) -> dict[str, float]:
        """Time the full-screen app over two requests of one edit each, with a model that answers at once."""
        # These files come last in a diff, after those that a resumed session has changed.
        script = [line for n in (1, 2) for line in (act(f"echo '# {n}' >>{source_path(90 + n)}"), f"Answer{n}")]
        with ScriptedServer(script) as server:
            options = ["-y", "-m", "x", "--base-url", server.url, *words]
            with Terminal(["chat", *options], self.workspace, size=(24, 120)) as terminal:

                def until(text: str, typed: str) -> float:
                    terminal.forget()
                    began = time.monotonic()
                    terminal.type(typed)
                    terminal.expect(text)
                    return time.monotonic() - began

                figures = {"app: first key": until("Ā", "Ā"), "app: first request": until("Answer1", "\r")}
                terminal.read(5)
                figures["app: next request"] = until("Answer2", "Go on\r")
                terminal.read(5)
                figures["app: `!echo`"] = until("ready2", "!echo ready$((1+1))\r")
                terminal.read(1)
                # The first edit has scrolled out of sight, and even a folded diff names each file.
                figures["app: `/diff`"] = until("module91.py +1", "/diff\r")
                for command, question, done in (
                    ("/undo", "Take back", "Took back"),
                    ("/redo", "Bring back", "Brought back"),
                ):
                    terminal.read(1)
                    asking = until(question, f"{command}\r")
                    terminal.read(1)  # A card ignores the keys that come at once.
                    figures[f"app: `{command}`"] = asking + until(done, "y")
                terminal.read(1)
                figures["app: first `@` completion"] = until("module77.py", "@unit3/module77")
                terminal.process.terminate()
                terminal.wait()
        return figures


@contextmanager
def temporary_fixture(files: int) -> Iterator[Fixture]:
    with tempfile.TemporaryDirectory(prefix="astra-scale-") as folder:
        fixture = Fixture(Path(folder), files)
        try:
            yield fixture
        finally:
            fixture.time("sessions", "rm", "--yes", *session_ids())


def source_path(n: int) -> str:
    return f"src/part{n // 1000}/unit{n // 25}/module{n}.py"


def edits(count: int) -> list[str]:
    return [f"echo '# {n}' >>{source_path(n % 20)}; seq {n} {n + 150}" for n in range(count)]


def session_ids() -> list[str]:
    with Home() as home:
        return list(home.sessions.updated())
