"""The tool that leaves a command running on a terminal."""

from typing import Literal

from pydantic import Field

from astra.agent.tools.base import Action, Tool
from astra.sandbox.exec import helpers

_SECONDS_BEYOND_WAIT = 30
_KEYS = f"ctrl-a to ctrl-z, {', '.join(helpers.NAMED_KEYS)}. The default is enter"


class Terminal(Tool):
    """Keep a command running on a terminal of its own, such as a server, a REPL or a debugger.

    Each operation returns what the terminal has printed since the last.
    """

    name = "terminal"

    operation: Literal["start", "send", "read", "stop"]
    id: str = Field(min_length=1, description="A short name that you choose for the terminal.")
    text: str = Field("", description="For start, the command. For send, what to type.")
    key: str = Field(
        "",
        description=f"For send, the key to press after the text: {_KEYS}.",
    )
    wait: float = Field(
        0, ge=0, description=f"The most seconds to wait for output. The default is {helpers.DEFAULT_WAIT}."
    )

    def action(self) -> Action:
        wait, timeout = self.wait or None, self.wait + _SECONDS_BEYOND_WAIT if self.wait else None
        match self.operation:
            case "start":
                return Action(helpers.terminal_start(self.id, self.text, wait), timeout=timeout)
            case "send":
                keys = [self.key] if self.key else []
                return Action(helpers.terminal_send(self.id, self.text, keys, wait), timeout=timeout)
            case "read":
                return Action(helpers.terminal_read(self.id, wait), approval="read", timeout=timeout)
            case "stop":
                return Action(helpers.terminal_stop(self.id), approval="read")
