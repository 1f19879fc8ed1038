"""Scripted models, one for each wire format, that refuse the requests which the real services refuse.

    with MessagesServer([bash("ls", "pwd"), "Done."]) as server:
        ...  # Run astra with `server.environment`, or with `--base-url server.gateway`.
    assert not server.refusals

A script's line is a `Turn`, the text of a reply with no call, a whole `Response`, or a function that makes one of those
from the request. A refused request uses up no line.
"""

from tests.models.servers.base import Turn, bash
from tests.models.servers.chat import ChatServer
from tests.models.servers.messages import MessagesServer
from tests.models.servers.responses import ResponsesServer

SERVERS = {"chat": ChatServer, "responses": ResponsesServer, "messages": MessagesServer}

__all__ = ["SERVERS", "ChatServer", "MessagesServer", "ResponsesServer", "Turn", "bash"]
