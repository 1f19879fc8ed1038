"""/mcp."""

from astra.base.text import listed
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Report


def mcp(chat: ChatContext, name: str = "") -> None:
    """Show how the servers are doing, or start one again. Neither waits for a task that is running."""
    if not (run := chat.active.run):
        chat.emit(Notice("The sandbox is stopped. Any MCP server starts with it, at the next request."))
    elif not (run.mcp and (servers := run.mcp.servers.by_name)):
        chat.emit(Notice("This session has no MCP server. One that you add with `astra mcp add` is used after /new."))
    elif not name:
        chat.emit(Report("MCP servers", run.mcp.servers.states()))
    elif name in servers:
        run.mcp.restart(name, chat.active.stopping)
        chat.emit(Notice(f"Starting {name} again. The next request has its tools."))
    else:
        raise UsageError(f"There is no MCP server named {name}. There are: {listed([*servers], 40)}.")
