"""What a sandbox is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from astra.base.redaction import Redactor
from astra.storage.sessions.state import TimeZone


@dataclass(frozen=True)
class SessionIdentity:
    """Names the session that a container, an image or a volume belongs to. With no session, it names the home."""

    home: Path
    store: str
    """The id of the session database. It tells apart homes that share a path and an engine, as CI containers do."""
    session: str = ""

    @property
    def folder(self) -> Path:
        return self.home / "state" / self.session

    @property
    def mark(self) -> str:
        """The name of a folder that is made in the workspace for a moment, to test whether the engine can see it."""
        return f".astra-{self.session}"

    @property
    def labels(self) -> dict[str, str]:
        return {"astra.home": str(self.home), "astra.store": self.store, "astra.session": self.session}

    @property
    def filters(self) -> dict[str, list[str]]:
        """The Docker filters that select what belongs to this session, or to the whole home if there is no session."""
        return {"label": [f"{name}={value}" for name, value in self.labels.items() if value]}


@dataclass(frozen=True)
class Resources:
    memory: int = 4 << 30
    cpus: float = 2
    pids: int = 1024
    disk: int = 20 << 30


@dataclass(frozen=True)
class Spec:
    identity: SessionIdentity
    image: str | None = None
    """The image's name. None means astra's default image."""
    cached_setup: SessionIdentity | None = None
    """The cached setup whose snapshot the sandbox starts from."""
    resources: Resources = Resources()
    max_output: int = 16_000
    user: str | None = None
    runtime: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """These variables are passed to each exec, because a commit would store those of the container itself."""
    redactor: Redactor = field(default_factory=Redactor, repr=False)
    tracked: bool = True
    """Whether changes to the container's files are followed, for checkpoints and snapshots."""
    time_zone: TimeZone | None = None
