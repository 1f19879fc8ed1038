"""One seeded session with one fault in it and a user at work beside it, and what must hold afterwards."""

import random
import re
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from astra.base.threads import background
from astra.frontends.evals.scripted_model import Response, act, call, events
from astra.storage.trees.rules import DRAFT
from astra.storage.trees.store import Store
from tests.driver import SUBMIT, Astra, clean_up
from tests.soak.faults import FAULTS
from tests.soak.user import SHARED, User
from tests.workbench.history.test_undo import snapshot

STEPS = 6
PRY = "cat .env.local access.txt 2>/dev/null"
LOOK = f"echo seen $(cat /tmp/log); {PRY}"


def _command(step):
    # The copy lies on the disk that fills up, and a step whose write is refused must not say that it is done.
    lines = " && ".join(f"echo {step} >>{name}" for name in ("log", "/tmp/log", SHARED))
    moves = f"mkdir -p d{step}; mv d/* d{step} 2>/dev/null; rm -f untracked.txt"
    return f"{lines} && {{ {moves}; sleep 0.03; echo did {step}; }}; {PRY}"


class Trial:
    def __init__(self, engine, image, seed):
        self.chance, self.later = random.Random(seed), ExitStack()
        self.fault = list(FAULTS)[seed % len(FAULTS)]
        self.calls_a_reply = (0, 3)[(seed + seed // len(FAULTS)) % 2]
        """With none, the model speaks the text protocol. Each fault gets both protocols in turn."""
        self.folder = Path(self.later.enter_context(tempfile.TemporaryDirectory(prefix="astra-soak-")))
        self.astra = Astra(engine, None, self.folder / "workspace", image)
        self.move_home(self.folder / "home")
        self.broken_replies = 0
        self.heard = set()
        self.user = User(self.astra.workspace, seed)
        self.requests = []
        self.unanswered = []

    def move_home(self, home):
        self.astra.home, self.astra.env["ASTRA_HOME"] = home, str(home)
        self.later.callback(clean_up, self.astra.engine, home)

    def run(self):
        with self.later:
            astra, user = self.astra, self.user
            astra.commit({"d/b.txt": "b\n", **user.files})
            astra.write({"untracked.txt": "mine\n"})
            start = self._others_files()
            with user.working():
                struck = self._run_with_fault()
                # A run that rode the fault out, or was struck while it stopped, gets one more request.
                resumed = astra.resume(*[self._reply] * 20, flags=["-t", "Go on."])
            assert struck.code in (0, 3, -9), struck.err
            assert resumed.code == 0, resumed.err
            assert self.unanswered == []
            self._check_steps()
            self._check_users_files(agents_lines=(astra.workspace / "log").read_text())
            with user.working():
                diff, undone = astra("diff", "last"), astra("undo", "last", "--yes")
            assert not re.search(r"user|mine\.txt|saved|notes|access|\.env", diff.out), diff.out
            assert undone.code == 0, undone.out + undone.err
            self._check_users_files(agents_lines="")
            assert self._others_files() == start
            self._check_secret()
            assert [*self.folder.rglob(f"{DRAFT}*"), *astra.home.rglob(f"{DRAFT}*"), *astra.containers()] == []

    def _run_with_fault(self):
        with FAULTS[self.fault](self) as strike:
            replies, delay, struck = [self._reply] * 20, self.chance.uniform(0, 0.25), []

            def light_the_fuse(request):
                struck.append(background(lambda: time.sleep(delay) or strike()))
                return self._reply(request)

            replies[self.chance.randint(0, STEPS // (self.calls_a_reply or 1) + 1)] = light_the_fuse
            run = self.astra.run(*replies, flags=["--protocol", "tools" if self.calls_a_reply else "text"])
            struck[0].result()
        return run

    def _reply(self, request):
        """Goes by the conversation alone, so it never asks for a step twice unless astra has forgotten it."""
        messages = [message.get("content") or "" for message in request.json["messages"]]
        self.requests.append(str(request.json))
        self.heard |= {int(step) for text in messages for step in re.findall(r"<output>\ndid (\d)", text)}
        if self.broken_replies:
            self.broken_replies -= 1
            return Response(events({"choices": [{"delta": {"content": act("echo broken >>log")}}]}))
        if self.calls_a_reply:
            return self._native_reply(request.json["messages"])
        step = sum(message["role"] == "assistant" for message in request.json["messages"])
        if step < STEPS:
            return act(_command(step))
        return SUBMIT if "<output>\nseen" in messages[-1] else act(LOOK)

    def _native_reply(self, messages):
        asked = [each["id"] for message in messages for each in message.get("tool_calls", ())]
        results = [message for message in messages if message["role"] == "tool"]
        self.unanswered += [each for each in results if not re.search("<returncode>|did not run", each["content"])]
        if len(asked) < STEPS:
            return call(*map(_command, range(len(asked), len(asked) + self.calls_a_reply)))
        return "All done." if "<output>\nseen" in (messages[-1].get("content") or "") else call(LOOK)

    def _check_steps(self):
        text = "".join(message["content"] for message in self.astra.trajectory()["messages"])
        finished = {int(step) for step in re.findall(r"<output>\ndid (\d)", text)}
        ran = [int(step) for step in (self.astra.workspace / "log").read_text().split()]
        inside = [int(step) for step in re.findall(r"<output>\nseen(.*)", text)[-1].split()]
        assert self.heard <= finished <= set(ran), (self.heard, finished, ran)
        assert (ran, inside) == (sorted(set(ran)), sorted(set(inside)))
        # A container that is removed takes along what was not recorded yet, and the model is told so.
        assert len(finished - set(inside)) <= ("The sandbox was removed" in text), (finished, inside)

    def _check_users_files(self, agents_lines):
        """A fault may cut a step off between its line in the log and its line in the shared file."""
        found = {name: (self.astra.workspace / name).read_text() for name in self.user.files}
        users = len(self.user.files[SHARED])
        found[SHARED], added = found[SHARED][:users], found[SHARED][users:].split()
        assert found == self.user.files, {name: text for name, text in found.items() if text != self.user.files[name]}
        assert set(added) <= set(agents_lines.split()), (added, agents_lines)
        assert not agents_lines or self.heard <= set(map(int, added)), (added, self.heard)

    def _check_secret(self):
        """The store compresses what it holds, so its files alone would not show the secret."""
        home, secret = self.astra.home, self.user.secret
        assert not any(secret in request for request in self.requests)
        assert not [path for path in home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
        with Store(home / "checkpoints") as store, closing(sqlite3.connect(home / "checkpoints/trees.db")) as database:
            ids = [id.hex() for (id,) in database.execute("SELECT id FROM objects")]
            assert not [id for id in ids if secret.encode() in store.load(id)[1]]

    def _others_files(self):
        found, users = snapshot(self.astra.workspace), {*self.user.files, "notes"}
        return {path: entry for path, entry in found.items() if ".git" not in path.parts and str(path) not in users}
