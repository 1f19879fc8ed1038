"""What a run tells its front ends. All text in an event is untrusted, and events may come from any thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from astra.info import AttemptInfo, Cost, Info, Tokens
from astra.messages import Usage


@dataclass(frozen=True)
class Event:
    pass


Emit = Callable[[Event], None]


@dataclass(frozen=True)
class Notice(Event):
    text: str
    level: Literal["progress", "info", "warning"] = "info"


@dataclass(frozen=True)
class ReplyText(Event):
    """The next piece of a reply that is still streaming. With `reasoning`, it is a piece of the model's thinking."""

    text: str
    reasoning: bool = False


@dataclass(frozen=True)
class ModelRetry(Event):
    """The call failed and is made again after `delay` seconds. What it had streamed is void."""

    reason: str
    attempt: int
    delay: float
    rate_limited: bool = False


@dataclass(frozen=True)
class RunStarted(Event):
    session: str
    model: str
    workspace: str
    sandbox: str
    resumed: bool


@dataclass(frozen=True)
class Requested(Event):
    text: str


@dataclass(frozen=True)
class StepStarted(Event):
    step: int


@dataclass(frozen=True)
class Replied(Event):
    """A whole reply. `prose` is what it says besides its actions and its reasoning."""

    prose: str
    usage: Usage


BY_USER = "user"
"""The `tool` of a command that the user of a chat has typed."""


@dataclass(frozen=True)
class ActionStarted(Event):
    """`command` is what the sandbox runs, whichever tool was called. `id` is that of a native tool call."""

    command: str
    tool: str = "bash"
    id: str | None = None


@dataclass(frozen=True)
class ActionOutput(Event):
    text: str


@dataclass(frozen=True)
class ActionFinished(Event):
    returncode: int
    exception: str
    id: str | None = None


@dataclass(frozen=True)
class StepFinished(Event):
    """`tokens` and `cost` are the session's so far."""

    step: int
    seconds: float
    tokens: Tokens
    cost: Cost


@dataclass(frozen=True)
class RunFinished(Event):
    session: str
    exit_code: int
    reason: str
    info: Info
    attempts: Sequence[AttemptInfo] = ()


@dataclass(frozen=True)
class AttemptEvent(Event):
    """An event of one of several attempts that run side by side. They are numbered from 1."""

    attempt: int
    event: Event


@dataclass(frozen=True)
class CheckStarted(Event):
    """The project's check runs. Its output and its end come as an action's do."""

    command: str
    evidence: str


@dataclass(frozen=True)
class PortPublished(Event):
    """`port` of the sandbox can now be reached on the host's loopback, as `host_port`."""

    port: int
    host_port: int
    url: str
