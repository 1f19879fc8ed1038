"""What a sandbox is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from astra.base.redaction import Redactor


@dataclass(frozen=True)
class SessionIdentity:
    """Whose containers, images and volumes these are."""

    home: Path
    store: str
    """Tells apart homes with one path that share an engine, as CI containers do."""
    session: str = ""

    @property
    def folder(self) -> Path:
        return self.home / "state" / self.session

    @property
    def mark(self) -> str:
        """The name of a folder that is in the workspace for a moment, to see whether the engine sees it."""
        return f".astra-{self.session}"

    @property
    def labels(self) -> dict[str, str]:
        return {"astra.home": str(self.home), "astra.store": self.store, "astra.session": self.session}

    @property
    def filters(self) -> dict[str, list[str]]:
        """Selects this session's things, or the whole home's if there is no session."""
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
    """None is the built-in image."""
    cached_setup: SessionIdentity | None = None
    """The cached setup whose snapshot it starts from."""
    resources: Resources = Resources()
    max_output: int = 16_000
    user: str | None = None
    runtime: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Passed to each exec. The container's own environment would be stored by a commit."""
    redactor: Redactor = field(default_factory=Redactor, repr=False)
    tracked: bool = True
    """Whether changes to its files are followed, for checkpoints and snapshots."""
