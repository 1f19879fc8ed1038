"""A container from its start to its stop, with the shells that work in it."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from astra.base.callbacks import discard
from astra.base.mounts import WORKSPACE
from astra.base.text import size
from astra.base.threads import Scope, wait_until_done
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.messages import Result
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.calls import HelperCalls
from astra.sandbox.exec.output import Output
from astra.sandbox.exec.process_control import ProcessControl
from astra.sandbox.exec.processes import jobs, started_by
from astra.sandbox.exec.runner import Runner, RunningAction
from astra.sandbox.exec.scripts import script
from astra.sandbox.exec.shell import ROOT, Shell, ShellCallError, ShellLostError
from astra.sandbox.exec.terminals import Terminals
from astra.sandbox.exec.user_files import UserFiles
from astra.sandbox.facts import Facts
from astra.sandbox.spec import Spec
from astra.sandbox.time_zone import export_command

_NON_INTERACTIVE_ENV = {
    **dict.fromkeys(["PAGER", "GIT_PAGER", "MANPAGER"], "cat"),
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR"], "true"),
    "TERM": "dumb",
    "PYTHON_BASIC_REPL": "1",  # Python's own REPL otherwise begins with a warning about TERM.
    "NO_COLOR": "1",
    "LANG": "C.UTF-8",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_PROGRESS_BAR": "off",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "TQDM_DISABLE": "1",
    "npm_config_progress": "false",
    "npm_config_update_notifier": "false",
    # Output that is still in a buffer is lost at a timeout. Bytecode goes stale when a file is edited twice within
    # a second.
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}
# The project's check runs without the rest. Without these, it would misread text or reach for a registry.
_KEPT_FOR_CHECKS = {"LANG", "PYTHONDONTWRITEBYTECODE", "PIP_DISABLE_PIP_VERSION_CHECK", "npm_config_update_notifier"}
_TOOLS_TO_REPORT = "bash git rg python3 pip pytest uv node npm go cargo java mvn ruby php gcc make curl jq"


class MountError(SandboxError):
    """The container cannot see or cannot use the host's folder that it was to mount."""


