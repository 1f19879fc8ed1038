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
    """The methods stand in the order of a session's life. In a live session, only its owner's thread calls them."""

    root: Path
    """The host's folder with the files that the sandbox sees. It is known once the workspace is open."""
    source: Path
    """A folder with the same project files, whose path is known from the start and stays the same."""
    is_checkpointed = True

    def __init__(self, timeline: Timeline, folder: Path, emit: Emit) -> None:
        self.timeline, self.session, self.folder, self.emit = timeline, timeline.session, folder, emit
        self.plan_mode = False
        """Whether this turn is in plan mode, in which nothing comes out."""
        self.notes: list[str] = []
        """What the model is told of the workspace at the start."""
        self.news: deque[str] = deque()
        """What the model has yet to hear. Any thread may take from this and from the next."""
        self.changed: deque[str] = deque()
        """The paths that have changed, and the prefixes of the folders that an action has just changed."""

    @property
    def hidden(self) -> Set[str]:
        """The user's files whose content the sandbox is not given."""
        return frozenset()

    @abstractmethod
    def default_user(self) -> str:
        """Who runs the actions unless `--user` says otherwise, as UID:GID."""

    @abstractmethod
    def open(self, user: str, cancel: Cancel, *, rootless: bool) -> None:
        """Finish what a crash left undone, and take in the user's folder as it is now."""

    def install(self, files: str) -> None:  # noqa: B027
        """Give the sandbox a setup's files, in place of the dependency folders that it has."""

    def installed_since(self, sandbox: str) -> str:
        """The tree of the private files that a setup has written since the copy had the tree `sandbox`."""
        return EMPTY

    @abstractmethod
    def mounts(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        """Put the files in place for a container that is about to start, and say how it gets them."""

    def use_volume(self, cause: SandboxError) -> None:
        """The container cannot use the host's files, so `mounts` has to do without them."""
        raise cause

    @abstractmethod
    def attach(self, sandbox: Sandbox) -> None:
        """A container has just started."""

    def needs_restart(self) -> bool:
        return False

    def before_action(self, command: str, author: Author, cancel: Cancel) -> str:
        """Bring the sandbox's files up to date, and return the script to run for `command`."""
        return command

    def after_action(self) -> None:  # noqa: B027
        """Do only what must come before the action's result. `record` follows once that has been given."""

    def record(self, step: int, delta: ContainerDelta | None, *, everything: bool = False) -> None:  # noqa: B027
        """Take a checkpoint, and carry changes across. `everything` asks for a look at each file."""

    def poll(self) -> float:
        """Keep the two sides in step while no action runs. Returns the seconds until that is next due."""
        return 60

    def end_turn(self) -> str:
        """Hand over what waits for the end of a turn. Returns why a person should look, if they should."""
        return ""

    @abstractmethod
    def patch(self) -> bytes:
        """The agent's changes, for `git apply`."""

    @abstractmethod
    def describe(self, info: SandboxInfo) -> SandboxInfo:
        """`info`, with what has changed."""

    def stopped(self) -> None:  # noqa: B027
        """The container has stopped, so the sandbox's files can change no more."""

    def close(self) -> None:  # noqa: B027
        """Let go of all locks and watches."""
