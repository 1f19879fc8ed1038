"""What a container is shown of the host, and the calls that prepare each of its starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Mount:
    target: str
    source: Path | None = None
    """The host's file or folder. Without one, the mount is a volume that belongs to the session."""
    read_only: bool = False
    carried: Callable[[], Iterable[bytes]] | None = None
    """Makes a tar that is copied into a new volume at each start, for an engine that cannot see the host's files."""


class View(Protocol):
    @property
    def root(self) -> Path:
        """The host folder that stands behind /workspace."""

    def mounts(self) -> list[Mount]:
        """This is called before each start and restart, with nothing running."""

    def furnish(self) -> None:
        """This is called after each start and restart, before any action."""