class RunningContainer:
    """`runner` runs the actions, `process_control` kills them, and `root_shell` looks after the files."""

    def __init__(self, container: Container, spec: Spec, user: str) -> None:
        self.container = container
        self.user, self.name, self.home = user, "", "/"
        quiet = sorted(_NON_INTERACTIVE_ENV.keys() - _KEPT_FOR_CHECKS - spec.env.keys())
        self.env = _NON_INTERACTIVE_ENV | {"ASTRA_QUIET_VARIABLES": " ".join(quiet)} | dict(spec.env)
        self.root_shell = Shell(container, ROOT, "root-shell")
        self.runner = Runner(container, user, self.env)
        self.process_control = ProcessControl(container, user)
        self._files = UserFiles(container, user)
        # Half the limit leaves room for a terminal's output in that of the action which reads it.
        new_output = partial(Output, spec.max_output // 2, discard, spec.redactor, self._files.save_output)
        self._terminals = Terminals(container, user, self.process_control, new_output)
        self.needs_restart = False
        """Only a restart can bring the container back under control."""
        self.is_idle = False
        """The last action is known to have left no job. When this is False, the slower `has_jobs` can tell."""
        self._own_pids: set[int] = set()
        """The pids of init and of astra's own shells, as of the last call of `has_jobs`."""
        self._spec = spec
        self._opening_shells = Scope()

    def open(self, volumes: list[str]) -> None:
        """Start the container's shells, and give the user a name, a home and the mount points in `volumes`."""
        runner = self._opening_shells.start(self.runner.shell.open)
        # This shell is opened before it is needed, because no exec can start during a process flood.
        self._opening_shells.start(self.process_control.shell.open)
        name, home = (
            self.root_shell.call("prepare", *self.user.split(":"), *volumes).decode(errors="replace").splitlines()
        )
        self.root_shell.call("put_helpers", *map(script, ("astra-edit", "astra-install", "call-host", "astra-mcp")))
        runner.result()
        self.name, self.home = name, home
        self.runner.log_in(name, home)
        if zone := self._spec.time_zone:
            self.runner.profile += f"; {export_command(zone)}"
        self.runner.ensure_ready()

    def read_facts(self) -> Facts:
        tools = self.runner.query(
            f"for tool in {_TOOLS_TO_REPORT}; do command -v $tool >/dev/null && echo $tool; done"
        ).split()
        return Facts(self.root_shell.call("system").decode(errors="replace").strip()[:80], self.name, tools)

    def check_mount(self, folder: Path, *, writable: bool) -> None:
        """Raise MountError unless the container can use the host's folder.

        An engine on another machine would mount its own folder of that name, so this makes a mark on the host and looks
        for it in the container.
        """
        mark = folder / self._spec.identity.mark
        usable = self.runner.query(f"[ -r {WORKSPACE}/. ] && [ -{'w' if writable else 'r'} {WORKSPACE}/. ] && echo yes")
        with suppress(OSError):  # If the host cannot write here either, there is nothing that could go missing.
            mark.mkdir(exist_ok=True)
            try:
                self.root_shell.call("test", "-d", f"{WORKSPACE}/{mark.name}")
            except ShellCallError:
                if usable or not self.container.engine.has("selinux"):
                    raise MountError(f"The engine cannot see {folder}.") from None
            finally:
                mark.rmdir()
        if not usable:
            raise MountError(self._why_unusable(folder))

    def execute(
        self, text: str, timeout: float | None, cancel: Cancel, show: Callable[[str], object], max_output: int = 0
    ) -> Result:
        """Run one action. The caller has just called `runner.ensure_ready`."""
        output = Output(max_output or self._spec.max_output, show, self._spec.redactor, self.save_output)
        calls = HelperCalls(self._files, self._terminals)
        self.is_idle = False
        action = self.runner.start(text, output.feed, calls.answer)
        if not wait_until_done(action.ended, cancel, timeout):
            cause = "was interrupted" if cancel.reason else f"timed out after {timeout:g} seconds"
            exception = f"The action {cause}, and all that it started was killed."
        elif ended := action.ended.result():
            self.is_idle = ended.pids <= self._own_pids
            if self.is_idle:
                self.runner.release_soon()
            else:
                self.runner.release()
            limit = size(self._spec.resources.memory)
            exception = f"Out of memory: a process was killed at the limit of {limit}." if ended.out_of_memory else ""
            return Result(output.finish(), ended.status, exception, tuple(calls.images))
        else:
            exception = "The action was cut off, because the sandbox's own shell was killed. It may have run in part."
        calls.abandoned.set()
        self._kill(action)
        return Result(output.finish(), -1, exception, tuple(calls.images))

    def save_output(self, data: bytes) -> str | None:
        return None if self.needs_restart else self._files.save_output(data)

    def pack(self, paths: list[bytes]) -> IO[bytes]:
        """Return a temporary file that holds a tar of `paths`."""
        spool = tempfile.TemporaryFile(dir=self._spec.identity.home)  # noqa: SIM115

        def write(data: bytes) -> None:
            spool.write(data)
            if spool.tell() > self._spec.resources.disk:
                raise ShellCallError("The sandbox's files pass the disk limit.")

        try:
            self.root_shell.stream("pack", *map(os.fsdecode, paths), sink=write, timeout=900)
            if not spool.tell():
                raise ShellCallError("The sandbox's tar wrote nothing.")
        except BaseException:
            spool.close()
            raise
        spool.seek(0)
        return spool

    def has_jobs(self) -> bool:
        table = self.process_control.processes()
        found = jobs(table, self.process_control.terminal_sessions)
        self._own_pids = {process.pid for process in table} - {job.pid for job in found}
        return bool(found)

    def end_jobs(self) -> bool:
        """End the background jobs, and say whether there were any. A database gets a moment to save its files."""
        if not self.has_jobs():
            return False
        if not self.process_control.kill(partial(jobs, terminals=self.process_control.terminal_sessions), grace=2):
            raise ShellLostError("A background job in the sandbox could not be killed.")
        return True

    def kill_all_user_processes(self) -> None:
        """Kill even a process that poses as one of astra's shells. The real ones are reopened when next needed."""
        self.process_control.kill_all_user_processes()
        self.runner.close()

    def close(self) -> None:
        self.needs_restart = True
        for part in (self.runner, self._terminals, self._files.shell, self.process_control.shell, self.root_shell):
            part.close()
        with suppress(ShellLostError):  # A shell that failed to open was tried again by whoever needed it.
            self._opening_shells.join(timeout=0)

    def _kill(self, action: RunningAction) -> None:
        """Kill all that the action started. If that fails, the container is marked as needing a restart."""
        wait_until_done(action.begun, Cancel(), timeout=1)
        for _ in range(2):  # The action may have stopped or killed the first process-control shell.
            with suppress(ShellLostError):
                start = action.begun.result() if action.begun.done() else None
                self.needs_restart = not (start and self.process_control.kill(partial(started_by, start)))
                break
        else:
            self.needs_restart = True
        if wait_until_done(action.ended, Cancel(), timeout=0 if self.needs_restart else 1) and action.ended.result():
            self.runner.release()
        else:
            self.runner.close()
            wait_until_done(action.ended, Cancel(), timeout=1)

    def _why_unusable(self, folder: Path) -> str:
        if self.container.engine.has("selinux"):
            return f"SELinux keeps the sandbox out of {folder}, unless: chcon -Rt container_file_t FOLDER"
        return f"The sandbox's user ({self.user}) cannot write to {folder}."


def choose_user(spec: Spec, folder: Path, *, rootless: bool) -> str:
    """Return who runs the actions, as UID:GID: the user that was asked for, or else the folder's owner.

    On a rootless engine it is root, because that engine maps root to its own user, and every other id to one that owns
    nothing.
    """
    if spec.user:
        return spec.user if ":" in spec.user else f"{spec.user}:{spec.user}"
    status = os.stat(folder)
    return ROOT if rootless else f"{status.st_uid}:{status.st_gid}"
