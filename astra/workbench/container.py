"""What a live session needs of its container. `DockerContainer` provides it, and the tests also have a fake."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from astra.cancel import Cancel
from astra.messages import Result
from astra.sandbox.exec.output import Show
from astra.sandbox.facts import Facts
from astra.workbench.history.timeline import ContainerDelta

if TYPE_CHECKING:
    from astra.sandbox.exec.piped_program import Pipe


class SessionContainer(Protocol):
    """Only the owner's thread calls these methods. They raise SandboxError if the container does not answer."""

    services: Sequence[str]
    """The commands that are started as background jobs after each start and restart."""

    @property
    def facts(self) -> Facts: ...

    @property
    def user(self) -> str:
        """The user who runs the actions, as UID:GID."""

    @property
    def restarts(self) -> int: ...

    @property
    def kept_bytes(self) -> int:
        """The disk space that the engine keeps for the session. It is known once the container has stopped."""

    def start(self, cancel: Cancel, on_facts: Callable[[Facts], object]) -> None:
        """Start with the workspace and the session's files. `on_facts` is called once the workspace is in place."""

    def revive(self) -> str:
        """Restart the container if it has stopped answering. Return what to tell the model, if anything."""

    def restart(self, reason: str) -> str:
        """End every process and start again with the same files. Return what to tell the model."""

    def execute(self, script: str, timeout: float | None, cancel: Cancel, show: Show, max_output: int) -> Result:
        """Run a script in a fresh shell, after `revive`. A timeout or a cancellation kills all that it started."""

    def install(self, names: Sequence[str], timeout: float | None, cancel: Cancel, show: Show) -> Result:
        """End the background jobs, and install system packages as root, with public network."""

    def spawn(self, command: Sequence[str], env: Mapping[str, str], folder: str) -> "Pipe":
        """Start a program that is not a job, and lasts until an install or a restart. Raise MissingProgramError."""

    def query(self, command: str) -> str:
        """Return what a command that changes nothing prints, in the environment that the next action will have."""

    def save_output(self, data: bytes) -> str | None:
        """Save output to a file in the sandbox, and return its path, or None if that failed."""

    def terminal(self) -> Callable[[], int]:
        """Return a function that connects the user's terminal to a shell, and returns that shell's exit code."""

    def has_jobs(self) -> bool:
        """Say whether an action may have left a process running."""

    def end_jobs(self) -> bool:
        """End the background jobs, and say whether there were any."""

    def take_delta(self) -> ContainerDelta | None:
        """Record what has changed outside the workspace since the last call. None means that nothing has."""

    def mark_unrecorded(self) -> None:
        """Note that no checkpoint has the latest changes outside the workspace, so they must be kept another way."""

    def apply_delta(self, delta: ContainerDelta, moved: Mapping[str, str | None]) -> None:
        """Write a delta's files into the container. `moved` maps a path to its new place, or to None to skip it."""

    def changes_since_image(self, image: str) -> ContainerDelta | None:
        """Record everything that the container has and that image lacks."""

    def stop(self) -> None:
        """End every process, and keep the files for the session's next start."""
