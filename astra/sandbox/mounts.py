"""What a container is shown of the host, and the calls that prepare each of its starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from astra.cancel import Cancel


@dataclass(frozen=True)
class Mount:
    target: str
    source: Path | None = None
    """The host's file or folder. Without one, the mount is a volume that belongs to the session."""
    read_only: bool = False
    carried: Callable[[], Iterable[bytes]] | None = None
    """Makes a tar that is copied into a new volume at each start, for an engine that cannot see the host's files."""

    @property
    def is_volume(self) -> bool:
        return bool(self.carried or not self.source)


class StartHooks(Protocol):
    """The work that the sandbox's creator has to do around each start. A sandbox may restart during any action."""

    @property
    def workspace_folder(self) -> Path:
        """The host's folder with the files of /workspace. It is read only after `before_start`."""

    def before_start(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        """Put the files that are to be mounted in place, and return the mounts. Nothing is running meanwhile."""

    def once_running(self) -> None:
        """Begin the background work that needs the container, and changes none of its files."""

    def after_start(self, cancel: Cancel) -> None:
        """Make the container, which has just started, ready for its first action."""
