"""Driving the `astra` command as a user does, against a scripted model on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from signal import SIGKILL

from docker.errors import APIError

from astra.agent.parse.actions import SENTINEL
from astra.errors import SandboxError
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.sandbox.engine.container import Container

KEY = "sk-test-0123456789abcdef"
SUBMIT = act(f"echo {SENTINEL}; echo All done.")
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


@dataclass
class Finished:
    code: int
    out: str
    err: str
    requests: list

    def seen(self, reply):
        """What the model was told in answer to its reply of that number, counted from 1."""
        assert len(self.requests) > reply, f"The run ended after {len(self.requests)} model calls:\n{self.err}"
        return self.requests[reply].json["messages"][-1]["content"]

    @property
    def all_seen(self):
        return "\n".join(message["content"] or "" for request in self.requests for message in request.json["messages"])


class Astra:
    """One user, with a home and a workspace. Runs use `image` unless told otherwise.

    With a `fork_server`, commands start from that, unless a test gives its own `COMMAND`, input or Python settings.
    """

    COMMAND = (sys.executable, "-P", "-m", "astra")

    def __init__(self, engine, home, workspace, image, fork_server=None):
        self.engine, self.home, self.workspace, self.image = engine, home, workspace, image
        self.env = {"ASTRA_GATEWAY_API_KEY": KEY}
        self.process, self.patience, self._fork_server = None, 300, fork_server

    def __call__(self, *words, stdin=None):
        """Run any command. Unless `stdin` is given, standard input is an open and silent pipe."""
        words, (reader, writer) = [*map(str, words)], os.pipe()
        is_special = "COMMAND" in vars(self) or any(name.startswith(_READ_AT_START) for name in self.env)
        with open(writer, "wb"), open(reader, "rb") as silent:
            if self._fork_server and stdin is None and not is_special:
                out, err = self._forked(words, silent)
            else:
                out, err = self._spawned(words, silent if stdin is None else subprocess.PIPE, stdin)
        assert b"Traceback (most recent call last)" not in err.replace("│ Traceback".encode(), b""), err.decode()
        return Finished(self.process.returncode, out.decode(errors="replace"), err.decode(errors="replace"), [])

    def _forked(self, words, stdin):
        with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
            self.process = self._fork_server.start(words, self.workspace, os.environ | self.env, (stdin, out, err))
            with closing(self.process):
                self.process.wait(self.patience)
            out.seek(0)
            err.seek(0)
            return out.read(), err.read()

    def _spawned(self, words, stdin, data):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen([*self.COMMAND, *words], cwd=self.workspace, env=os.environ | self.env, **pipes)
        with self.process:
            try:
                return self.process.communicate(data, timeout=self.patience)
            finally:
                self.process.kill()

    def scripted(self, words, replies):
        """Run a command with a model that gives `replies` and then submits."""
        with ScriptedServer([*replies, *[SUBMIT] * 4]) as server:
            finished = self(*words, "--base-url", server.url)
        finished.requests = server.requests
        return finished

    def run(self, *replies, flags=(), image=None):
        return self.scripted(
            ["sandbox", "-t", "Do it.", "-m", "scripted", "--image", image or self.image, *flags], replies
        )

    def resume(self, *replies, flags=(), session="last"):
        return self.scripted(["resume", session, *flags], replies)

    def in_copy(self, name):
        """The path of a file in a session's copy, or None. The user's folder gets it only once the action has ended."""
        copies = [*self.home.glob("workspaces/*/copies/*/copy"), *self.home.glob("state/*/copy")]
        return next((copy / name for copy in copies if os.path.lexists(copy / name)), None)

    def wait_for(self, name, seconds=60):
        """Wait until an action has made a file, and return its path: in a copy, or in the workspace with --mount."""
        deadline, mounted = time.monotonic() + seconds, self.workspace / name
        while not (path := self.in_copy(name) or (os.path.lexists(mounted) and mounted)):
            assert time.monotonic() < deadline, f"No action made {name}."
            time.sleep(0.01)
        return path

    def kill_when(self, name, *replies, signal=SIGKILL, flags=()):
        """Start a run, and signal it once an action has made a file of that name."""

        def wait():
            try:
                self.wait_for(name)
            finally:
                self.process.send_signal(signal)

        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(wait)
            finished = self.run(*replies, flags=flags)
        waiting.result()
        return finished

    def sessions(self):
        return json.loads(self("sessions", "list", "--json").out)

    def trajectory(self, session="last"):
        return json.loads(self("sessions", "show", session, "--json").out)

    def write(self, files):
        for name, text in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)

    def commit(self, files):
        self.write(files)
        git(self.workspace, "init", "-qb", "main")
        git(self.workspace, "add", "-A")
        git(self.workspace, "commit", "-qm", "Start")

    def containers(self, *, stopped=False):
        return [row["Id"] for row in self.engine.api.containers(all=stopped, filters=_ours(self.home))]

    def leftovers(self):
        """All that the engine holds for this home."""
        api, ours = self.engine.api, _ours(self.home)
        volumes = [volume["Name"] for volume in api.volumes(ours)["Volumes"] or []]
        return self.containers(stopped=True) + api.images(all=True, quiet=True, filters=ours) + volumes


def git(folder, *words):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "safe.directory=*"]
    return subprocess.run(["git", *settings, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def clean_up(engine, home):
    """Remove what the engine holds for one test's home."""
    api, ours = engine.api, _ours(home)
    for container in api.containers(all=True, filters=ours):
        with suppress(SandboxError):
            Container(engine, container["Id"]).remove()
    for image in api.images(all=True, quiet=True, filters=ours):
        with suppress(APIError):
            api.remove_image(image, force=True)
    for volume in api.volumes(ours)["Volumes"] or []:
        with suppress(APIError):
            api.remove_volume(volume["Name"])


def _ours(home):
    return {"label": f"astra.home={home}"}
