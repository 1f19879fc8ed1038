"""A stand-in for Docker, for tests of the order in which things happen. `test_container_contract.py` keeps it honest.

It isolates nothing: it runs the test's own scripts with the host's sh, in the session's copy. So a script must use
only relative paths. The workspace must not be a git repository, and the run must use neither a setup nor --mount.
"""

import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import pytest

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.messages import Result
from astra.sandbox.engine import client
from astra.sandbox.engine.client import Engine
from astra.sandbox.exec.output import Output
from astra.sandbox.exec.piped_program import MissingProgramError
from astra.sandbox.exec.scripts import script as script_text
from astra.sandbox.facts import Facts
from astra.settings import Settings
from astra.workbench import assemble
from astra.workbench.home import Home

_EDIT_ALIAS = """alias astra-edit='sh -c "$edit_program" astra-edit'"""


class _ProcessGroup:
    """A script and all that it starts. The shell is reaped only by `kill`, so no other group can take its id."""

    def __init__(self, script, folder, env):
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        self._alive, inherited = os.pipe()  # This reaches its end once every process of the group has gone.
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", script],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            pass_fds=[inherited],
            start_new_session=True,
        )
        os.close(inherited)

    def exit_status(self):
        ended = os.waitid(os.P_PID, self._shell.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended and ended.si_status + (0 if ended.si_code == os.CLD_EXITED else 128)

    def has_ended(self, timeout=0):
        poll = select.poll()
        poll.register(self._alive)
        return bool(poll.poll(timeout * 1000))

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.wait()
        assert self.has_ended(timeout=30), "A process has left its group, which the fake container cannot follow."
        os.close(self._alive)
        self.output.close()


class _FakePipe:
    """A `Pipe` to a process of the host's."""

    def __init__(self, command, folder, env):
        self._socket, theirs = socket.socketpair()
        self._errors, self.is_closed = tempfile.TemporaryFile(), False  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                command, cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=self._errors, start_new_session=True
            )

    @property
    def last_errors(self):
        return os.pread(self._errors.fileno(), 1000, 0).decode()

    def send(self, data):
        with suppress(OSError):
            return not self._socket.sendall(data)
        return False

    def receive(self):
        with suppress(OSError):
            return self._socket.recv(1 << 18)
        return b""

    def close(self):
        self.is_closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def kill(self):
        self.close()
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def remove(self):
        self.kill()
        self._socket.close()
        self._errors.close()


class FakeContainer:
    """A `SessionContainer` without installs, terminals, images, or files outside the workspace."""

    facts = Facts("Fake Linux", "tester", [])
    kept_bytes = 0

    def __init__(self, parts):
        self._workspace, self._spec = parts.workspace, parts.spec
        self.services, self.user = parts.settings.service, parts.spec.user
        self.is_running, self.restarts, self._groups = False, 0, []
        self.has_unrecorded_changes, self._pipes = False, []

    def start(self, cancel, on_facts):
        self._start(cancel, is_restart=False)
        on_facts(self.facts)

    def revive(self):
        return "" if self.is_running else self.restart("it had stopped answering")

    def restart(self, reason):
        self.stop()
        self.restarts += 1
        self._start(Cancel(), is_restart=True)
        return f"The sandbox was restarted because {reason}. Files are kept, but background jobs have ended."

    def execute(self, script, timeout, cancel, show, max_output):
        group, output = self._spawn(script), Output(max_output or self._spec.max_output, show, self._spec.redactor)
        deadline, read = timeout and time.monotonic() + timeout, 0
        while True:
            status = group.exit_status()
            while data := os.pread(group.output.fileno(), 1 << 20, read):
                read += len(data)
                output.feed(data)
            if not self.is_running:
                return Result(output.finish(), -1, self.restart("it died"))
            if status is not None:
                return Result(output.finish(), status)
            if cancel.reason or (deadline and time.monotonic() > deadline):
                self._groups.pop().kill()
                cause = "was interrupted" if cancel.reason else f"timed out after {timeout:g} seconds"
                return Result(output.finish(), -1, f"The action {cause}, and all that it started was killed.")
            time.sleep(0.001)

    def spawn(self, command, env, folder):
        if not shutil.which(command[0], path=os.defpath):
            raise MissingProgramError
        self._pipes.append(_FakePipe(command, self._workspace.root, {"PATH": os.defpath, **env}))
        return self._pipes[-1]

    def query(self, command):
        return self.execute(command, 10, Cancel(), discard, 0).output

    def save_output(self, data):
        return None

    def has_jobs(self):
        return not all(group.has_ended() for group in self._groups)

    def end_jobs(self):
        had_jobs = self.has_jobs()
        while self._groups:
            self._groups.pop().kill()
        return had_jobs

    def take_delta(self):
        self.has_unrecorded_changes = False

    def mark_unrecorded(self):
        self.has_unrecorded_changes = True

    def stop(self):
        self.end_jobs()
        while self._pipes:
            self._pipes.pop().remove()
        self.is_running = False

    def crash(self):
        """Act as if the container had been killed from outside. Any thread may call this."""
        self.is_running = False

    def _start(self, cancel, *, is_restart):
        self._workspace.prepare_mounts(cancel, is_restart=is_restart)
        self.is_running = True
        self._workspace.attach(self)
        for command in self.services:
            self._spawn(command)

    def _spawn(self, script):
        if "astra-edit" in script:
            script = f"edit_program={shlex.quote(script_text('astra-edit'))}\n{_EDIT_ALIAS}\n{script}"
        self._groups.append(group := _ProcessGroup(script, self._workspace.root, {"PATH": os.defpath}))
        return group


@pytest.fixture
def fake_containers(monkeypatch):
    """Give every session in this process a fake container, and an engine that holds nothing. It lists the fakes."""
    made = []
    api = SimpleNamespace(
        api_version="fake",
        negotiate=dict,
        info=lambda: {"OSType": "linux"},
        inspect_image=lambda _: {"Id": "sha256:fake"},
        containers=lambda **_: [],
        images=lambda **_: [],
        volumes=lambda _: {"Volumes": []},
        send=discard,
        close=discard,
    )
    monkeypatch.setattr(client, "_Client", lambda *_, **__: api)
    monkeypatch.setattr(assemble, "DockerContainer", lambda parts: made.append(FakeContainer(parts)) or made[-1])
    yield made
    for container in made:
        container.stop()


@pytest.fixture
def folder(tmp_path):
    """The user's folder."""
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


@contextmanager
def open_workbench(folder, emit=discard, **settings):
    """Give a new session's workbench, not yet started. It is on Docker unless `fake_containers` is in use."""
    with ExitStack() as stack:
        home = stack.enter_context(Home())
        session = home.sessions.new(str(folder))
        stack.enter_context(home.sessions.claim(session.id))
        context = assemble.RunContext(home, stack.enter_context(closing(Engine())), emit)
        yield stack.enter_context(closing(assemble.assemble(context, session, Settings(setup="none", **settings))))


@pytest.fixture
def fake_workbench(fake_containers, folder):
    """A real, started workbench on `folder`, whose container is `fake_containers[0]`."""
    with open_workbench(folder) as workbench:
        workbench.start(Cancel()).result()
        workbench.describe(Cancel())
        yield workbench
