"""What a sandbox is shown of the host."""

from collections.abc import Callable, Iterable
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
        """This is called before each start and restart, with nothing running."""

    def furnish(self) -> None:
        """This is called after each start and restart, before any action."""
