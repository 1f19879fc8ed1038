"""Running an action. The agent's, a check's and a setup's all go through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from astra.base.callbacks import discard
from astra.base.text import listed
from astra.cancel import Cancel
from astra.events import Notice
from astra.messages import Result
from astra.sandbox.exec.output import Show
from astra.workbench.container import SessionContainer
from astra.workbench.history.timeline import Author
from astra.workbench.parts import Parts

C = TypeVar("C", bound=SessionContainer, covariant=True)


@dataclass(frozen=True)
class Action:
    command: str
    timeout: float | None
    show: Show = discard
    max_output: int = 0
    """How many characters of output to keep. 0 leaves that to the settings."""
    author: Author = "agent"
    on_host: "HostCommand | None" = None


@dataclass(frozen=True)
class HostCommand:
    """A command that the host answers in the place of the sandbox's shell, with what a user is asked about it."""

    answer: Callable[[SessionContainer, Action, Cancel], Result]
    question: str = ""
    """It is empty if the command runs nothing, and so needs no approval."""
    note: str = ""
    rule: str = ""
    """The words that it starts with, by which the user can allow all commands like it."""


class Executor(Generic[C]):
    """Runs actions in a container, and brings the workspace and the network up to date around each one."""

    def __init__(self, parts: Parts, container: C) -> None:
        self.container = container
        self._workspace, self._network, self._emit = parts.workspace, parts.network, parts.emit

    def run(self, action: Action, cancel: Cancel) -> Result:
        """An action that fails gives a result. SandboxError is raised only if the container cannot be restarted."""
        restart_note = self.get_ready(cancel)
        script = self._workspace.before_action(action.command, action.author, cancel)
        cancel.check()
        if action.on_host:
            outcome = action.on_host.answer(self.container, action, cancel)
        else:
            outcome = self.container.execute(script, action.timeout, cancel, action.show, action.max_output)
        self._workspace.after_action()
        return outcome.noting(restart_note)

    def install(self, names: Sequence[str], timeout: float | None, cancel: Cancel, show: Show) -> Result:
        restart_note = self.get_ready(cancel)
        return self.container.install(names, timeout, cancel, show).noting(restart_note)

    def take_blocked_hosts_note(self) -> str:
        """Return what to tell the model of the hosts that were blocked since the last call, if there were any."""
        blocked = [str(host) for host in self._network.take_blocked()]
        return f"The network is closed to {listed(blocked)}. Only the user can allow a host." if blocked else ""

    def record(self, step: int, *, everything: bool = False, with_delta: bool = True) -> None:
        """Take a checkpoint of the workspace, and `with_delta` also of the container's other files."""
        delta = self.container.take_delta() if with_delta else None
        try:
            self._workspace.record(step, delta, everything=everything)
        except BaseException:
            self.container.mark_unrecorded()
            raise

    def get_ready(self, cancel: Cancel) -> str:
        """Make sure that the container and its network work. Return what to tell the model, if anything."""
        restart_note = self.container.revive()
        if self._workspace.needs_restart():
            self.container.restart("its mode changed")
        if problem := self._network.ensure_ready(cancel):
            self._emit(Notice(problem, "warning"))
        return restart_note
