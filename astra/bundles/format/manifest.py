"""The schema of a bundle's manifest. It cannot set a mount, a user, a runtime, a host variable or a model."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from astra import __version__
from astra.errors import UsageError
from astra.storage.sessions.state import TimeZone

FORMAT, VERSION = "astra-bundle", 2
"""Version 2 only adds fields, such as `later_actions`, so version 1 is read with the same schema."""

ImageId = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Digest = Annotated[str, Field(pattern=r"^[a-z0-9][A-Za-z0-9._:/-]{0,254}@sha256:[0-9a-f]{64}$")]
Commit = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]
Skipped = Literal["", "declined", "interrupted", "answered by an MCP server"]
Timestamp = Annotated[float, Field(ge=0, le=2**35)]


class BadBundleError(UsageError):
    def __init__(self, fault: str, remedy: str = "Ask for a new copy.") -> None:
        super().__init__(f"The bundle is refused: {fault}. {remedy}")
        self.fault = fault


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class RecordedAction(_StrictModel):
    """A command and its recorded result."""

    command: str
    returncode: int
    output: str
    exception: str = ""
    timeout: Annotated[float, Field(ge=0)] = 0


class LaterAction(RecordedAction):
    """An action after the first of its step."""

    skipped: Skipped = ""


class RecordedStep(_StrictModel):
    """One step of the run. Its files are in the bundle's `files.tar`, under `edits/NUMBER` and `made/NUMBER`."""

    number: Annotated[int, Field(ge=0, le=1_000_000)]
    action: RecordedAction | None = None
    skipped: Skipped = ""
    later_actions: Annotated[list[LaterAction], Field(max_length=1000)] = []
    checks: Annotated[list[RecordedAction], Field(max_length=1000)] = []
    restarts: bool = False
    """Whether the session was resumed before this step, which ended its background jobs."""
    edits_delete: list[str] = []
    """The paths that the user deleted before this step."""
    made_deletes: list[str] = []
    """The paths that the step deleted. They are used when its result is restored without running it."""
    files: dict[str, str] | None = None
    """The fingerprint of each file that the step changed. The content is left out, as it could hold a secret."""
    unseen: list[str] = []
    """The ignored files and folders that the step changed, which are not compared."""

    @property
    def actions(self) -> list[tuple[RecordedAction, Skipped]]:
        """All the step's actions in order, each with the reason why it did not run to its end, if it did not."""
        first = [(self.action, self.skipped)] if self.action else []
        return [*first, *((action, action.skipped) for action in self.later_actions)]

    @property
    def is_whole(self) -> bool:
        return not any(skipped for _, skipped in self.actions)


class Repository(_StrictModel):
    """A git repository at the start of the run. Its index and objects are in `files.tar`, under `git/POSITION`."""

    folder: str
    commit: Commit | None = None
    branch: Annotated[str, Field(pattern=r"^refs/heads/[^\x00-\x20\x7f]{1,1000}$")] | None = None
    sha256: bool = False
    ignores_modes: bool = False
    autocrlf: Literal["false", "true", "input"] = "false"
    withheld: dict[str, list[Commit]] = {}
    """Tracked files that the bundle may not hold, each with the ids of its committed and staged versions."""


class Image(_StrictModel):
    name: str | None = None
    """The image's name, or None for astra's default image. A replay never looks an image up by this name."""
    id: ImageId | None = None
    digests: Annotated[list[Digest], Field(max_length=10)] = []
    recipe: str | None = None
    """The default image's Dockerfile. A replay only compares it with its own, and never builds it."""
    platform: str = ""
    included: ImageId | None = None
    """The digest of `image/config.json`, if the image is in the bundle."""


class Environment(_StrictModel):
    image: Image = Image()
    packages: dict[str, str] | None = None
    """The version of each package at the end of the run, keyed by manager and name. None if they are unknown."""
    uid: int = 0
    home: str = ""
    """The home folder in the container of the user `uid`, whom the actions ran as."""
    setup: str | None = None
    setup_env: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    """The variables that set-up adds for each action, such as a PATH with a virtualenv."""
    time_zone: TimeZone | None = None
    installs: bool = False
    hosts: Annotated[list[str], Field(max_length=200)] = []
    public: bool = False
    services: Annotated[list[Annotated[str, Field(min_length=1)]], Field(max_length=100)] = []
    variables: list[str] = []
    limits: dict[Literal["memory", "cpus", "pids", "disk"], Annotated[float, Field(gt=0, le=2**60)]] = {}
    """The recorded resource limits. A replay reports where they exceed its own, and never applies them."""
    max_output: Annotated[int, Field(ge=100, le=10_000_000)] = 16_000
    read_only: bool = False
    on_copy: bool = False


class Manifest(_StrictModel):
    format: str = FORMAT
    version: int = VERSION
    made_by: str = __version__
    recorded_by: str = ""
    """The version that began the session, if that was older than the one that exported it."""
    title: str = ""
    began: Timestamp = 0
    ended: Timestamp = 0
    environment: Environment = Environment()
    repositories: Annotated[list[Repository], Field(max_length=1000)] = []
    untracked: list[str] = []
    steps: Annotated[list[RecordedStep], Field(max_length=100_000)] = []
    """The steps in order. Step 0 is the set-up."""

    @property
    def is_from_0_1(self) -> bool:
        """Whether the run was recorded by version 0.1, whose sandbox mounted the user's folder directly."""
        return (self.recorded_by or self.made_by).split(".")[:2] == ["0", "1"]

    def to_json(self) -> bytes:
        return json.dumps(self.model_dump(), indent=1).encode()


def parse(data: bytes) -> Manifest:
    try:
        fields = json.loads(data)
        # Refuse a string that cannot be encoded, since it could be neither a command nor a file name.
        json.dumps(fields, ensure_ascii=False).encode(errors="surrogateescape")
    except (ValueError, RecursionError) as error:
        raise BadBundleError("its manifest is damaged") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise BadBundleError("it is not one of astra's", "Make one with `astra export`.")
    if isinstance(version := fields.get("version"), int) and version > VERSION:
        raise BadBundleError(f"it has version {version}, and this astra reads up to {VERSION}", "Upgrade astra.")
    try:
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))[:200]
        raise BadBundleError(f"its manifest has a bad {place} ({fault['msg']})") from None
    numbers = [step.number for step in manifest.steps]
    if numbers != sorted(set(numbers)):
        raise BadBundleError("its steps are out of order")
    return manifest
