"""What a session needs to carry on, besides its messages and checkpoints.

It has three parts, so that no two threads write the same one while a session is live.
"""

from typing import Any, Literal

from pydantic import Field, model_validator

from astra.info import Verification
from astra.messages import Record, UserCommand


class TaskState(Record):
    """The request whose work has yet to be accepted."""

    after_step: int
    verify: str | None = None
    """The value of `--verify` under which the checks were found."""
    checks: list[dict[str, Any]] | None = None


class ConversationState(Record):
    """What the model is working on and has yet to hear. The thread that runs the loop writes it."""

    task: TaskState | None = None
    plan: dict[str, Any] | None = None
    verdicts: dict[int, Verification] = {}
    """The verdict that was given after each step that submitted changes."""
    is_question: bool = False
    """The session is one of `astra ask`, in which plan mode asks for an answer and not for a plan."""
    rules: str = ""
    """The description of the sandbox and the procedure, as the model last heard it."""
    unbriefed: bool = False
    """The model has not had the repository described yet."""
    undone: bool = False
    """The model has yet to hear of an undo that an earlier version made. Later ones are read from the checkpoints."""
    ran: list[UserCommand] = []
    """The commands that the user has run since their last message, of which the model has yet to hear."""
    removed: bool = False
    """The model has yet to hear that its container was removed. A start sets this before the loop begins."""
    news: str = ""
    """Anything else that the model has yet to hear."""
    offered_ports: list[int] = []
    """The ports that the user was told they could publish. The thread that hears of a port replaces the list."""


class SetupState(Record):
    """The setup that was run."""

    command: str | None = None
    fingerprint: str = ""
    env: dict[str, str] = {}
    step: int = 0
    """The checkpoints of earlier steps lack the setup's files."""


class CachedSetupState(Record):
    """The cached setup whose snapshot the sandbox starts from."""

    name: str = Field(alias="owner")


class ServiceFile(Record):
    path: str
    """Where it goes in the service's container."""
    base64: str
    is_executable: bool = False


class Service(Record):
    """A container that runs beside the sandbox. Where a field is None, the image's own setting holds."""

    name: str
    image: str
    environment: dict[str, str] = {}
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    healthcheck: list[str] | None = None
    must_finish: bool = False
    """It is ready only once it has ended with success."""
    aliases: list[str] = []
    ports: dict[int, int] = {}
    """For each port that it publishes, the one on which it listens."""
    files: list[ServiceFile] = []

    @property
    def host_names(self) -> list[str]:
        return [self.name, *self.aliases]


class Declared(Record):
    """What the user agreed to take from a devcontainer.json, a Compose file or a .mcp.json."""

    image: str | None = None
    build: str | None = None
    """The cached setup whose snapshot the image is, if it was built."""
    variables: dict[str, str] = {}
    commands: list[str] = []
    services: list[Service] = []
    mcp_servers: dict[str, dict[str, Any]] = {}
    """Their entries, with no variable filled in."""


class TimeZone(Record):
    """A zone's name in the tz database, if it has one, and its current rule as POSIX writes it in TZ."""

    name: str = Field(default="", pattern=r"^[A-Za-z0-9_+/-]{0,100}$")
    rule: str = Field(pattern=r"^([A-Za-z]{3,9}|<[A-Za-z0-9+-]{3,9}>)[+-]?[0-9][A-Za-z0-9<>+:,./-]{0,100}$")


class SandboxState(Record):
    """Where the container's files and the sandbox's git stand. The session's owner thread writes it."""

    container: Literal["open", "closed", "patched", "void"] | None = None
    """`open` from a start until its last delta is taken, and then `closed`; or `patched`, where a commit would have
    taken longer than putting the deltas back. `void` once a rewind or a fork has made the checkpoints the only truth.
    """
    snapshot: bool = False
    """The engine has an image with the container's files."""
    image: str | None = ""
    """The image that the container was started on. None is astra's own image, and "" means that it never started."""
    base: str | None = None
    """That image's id, as its name may since have passed to another."""
    setup: SetupState | None = None
    setup_notes: list[str] = []
    declared: dict[str, Declared] = {}
    """Its keys are `devcontainer`, `compose` and `mcp`."""
    cached_setup: CachedSetupState | None = Field(default=None, alias="seed")
    commits: dict[str, str] = {}
    """For each repository, the agent's last commit that was brought back, or that is held in the session's folder."""
    branches: list[str] = []
    """The branches that those commits are on, as the user is told of them."""
    stashes: list[str] = []
    """The sandbox's git stashes from which the user's work has been put back."""
    left_stashes: list[str] = []
    """The stashes that the sandbox had at the end of the last turn, as the user is told of them."""

    @property
    def services(self) -> list[Service]:
        return [service for declared in self.declared.values() for service in declared.services]

    @property
    def declared_image(self) -> str | None:
        return next((declared.image for declared in self.declared.values() if declared.image), None)

    def had_another_image(self, image: str | None) -> bool:
        return self.image not in ("", image)


class LandingState(Record):
    """The session's latest `astra land`."""

    branch: str
    base: str = ""
    """The branch that the user was on before."""
    files: dict[str, str] = {}
    """Whether the landed commits create, update or delete each path."""
    subjects: list[str] = []
    """The first line of each landed commit that the agent made itself."""
    unfinished: list[str] = []
    """Until the landing is done, the branch's commit before it and after it. The first is empty for a new branch."""


class SessionState(Record):
    """Its own fields are written by whoever holds the session's claim, while no sandbox is running."""

    conversation: ConversationState = Field(default_factory=ConversationState)
    sandbox: SandboxState = Field(default_factory=SandboxState)
    scratch: bool = False
    """The session is a throwaway: it is not listed, and its container's files are not kept."""
    detached: bool = False
    """The user's edits do not reach the session's copy, as in a fork."""
    holds_commits: bool = False
    """The agent's commits get a branch in the user's repository only when they land it, as for a losing attempt."""
    time_zone: TimeZone | None = None
    """The user's zone when the session began, which it keeps so that its steps can be replayed. None is UTC."""
    variables: list[str] = []
    """The names that were ever given to `--env`."""
    outputs: list[str] = []
    """The paths in the workspace to which astra writes its own output. They are never copied in or out."""
    skills: list[str] = []
    """The names of the user's own skills that the sandbox is given."""
    setup_given: bool = False
    """`--setup` was given anew for the coming start."""
    declared_given: list[str] = []
    """Which of `--devcontainer`, `--compose` and `--mcp` were given for the coming start."""
    loaded_image: str | None = None
    """The image that a replay loaded from its bundle. It is removed with the last session that uses it."""
    landing: LandingState | None = None
    disk: int = 0
    """The bytes that the session took outside the checkpoint store when it last stopped."""
    thinned_until: int = 0
    """The checkpoints between the start and this step were dropped."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Version 0.1 stored the fields of all three parts side by side."""
        stored = dict(stored)
        parts = {"conversation": ConversationState.model_fields, "sandbox": SandboxState.model_fields}
        for name, fields in parts.items():
            keys = {field.alias or key for key, field in fields.items()} & stored.keys()
            stored.setdefault(name, {key: stored.pop(key) for key in keys})
        return stored
