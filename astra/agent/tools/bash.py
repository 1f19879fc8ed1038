"""The tool that runs a command."""

from pydantic import Field

from astra.agent.tools.base import Action, Tool


class Bash(Tool):
    """Run a command or a script in the sandbox's shell, and get its exit code and output."""

    name = "bash"

    command: str = Field(pattern=r"\S")
    timeout: float = Field(0, ge=0, description="Seconds to allow, if the usual limit is too short.")

    def action(self) -> Action:
        return Action(self.command, timeout=self.timeout or None)
