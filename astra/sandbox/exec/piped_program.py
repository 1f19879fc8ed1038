"""A program in the sandbox whose standard input and output the host holds. An MCP server is one.

The engine starts it, so it counts as neither an action's process nor a job, and outlasts both.
"""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

from astra.base.callbacks import discard
from astra.base.mounts import WORKSPACE
from astra.errors import SandboxError
from astra.sandbox.engine.channel import Channel, ChannelClosedError
from astra.sandbox.engine.client import asking
from astra.sandbox.exec.processes import on_terminal
from astra.sandbox.exec.scripts import script
from astra.sandbox.exec.shell import new_marker

if TYPE_CHECKING:
    from astra.sandbox.exec.running_container import RunningContainer

_SECONDS_PER_ERROR_BYTE = 1 / (1 << 20)


class MissingProgramError(Exception):
    """The sandbox has no program of that name."""


class Pipe(Protocol):
    """One thread may send while another receives, and any may close it."""

    @property
    def is_closed(self) -> bool: ...

    @property
    def last_errors(self) -> str:
        """The last lines that the program wrote to its standard error."""

    def send(self, data: bytes) -> bool:
        """Write to the program, and say whether that worked."""

    def receive(self) -> bytes:
        """Wait for the next piece of output. It is empty at the end."""

    def close(self) -> None:
        """End the program's input, and wake the threads that wait for it."""

    def kill(self) -> None:
        """End the program and all that it started. Only the owner's thread may call this."""


class _PacedChannel(Channel):
    """Holds back a program that floods its standard error, which would otherwise keep the host busy."""

    def _take_frames(self) -> bytes:
        before = len(self._frames)
        output = super()._take_frames()
        time.sleep((before - len(self._frames) - len(output)) * _SECONDS_PER_ERROR_BYTE)
        return output


class PipedProgram:
    """A `Pipe` to a program that has the user and the variables of an action, with `env` besides."""

    def __init__(self, running: "RunningContainer", command: Sequence[str], env: Mapping[str, str], cwd: str) -> None:
        self._running, self._is_closed, self._is_killed = running, False, False
        api, marker = running.container.engine.api, new_marker()
        with asking("start a program in the sandbox"):
            made = api.exec_create(
                running.container.id, ["/bin/sh"], stdin=True, user=running.user, environment=running.env
            )
            self._channel = _PacedChannel(api.exec_start(made["Id"], socket=True))
        # The variables go through the shell's input, as the engine would keep them where any of its users can look.
        exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in env.items())
        start = shlex.join(["become", marker, os.path.join(WORKSPACE, cwd), *command])
        try:
            with self._channel.within(10):
                self._channel.send(os.fsencode(f"{script('become')}{running.runner.profile}\n{exports}{start}\n"))
                self._pid = int(self._channel.read_until(marker.encode(), discard))
        except (ChannelClosedError, ValueError):
            self.close()
            raise SandboxError(f"The sandbox could not start it. {self.last_errors}".strip()) from None
        if not self._pid:
            self.close()
            raise MissingProgramError

    @property
    def is_closed(self) -> bool:
        return self._is_closed or self._running.needs_restart

    @property
    def last_errors(self) -> str:
        tail = self._channel.stderr_tail
        # A line that has lost its start could hold the end of a secret, which redaction would miss.
        return (tail.partition(b"\n")[2] if len(tail) >= 1000 else tail).decode(errors="replace")

    def send(self, data: bytes) -> bool:
        with suppress(ChannelClosedError):
            self._channel.send(data)
            return True
        return False

    def receive(self) -> bytes:
        with suppress(ChannelClosedError):
            return self._channel.receive()
        return b""

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def kill(self) -> None:
        running, was_killed, self._is_killed = self._running, self._is_killed, True
        self.close()
        if not (was_killed or running.needs_restart):
            with suppress(SandboxError):  # The next action restarts a sandbox that does not answer.
                running.needs_restart |= not running.process_control.kill(partial(on_terminal, self._pid))
