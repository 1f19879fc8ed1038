"""A server on the official library. Its arguments are `stdio` or a listening socket's descriptor, and a revision."""

import base64
import json
import os
import socket
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
server = MCPServer("sample", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def write(path: str, text: str) -> str:
    """Write a file, and say who did."""
    Path(path).write_text(text)
    return f"uid {os.getuid()} on {socket.gethostname()}"


@server.tool()
def picture() -> Image:
    return Image(data=base64.b64decode(PIXEL), format="png")


def refusal(request):
    """What a server of the older revision answers to `server/discover`."""
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "No such method"}})


def over_http(descriptor):
    """`/new` and `/old` are the two revisions, and `/sse` is the oldest transport. All want the token."""
    import uvicorn

    app, sse_app = server.streamable_http_app(), server.sse_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        is_probe = headers.get(b"mcp-method") == b"server/discover"
        status = 401 if headers.get(b"authorization") != f"Bearer {os.environ['TOKEN']}".encode() else 0
        if scope["type"] == "http" and (status := status or (400 if is_probe and scope["path"] == "/old" else 0)):
            await send({"type": "http.response.start", "status": status})
            await send({"type": "http.response.body"})
        elif scope.get("path") in ("/sse", "/messages/"):
            await sse_app(scope, receive, send)
        else:
            await app(scope | {"path": "/mcp"}, receive, send)

    config = uvicorn.Config(guarded, log_level="critical")
    anyio.run(uvicorn.Server(config).serve, [socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    if sys.argv[1] != "stdio":
        over_http(int(sys.argv[1]))
    else:
        if sys.argv[2] == "old":
            os.write(1, refusal(json.loads(os.read(0, 1 << 16))).encode() + b"\n")
        server.run()
