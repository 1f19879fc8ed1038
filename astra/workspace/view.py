"""What a sandbox is shown of the host."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

WORKSPACE = "/workspace"
PRIVATE = "/dev/astra"
"""astra's own files in the container: a tmpfs under /dev, so not even its mount point is in a snapshot."""
SHELF = "/.astra"
"""Where mounts go that are not part of the workspace."""


@dataclass(frozen=True)
class Mount:
    target: str
    source: Path | None = None
    """None makes it a volume: the session's own, and kept with it."""
    read_only: bool = False
    carried: Callable[[], Iterable[bytes]] | None = None
    """If the engine cannot see `source`: makes a tar of it, to fill the volume that stands in for it."""


class View(Protocol):
    @property
    def root(self) -> Path:
        """The host folder that stands behind /workspace."""

    def mounts(self) -> list[Mount]:
        """Look at the workspace afresh. This is called before each start, with nothing running."""

    def is_intact(self) -> bool:
        """Whether the mounts still cover what they were meant to. A host that replaces a file takes its mount off."""


@dataclass
class Unmounted:
    """A view with nothing of the host's, but a volume at each of `targets`. `root` only decides the user."""

    root: Path
    targets: Sequence[str] = ()

    def mounts(self) -> list[Mount]:
        return [Mount(target) for target in self.targets]

    def is_intact(self) -> bool:
        return True
