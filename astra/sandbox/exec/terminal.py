"""An interactive shell in the sandbox, on the user's own terminal."""

import os
import select
import signal
import socket
import sys
import termios
import tty
from contextlib import suppress
from typing import Any

from astra.base.mounts import WORKSPACE
from astra.sandbox.engine.client import asking
from astra.sandbox.exec.running_container import RunningContainer

_NON_INTERACTIVE_VARIABLES = (
    "PAGER",
    "GIT_PAGER",
    "MANPAGER",
    "EDITOR",
    "VISUAL",
    "GIT_EDITOR",
    "NO_COLOR",
    "GIT_TERMINAL_PROMPT",
)
"""These variables turn off pagers, editors and colour for the agent. A person wants those."""


def attach(running: RunningContainer) -> int:
    """Connect this process's terminal to a shell until that exits, and return its exit code."""
    api = running.container.engine.api
    env = {name: value for name, value in running.env.items() if name not in _NON_INTERACTIVE_VARIABLES}
    # The shell waits for a line first, because the SDK drops output that comes early.
    start = f'read -r _; {running.runner.profile}; exec "$(command -v bash || echo /bin/sh)"'
    with asking("open a shell in the sandbox"):
        created = api.exec_create(
            running.container.id,
            ["/bin/sh", "-c", start],
            stdin=True,
            tty=True,
            user=running.user,
            environment=env | {"TERM": os.environ.get("TERM", "xterm")},
            workdir=WORKSPACE,
        )["Id"]
        attached: Any = api.exec_start(created, tty=True, socket=True)

        def resize(*_: object) -> None:
            with suppress(OSError):
                api.exec_resize(created, *reversed(os.get_terminal_size(0)))

        saved, previous = termios.tcgetattr(0), signal.signal(signal.SIGWINCH, resize)
        try:
            resize()
            tty.setraw(0, termios.TCSANOW)
            _relay(getattr(attached, "_sock", attached))
        finally:
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
            signal.signal(signal.SIGWINCH, previous)
            attached._response.close()
        return int(api.exec_inspect(created)["ExitCode"] or 0)


def _relay(stream: socket.socket) -> None:
    stream.sendall(b"\n")
    while True:
        ready = select.select([0, stream.fileno()], [], [])[0]
        is_output = stream.fileno() in ready
        if not (data := stream.recv(1 << 16) if is_output else os.read(0, 1 << 16)):
            return
        if is_output:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            stream.sendall(data)
