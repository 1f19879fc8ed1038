"""What the workbench needs of a workspace, whatever kind it is."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Set
from pathlib import Path

from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit
from astra.info import SandboxInfo
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.storage.trees.objects import EMPTY
from astra.workbench.history.timeline import Author, ContainerDelta, Timeline


class Workspace(ABC):
    """The files behind /workspace. The methods are in the order in which a session calls them.

    In a live session, only the owner thread calls them.
    """

    root: Path
    """The host's folder with the files that the sandbox sees. It is known once the workspace is open."""
    source: Path
    """A folder with the same project files as `root`. Its path is known before `open`, and never changes."""
    is_checkpointed = True

    def __init__(self, timeline: Timeline, folder: Path, emit: Emit) -> None:
        self.timeline, self.session, self.folder, self.emit = timeline, timeline.session, folder, emit
        self.plan_mode = False
        """Whether this turn is in plan mode, in which no change reaches the user's folder."""
        self.notes: list[str] = []
        """What the model is told of the workspace at the start."""
        self.news: deque[str] = deque()
        """Messages about the workspace that the model has not been given yet. Any thread may take from this."""
        self.changed: deque[str] = deque()
        """The changed paths and folder prefixes that nobody has asked for yet. Any thread may take from this."""

    @property
    def hidden(self) -> Set[str]:
        """The paths of the user's files for which the sandbox has only a stand-in."""
        return frozenset()

    @abstractmethod
    def default_user(self) -> str:
        """Return the UID:GID that runs the actions unless `--user` names another."""

    @abstractmethod
    def open(self, user: str, cancel: Cancel, *, rootless: bool) -> None:
        """Finish any work that a crash cut off, and read the user's folder as it is now."""

    def install(self, files: str) -> None:  # noqa: B027
        """Replace the sandbox's dependency folders with the tree `files`, which a setup has made."""

    def installed_since(self, sandbox: str) -> str:
        """Return a tree of the private files that a setup has written since the copy had the tree `sandbox`."""
        return EMPTY

    def fill(self, cancel: Cancel) -> None:  # noqa: B027
        """Write the session's files to its copy, if it works on one that lacks them."""

    @abstractmethod
    def prepare_mounts(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        """Put the files in place for a container that is about to start, and return the mounts that it needs."""

    def use_volume(self, cause: SandboxError) -> None:
        """Switch to a volume, since the container cannot mount the host's files. Raises if that is not possible."""
        raise cause

    @abstractmethod
    def attach(self, sandbox: Sandbox) -> None:
        """Start working with a container that has just started."""

    def needs_restart(self) -> bool:
        """Whether the container's mounts no longer fit this turn, so that it must restart before the next action."""
        return False

    def before_action(self, command: str, author: Author, cancel: Cancel) -> str:
        """Bring the sandbox's files up to date, and return the script to run for `command`."""
        return command

    def after_action(self) -> None:  # noqa: B027
        """Do the work that must finish before the model gets the action's result. `record` does the rest later."""

    def record(self, step: int, delta: ContainerDelta | None, *, everything: bool = False) -> None:  # noqa: B027
        """Take a checkpoint and sync. With `everything`, check each file instead of relying on the file watcher."""

    def poll(self) -> float:
        """Sync while no action is running. Returns the seconds until the next poll is due."""
        return 60

    def end_turn(self) -> str:
        """Bring out commits and other work that waits for a turn's end. Returns any problem that needs a person."""
        return ""

    @abstractmethod
    def patch(self) -> bytes:
        """Return the agent's changes as a patch for `git apply`."""

    @abstractmethod
    def describe(self, info: SandboxInfo) -> SandboxInfo:
        """Return a copy of `info` that also says what the session has changed."""

    def stopped(self) -> None:  # noqa: B027
        """Record the last changes, now that the container has stopped."""

    def close(self) -> None:  # noqa: B027
        """Release all locks and file watchers."""
