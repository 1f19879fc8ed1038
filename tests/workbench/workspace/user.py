"""A user who works in their folder while a sandbox is open on it."""

import os
import time
from contextlib import contextmanager

from astra.api import open_sandbox
from astra.base.threads import background
from astra.events import Notice
from astra.frontends.evals.scripted_model import act

SECRET = "private-text"
LINES = "".join(f"{n}\n" for n in range(20))
MORE = ["-t", "More.", "-m", "scripted"]


class Sandbox:
    """Calling it runs a script, and gives the output once the changes have crossed."""

    def __init__(self, manual, events):
        self.id, self.copy, self._manual, self._events = manual.session.id, manual.workbench.root, manual, events

    def __call__(self, script):
        return self._manual.run(script).output

    @property
    def notices(self):
        return "\n".join(event.text for event in self._events if isinstance(event, Notice))


@contextmanager
def opened(astra, **settings):
    """The Python API's sandbox, which costs less than a run of the command."""
    events = []
    with open_sandbox(astra.workspace, on_event=events.append, **{"image": astra.image, **settings}) as manual:
        yield Sandbox(manual, events)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)


def names(folder):
    """Every path in it, apart from git directories."""
    paths = (path.relative_to(folder) for path in folder.rglob("*"))
    return sorted(path.as_posix() for path in paths if ".git" not in path.parts)


def texts(folder):
    """Every regular file in it by path, apart from git directories."""
    found = {name: folder / name for name in names(folder)}
    return {name: path.read_text() for name, path in found.items() if path.is_file() and not path.is_symlink()}


def save(astra, files):
    """Write each file as an editor does, by renaming a draft over it."""
    for name, text in files.items():
        (astra.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (draft := astra.workspace.parent / "draft").write_text(text)
        draft.replace(astra.workspace / name)


def after(work, script):
    """A reply for which the model thinks just long enough for the user to do `work`."""
    return lambda _: (work(), act(script))[1]


def beside(astra, work, script):
    """A reply whose action runs `script`, and then lasts until the user has done `work`."""

    def pauses():
        return [*astra.home.glob("workspaces/*/copies/*/copy/.pause"), *astra.workspace.glob(".pause")]

    def user():
        until(pauses)
        try:
            work()
        finally:
            pauses()[0].unlink()

    def reply(_):
        background(user)
        return act(f"{script}; touch .pause; while [ -e .pause ]; do sleep 0.02; done")

    return reply


def changed_paths(astra, session="last"):
    """Those that `astra diff` shows in full."""
    lines = astra("diff", session).out.splitlines()
    return [line.rpartition(" b/")[2] for line in lines if line.startswith("diff --git")]


def files_holding(text, folder):
    files = (path for path in folder.rglob("*") if path.is_file() and os.access(path, os.R_OK))
    return [path for path in files if text.encode() in path.read_bytes()]
