"""The agents that call native tools of a hosted model, each started as its maker documents for an unattended run."""

import json
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from astra.frontends.evals.scripted_model import Line, Response
from bench.race.agents import TASK, RunSetup
from tests.models.servers.base import KEY, Turn
from tests.models.servers.messages import MessagesServer
from tests.models.servers.responses import ResponsesServer


@dataclass(frozen=True)
class _ToolCaller:
    program: Path
    submits_by_action = False
    server: ClassVar[type[MessagesServer | ResponsesServer]] = MessagesServer
    shell_tool = ("bash", "command")
    """The name of the tool that runs a command, and of its argument."""

    def reply(self, command: str) -> Line:
        tool, argument = self.shell_tool
        return self._streamed(Turn("Next step.", ((tool, {argument: command}),), thinking=""))

    def closing(self) -> Line:
        return self._streamed(Turn("The limits are raised.", thinking=""))

    def _streamed(self, turn: Turn) -> Line:
        """Make the whole reply before the run. It is made for an empty conversation, and checks no request."""
        with self.server([]) as server:
            stream: Callable[..., Iterable[str]] = server.stream
            return Response(list(stream(turn, {"model": "scripted", "messages": []}, uuid.uuid4().hex)))


class Astra(_ToolCaller):
    def command(self, setup: RunSetup) -> list[str]:
        return [str(self.program), "-t", TASK]

    def environment(self, setup: RunSetup) -> dict[str, str]:
        return _anthropic(setup) | {"ASTRA_HOME": str(setup.home)}


class ClaudeCode(_ToolCaller):
    shell_tool = ("Bash", "command")

    def command(self, setup: RunSetup) -> list[str]:
        # Without the second setting, it would run the commands with no sandbox where it cannot make one.
        settings = json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}})
        return [str(self.program), "-p", TASK, "--allowedTools", "Bash", "--settings", settings]

    def environment(self, setup: RunSetup) -> dict[str, str]:
        return _anthropic(setup) | {"HOME": str(setup.home), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


class Codex(_ToolCaller):
    server = ResponsesServer
    shell_tool = ("exec_command", "cmd")

    def command(self, setup: RunSetup) -> list[str]:
        provider = f"model_providers.scripted={{name='scripted',base_url='{setup.url}',wire_api='responses'}}"
        model = ["-m", "scripted", "-c", provider, "-c", "model_provider=scripted"]
        return [str(self.program), "exec", "-s", "workspace-write", *model, TASK]

    def environment(self, setup: RunSetup) -> dict[str, str]:
        return {"HOME": str(setup.home)}


def _anthropic(setup: RunSetup) -> dict[str, str]:
    return {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": setup.url.removesuffix("/v1")}
