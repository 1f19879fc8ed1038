"""The interface through which the agent's loop calls a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from astra.cancel import Cancel
from astra.events import Emit, Event
from astra.messages import Message, Reply, Usage


class Model(Protocol):
    @property
    def name(self) -> str:
        """The value to pass as `-m` to get this model again."""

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
