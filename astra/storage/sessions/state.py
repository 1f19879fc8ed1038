"""What a session needs to carry on, besides its messages and checkpoints."""

from typing import Any, Literal

from pydantic import Field

from astra.messages import Record


class TaskState(Record):
    """The request whose work has yet to be accepted."""

    after_step: int
    verify: str | None = None
    """The `--verify` under which the checks were found."""
    checks: list[dict[str, Any]] | None = None


class SetupState(Record):
    """The setup that was run."""

    command: str | None = None
    fingerprint: str = ""
    env: dict[str, str] = {}
    step: int = 0
    """The checkpoints of earlier steps lack its files."""


class CachedSetupState(Record):
    """The cached setup that the sandbox stands on."""

    name: str = Field(alias="owner")


class SessionState(Record):
    scratch: bool = False
    """The session is a throwaway: it is not listed, and is not worth a snapshot."""
    variables: list[str] = []
    """The names that were ever given to `--env`."""
    disk: int = 0
    """Bytes outside the checkpoint store, as of the last stop."""

    # The conversation.
    task: TaskState | None = None
    plan: dict[str, Any] | None = None
    rules: str = ""
    """The ground rules, as the model last heard them."""
    unbriefed: bool = False
    """The model has not had the repository described yet."""
    undone: bool = False
    """The model has yet to hear of an undo."""
    removed: bool = False
    """The model has yet to hear that its container was removed."""
    news: str = ""
    """What else it has yet to hear."""

    # The container.
    container: Literal["open", "closed", "patched", "void"] | None = None
    """`open` from a start until its last delta is taken, and then `closed`; or `patched`, where a commit would have
    taken longer than putting the deltas back. `void` once a rewind or a fork has made the checkpoints the only truth.
    """
    snapshot: bool = False
    """The engine was left with an image."""
    image: str | None = ""
    """What it was started on. None is astra's own image, and "" is no start yet."""
    base: str | None = None
    """That image's id, as its name may since have passed to another."""
    loaded_image: str | None = None
    """The image that a replay loaded from its bundle, which goes with the last session that uses it."""
    setup: SetupState | None = None
    setup_notes: list[str] = []
    setup_given: bool = False
    """`--setup` was given anew for the coming start."""
    cached_setup: CachedSetupState | None = Field(default=None, alias="seed")
    commits: dict[str, str] = {}
    """By repository, the agent's last commit that was brought back."""

    # The workspace.
    detached: bool = False
    """The user's edits do not reach its copy, as in a fork."""
    outputs: list[str] = []
    """The paths in the workspace to which astra writes its own output. They never cross."""
    stashes: list[str] = []
    """The sandbox's git stashes from which the user's work has been put back."""
    thinned_until: int = 0
    """The checkpoints between the start and this step were dropped."""

    def had_another_image(self, image: str | None) -> bool:
        return self.image not in ("", image)
