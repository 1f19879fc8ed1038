"""A scripted model that many tasks can share, and a small image with a repository in it."""

import io
import json
import re
import shutil
import subprocess
import tarfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from astra.frontends.evals.scripted_model import ScriptedServer, act, say
from tests.driver import SUBMIT, git


class Model(ScriptedServer):
    """A model that takes its script from the task's text: it runs each `[[command]]` there, and then submits."""

    request_queue_size = 256

    def __init__(self, intercept=lambda request: None, **usage):
        super().__init__(())
        self._intercept, self._usage = intercept, usage

    def answer(self, request):
        self.requests.append(request)
        commands, done = script_of(request), steps_done(request)
        return self._intercept(request) or say(act(commands[done]) if done < len(commands) else SUBMIT, **self._usage)

    def seen(self):
        return "\n".join(message["content"] for request in self.requests for message in request.json["messages"])


def script_of(request):
    return re.findall(r"\[\[(.*?)\]\]", request.json["messages"][1]["content"], re.DOTALL)


def steps_done(request):
    return sum(message["role"] == "assistant" for message in request.json["messages"])


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Batch:
    """Runs `astra batch`, with its tasks file and its results beside the workspace."""

    def __init__(self, astra):
        self.astra = astra
        self.file = astra.workspace.parent / "tasks.jsonl"
        self.folder = astra.workspace.parent / "tasks.results"

    def __call__(self, rows, *flags, model=None):
        write_lines(self.file, rows)
        with model or Model() as self.model:
            words = ["-m", "scripted", "--base-url", self.model.url, "--image", self.astra.image]
            return self.astra("batch", self.file, *words, *flags)

    @property
    def results(self):
        rows = read_lines(self.folder / "results.jsonl")
        assert len(rows) == len({row["id"] for row in rows}), "A task has two results."
        return {row["id"]: row for row in rows}

    def patch(self, task):
        return (self.folder / self.results[task]["patch"]).read_text()


@contextmanager
def instance_image(engine, busybox_image, repository):
    """Build an image like SWE-bench's, with a repository in /testbed and a tool only ~/.bashrc puts on the PATH."""
    git(repository, "init", "-qb", "main")
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Start")
    (repository / "setup.cfg").write_text("Edited when the image was built.\n")
    texts = {
        "root/.bashrc": '[ -z "$PS1" ] && return\necho Welcome\nexport PATH=/opt/env/bin:$PATH\n',
        "opt/env/bin/greet": "#!/bin/sh\ncat /testbed/greeting.txt\n",
    }
    programs = [shutil.which("git"), shutil.which("bash")]
    libraries = set(re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True)))
    container = engine.api.create_container(busybox_image, ["sh"])
    buffer = io.BytesIO(b"".join(engine.api.export(container)))
    engine.api.remove_container(container)
    with tarfile.open(fileobj=buffer, mode="a") as tar:
        tar.add(repository, "testbed")
        for path in libraries:
            tar.add(Path(path).resolve(), path)
        for path in programs:
            tar.add(Path(path).resolve(), f"bin/{Path(path).name}")
        for path, text in texts.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    name = f"astra-instance:{uuid.uuid4().hex[:8]}"
    engine.api.import_image_from_data(buffer.getvalue(), *name.split(":"))
    try:
        yield name
    finally:
        engine.api.remove_image(name, force=True)
