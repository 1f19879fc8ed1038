"""Joining a run's MCP servers to its workbench and its model. Only a run that may have a server imports this."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from astra.base.redaction import Redactor
from astra.base.threads import wait_for
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit, Notice
from astra.mcp import command, sources
from astra.mcp.calls import Call
from astra.mcp.config import RemoteServer, Server
from astra.mcp.servers import Servers
from astra.mcp.tools import Tool
from astra.mcp.variables import origin, secrets_of
from astra.messages import Result
from astra.models.base import ToolSpec
from astra.sandbox.exec.output import Output
from astra.storage.sessions.session import Session
from astra.workbench.container import SessionContainer
from astra.workbench.executor import Action, HostCommand
from astra.workbench.workbench import Workbench


class McpTools:
    """The user's servers are read at once, since their credentials must be known before any output is."""

    servers: Servers
    """It exists once `attach` has been called."""

    def __init__(self, session: Session, given: Sequence[Server], emit: Emit) -> None:
        self._emit, self._folder = emit, Path(session.header.workspace or ".").absolute()
        self._users = sources.users_servers(given, self._folder, lambda text: emit(Notice(text, "warning")))
        self.may_be_discarded = False
        """The run is one of several attempts, so it must do nothing outside its sandbox."""
        self._offered: list[Tool] = []
        self._spawned: Future[None] | None = None
        self.secrets = {
            f"credential {number} of {server.name}": secret
            for server in self._users
            for number, secret in enumerate(sorted(secrets_of(server)), 1)
        }

    @property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._offered if tool.spec]

    def attach(self, workbench: Workbench, redactor: Redactor) -> None:
        self._workbench, self._redactor = workbench, redactor
        self.servers = Servers(self._emit, redactor, workbench.network.blocked)
        self.servers.add(self._users)
        workbench.on_host = self._on_host

    def start(self, cancel: Cancel) -> None:
        """Call this right after the workbench's `start`, so that the programs start before any action does."""
        self.servers.start(None)
        self._spawned = self._workbench.with_container(self._spawn, cancel)

    def gather(self, cancel: Cancel) -> bool:
        """Settle which tools the next request offers, and say whether they have changed."""
        self._workbench.describe(cancel)  # By then the user has been asked about the repository's servers.
        if self._spawned and (self._users or self._declared()):
            with suppress(SandboxError):  # The turn's own start, or its first action, deals with the sandbox.
                wait_for(self._spawned, cancel)
            self.servers.wait(cancel)
        before, self._offered = self._offered, self.servers.offered()
        return self._offered != before

    def brief(self, *, is_native: bool) -> None:
        self._workbench.tool_notes = self.servers.briefing(self._offered, is_native=is_native)

    def restart(self, name: str, cancel: Cancel) -> None:
        """Have a server started again, and return at once."""
        self._spawned = self._workbench.with_container(self.servers.by_name[name].start, cancel)

    def _declared(self) -> dict[str, object]:
        declared = self._workbench.session.state.sandbox.declared.get("mcp")
        return dict(declared.mcp_servers) if declared else {}

    def _spawn(self, container: SessionContainer) -> None:
        passed = self._workbench.settings.variables()
        self.servers.add(sources.repositorys_servers(self._declared(), passed, self._folder, self.servers.warn))
        self.servers.start(container)

    def _on_host(self, text: str) -> HostCommand | None:
        if not (parsed := command.parse(text)):
            return None
        answer, server = partial(self._answer, parsed), self.servers.by_name.get(parsed.server)
        if parsed.verb not in ("call", "restart"):
            return HostCommand(answer)
        note = "It runs in the sandbox."
        if server and isinstance(server.config, RemoteServer):
            note = f"This goes to {origin(server.config)}, outside the sandbox. Undo cannot take back what it does."
        if parsed.verb == "restart":
            return HostCommand(answer, "Start this MCP server again?", note, f"astra-mcp --restart {parsed.name}")
        return HostCommand(answer, "Call this MCP tool?", note, f"astra-mcp {parsed.name}")

    def _answer(self, parsed: command.Command, container: SessionContainer, action: Action, cancel: Cancel) -> Result:
        changes_nothing = action.author == "plan" or self.may_be_discarded
        result = Call(self.servers, container, cancel, action.timeout, changes_nothing).run(parsed)
        limit = action.max_output or self._workbench.settings.max_output
        output = Output(limit, action.show, self._redactor, container.save_output)
        text = result.output if result.output[-1:] in ("", "\n") else f"{result.output}\n"
        output.feed(text.encode(errors="replace"))
        return replace(result, output=output.finish())
