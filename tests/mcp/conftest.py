import os
import socket
import subprocess
import sys

import pytest

from tests.mcp.runs import SDK_SERVER, TOKEN


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine must not make a server count as slow."""
    monkeypatch.setattr("astra.mcp.servers.WAIT_SECONDS", 120)


@pytest.fixture(scope="session")
def remote():
    """The origin of a server on the official library, on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-P", SDK_SERVER, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], env=os.environ | {"TOKEN": TOKEN}) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            process.kill()
