"""Carrying out one `astra-mcp` action, on the owner's thread."""

import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from astra.base.text import listed
from astra.base.threads import wait_until_done
from astra.cancel import Cancel
from astra.mcp.command import Command
from astra.mcp.config import RemoteServer
from astra.mcp.failures import CallRefusedError, ServerError
from astra.mcp.results import read_result
from astra.mcp.server import Container, LiveServer
from astra.mcp.servers import Servers, state_of
from astra.mcp.tools import Tool
from astra.messages import Result


class _UnknownNameError(Exception):
    pass


@dataclass
class Call:
    """With `changes_nothing`, a remote tool is refused, since astra could not take back what it does."""

    servers: Servers
    container: Container
    cancel: Cancel
    timeout: float | None
    changes_nothing: bool
    _began: float = field(default_factory=time.monotonic)

    def run(self, command: Command) -> Result:
        """Return the result with all of its output, which has yet to be redacted and cut."""
        try:
            match command.verb:
                case "call":
                    return self._call(command)
                case "describe":
                    return Result(self._find(command)[1].details, 0)
                case "restart":
                    self._server(command.name).start(self.container)
                    return self._list(command.name)
                case "list":
                    return self._list(command.name)
                case "invalid":
                    return Result(command.name, 2)
        except _UnknownNameError as error:
            return Result(str(error), 2)

    @property
    def _deadline(self) -> float | None:
        return self._began + self.timeout if self.timeout else None

    def _list(self, name: str) -> Result:
        lines = []
        for server in [self._server(name)] if name else self.servers.by_name.values():
            self._wait_for(server)
            lines += [f"{server.name}: {state_of(server)}", *(tool.summary for tool in server.tools)]
        return Result("\n".join(lines) or "There is no MCP server.", 0)

    def _call(self, command: Command) -> Result:
        server, tool = self._find(command)
        if self.changes_nothing and isinstance(server.config, RemoteServer) and not _is_read_only(server, tool):
            refusal = (
                f"Nothing ran: {server.name} acts outside the sandbox, where a plan, a question or one of several "
                "attempts may change nothing. The user can vouch for a tool with `astra mcp add --read-only`."
            )
            return Result("", -1, refusal)
        try:
            result = server.call(tool, command.arguments, self.container, self.cancel, self._deadline)
        except CallRefusedError as error:
            return Result(str(error), 1)
        except ServerError as error:
            return Result(str(error), -1, f"The MCP server {server.name} failed. The next call starts it again.")
        except TimeoutError:
            return Result("", -1, self._cut_off(server))
        text, images = read_result(tool.name, result)
        return Result(text, int(bool(result.get("isError"))), images=images)

    def _cut_off(self, server: LiveServer) -> str:
        if isinstance(server.config, RemoteServer):
            outcome = "The server was told to stop, but may have done the work."
        else:
            outcome = "The server was killed, and the next call starts it again."
        if self.cancel.reason:
            return f"The call was interrupted. {outcome}"
        more = f"For more time, make it a shell action with a timeout: astra-mcp mcp__{server.name}__TOOL 'JSON'."
        return f"The call timed out after {self.timeout:g} seconds. {outcome} {more}"

    def _server(self, name: str) -> LiveServer:
        if server := self.servers.by_name.get(name):
            return server
        raise _UnknownNameError(f"There is no such MCP server. There are: {listed([*self.servers.by_name], 40)}.")

    def _find(self, command: Command) -> tuple[LiveServer, Tool]:
        server = self._server(command.server)
        self._wait_for(server)
        if tool := next((tool for tool in server.tools if tool.name == command.name), None):
            return server, tool
        known = listed([tool.name for tool in server.tools], 40)
        raise _UnknownNameError(f"There is no such tool. {server.name}: {state_of(server)}\n{known}".strip())

    def _wait_for(self, server: LiveServer) -> None:
        wait_until_done(server.started, self.cancel, self._deadline and max(self._deadline - time.monotonic(), 0))


def _is_read_only(server: LiveServer, tool: Tool) -> bool:
    patterns = server.config.read_only if isinstance(server.config, RemoteServer) else ()
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in (tool.own_name, tool.name))
