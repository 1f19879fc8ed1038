"""Running actions through the runner: a shell that stays open, and starts a fresh shell for each of them."""

import shlex
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from astra.base.callbacks import discard
from astra.base.mounts import PRIVATE
from astra.base.threads import Deferred, background
from astra.sandbox.engine.channel import Channel, ChannelClosedError, Sink
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.processes import ActionStart, Process
from astra.sandbox.exec.scripts import script
from astra.sandbox.exec.shell import Shell, ShellLostError, new_marker, send_file

_BELL_LENGTH = 12
"""The bell, with which a helper calls the host, is the start of the end marker. Actions are not told the rest."""
_YIELD_TO_MODEL_CALL = 0.012
"""The next action's shell is started this many seconds late, so that the model call gets the processor first."""

OnCall = Callable[[int], object]
"""Answers the helper with this pid."""


@dataclass(frozen=True)
class Exit:
    status: int
    out_of_memory: bool
    pids: set[int]
    """The pids of all the container's processes when the action ended, except the relay of its output."""


class RunningAction:
    """An action that has been handed to the runner. Both futures resolve to None if the runner is lost."""

    def __init__(self, channel: Channel, text: str, end_marker: str, sink: Sink, on_call: OnCall) -> None:
        self.begun: Future[ActionStart | None] = Future()
        self.ended = background(self._follow, channel, text, end_marker.encode(), sink, on_call)
        self.ended.add_done_callback(self._resolve_begun)

    def _follow(self, channel: Channel, text: str, end_marker: bytes, sink: Sink, on_call: OnCall) -> Exit | None:
        marker, file = new_marker(), f"{PRIVATE}/run/action"
        # An action shares the runner's user and can garble its answers, which is the same as killing it.
        with suppress(ChannelClosedError, ValueError):
            begin = f"astra_begin {marker}; . {file}; exit"
            send_file(channel, file, text.encode(errors="replace"), then=begin, otherwise=f"echo {marker}")
            kills_before, tick, newest_pid, stat = channel.read_until(marker.encode(), discard).split(b" ", 3)
            self.begun.set_result(ActionStart(Process.parse(stat), int(tick), int(newest_pid)))
            bell, rest_of_marker = end_marker[:_BELL_LENGTH], end_marker[_BELL_LENGTH:]
            while not (line := channel.read_until(bell, sink)).startswith(rest_of_marker):
                if line.isdigit():
                    on_call(int(line))
            kills, status, relay, *folders = line.removeprefix(rest_of_marker).split()
            pids = {int(folder.removeprefix(b"/proc/")) for folder in folders} - {int(relay)}
            return Exit(int(status), kills != kills_before, pids)
        return None

    def _resolve_begun(self, _: object) -> None:
        if not self.begun.done():
            self.begun.set_result(None)


class Runner:
    """The host's side of `scripts/runner.sh`. Each action takes `ensure_ready`, then `start`, then a release."""

    def __init__(self, container: Container, user: str, env: Mapping[str, str]) -> None:
        self._shell = Shell(container, user, "runner", env)
        self.profile = ""
        """The shell command that sets the user's name, home and PATH."""
        self._serving_channel: Channel | None = None
        self._marker = new_marker()
        self._pending_release: Deferred | None = None

    @property
    def shell(self) -> Shell:
        self._finish_release()
        return self._shell

    def log_in(self, name: str, home: str) -> None:
        """Set the user's name and home. The engine cannot, as the exec opens before the user is in /etc/passwd."""
        name, home = shlex.quote(name), shlex.quote(home)
        self.profile = f'export USER={name} LOGNAME={name} HOME={home} PATH="$PATH":{home}/.local/bin:{PRIVATE}/bin'

    def ensure_ready(self, *, has_no_jobs: bool = False) -> None:
        """Make sure that a shell is waiting for the next action.

        If no background job can have killed that shell, an open and silent channel is proof enough, and saves a round
        trip.
        """
        self._finish_release()
        if self._serving_channel and has_no_jobs and self._serving_channel.is_silent():
            return
        if self._serving_channel:
            with suppress(ShellLostError):
                # If the waiting shell was killed, the runner reads this instead, and exits.
                if self.shell.exchange(self._serving_channel, "kill -0 $PPID", timeout=2) == b"0":
                    return
            self.close()
        channel = self.shell.open()
        # The runner may read ahead, so nothing more is sent until it says that it has stopped reading commands.
        start = f"{self.profile}\n{script('kills')}\nserve {self._marker} {self._marker[1:_BELL_LENGTH]}"
        self.shell.exchange(channel, start, timeout=10, answers_with=self._marker)
        self._serving_channel = channel
        self.release()
        self.shell.exchange(channel, ":", timeout=10)

    def query(self, command: str) -> str:
        """Return what the waiting shell prints for a command that changes nothing."""
        return self.shell.call("eval", f"({command}); :").decode(errors="replace")

    def close(self) -> None:
        self._serving_channel = None
        self.shell.close()

    def start(self, text: str, sink: Sink, on_call: OnCall) -> RunningAction:
        return RunningAction(self._channel(), text, self._marker, sink, on_call)

    def release(self) -> None:
        """Let the runner start the next action's shell. During a kill this must wait, or that shell would die too."""
        if channel := self._serving_channel:
            with suppress(ChannelClosedError):
                channel.send(f"{self._marker}\n{script('kills')}{script('action')}".encode())

    def release_soon(self) -> None:
        """Release after a short delay. If a job is left, use `release`, which cuts off the job's output at once."""
        self._pending_release = Deferred(_YIELD_TO_MODEL_CALL, self.release)

    def _finish_release(self) -> None:
        """Carry out a delayed release now, because nothing else may be sent to the runner before it."""
        if self._pending_release:
            self._pending_release.hurry().result()

    def _channel(self) -> Channel:
        self._finish_release()
        if not self._serving_channel:
            raise ShellLostError("The sandbox's shell is closed.")
        return self._serving_channel
