"""The interface through which the agent's loop calls a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from astra.cancel import Cancel
from astra.events import Emit, Event
from astra.messages import Message, Reply, Usage


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model is told of it. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any]


class Model(Protocol):
    @property
    def name(self) -> str:
        """The value to pass as `-m` to get this model again."""

    @property
    def protocol(self) -> Literal["text", "tools"]:
        """Whether the next reply gives its actions as fenced blocks or as native tool calls."""

    def complete(self, messages: Sequence[Message], emit: Emit, cancel: Cancel) -> Reply:
        """Ask for the next reply, retrying temporary failures. Raises a `Stop`: the failure, or `cancel.reason`."""

    def context_window(self) -> int | None:
        """Return the most tokens that a call can hold, if known. Before the first reply, this may take 0.2 s."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class SideUsage(Event):
    """Tokens that were billed but belong to no `Reply`, such as a discarded attempt's. Add them to the totals."""

    model: str
    usage: Usage
