"""What a tool is, and the action that a call of it becomes."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

Approval = Literal["command", "read"]
"""When a user who approves actions is asked: as the command's text warrants, or never."""


@dataclass(frozen=True)
class Action:
    """One thing that a reply asks for. Every tool's work is a shell command, which a replay can run again."""

    command: str
    tool: str = "bash"
    id: str | None = None
    """The id of the tool call. A fenced block has none."""
    approval: Approval = "command"
    timeout: float | None = None
    """The seconds that the model asked for."""
    error: str = ""
    """Why the call cannot be run, in words for the model."""


class Tool(BaseModel):
    """One call of a tool. A subclass's fields are the arguments, and its docstring is what the model is told."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]

    @abstractmethod
    def action(self) -> Action: ...
