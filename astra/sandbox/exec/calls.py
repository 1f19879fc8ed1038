"""Answering the helpers that need the host. `scripts/call-host.sh` is the other side.

A helper puts its request into a folder, and rings by writing a marker into its action's output. All of that is in the
hands of the agent, so a request is as untrusted as a command.
"""

import os
import threading
from contextlib import suppress

from astra.base.mounts import PRIVATE
from astra.errors import SandboxError
from astra.messages import Image
from astra.sandbox.exec import images
from astra.sandbox.exec.terminals import Launch, TerminalError, Terminals
from astra.sandbox.exec.user_files import UserFiles

_MAX_REQUEST = 1 << 20


class HelperCalls:
    """Answers the calls of one action, on the thread that reads its output."""

    def __init__(self, files: UserFiles, terminals: Terminals) -> None:
        self.images: list[Image] = []
        self.abandoned = threading.Event()
        """This is set when the action is killed, and ends any wait for a terminal."""
        self._files, self._terminals = files, terminals

    def answer(self, helper_pid: int) -> None:
        folder = f"{PRIVATE}/run/call-{helper_pid}"
        try:
            status, text = 0, self._carry_out(folder)
        except (SandboxError, TerminalError, images.ImageError) as error:
            status, text = 1, f"{error}\n"
        with suppress(SandboxError):  # The helper may have been killed.
            self._files.shell.write(f"{folder}/answer", text.encode(errors="replace"))
        with suppress(SandboxError):
            self._files.shell.call("wake", f"{folder}/status", str(status))

    def _carry_out(self, folder: str) -> str:
        request = self._files.read(f"{folder}/request", _MAX_REQUEST)
        match os.fsdecode(request).split("\0") if len(request) < _MAX_REQUEST else []:
            case ["astra-view", _, path, ""]:
                return self._view(path, f"{folder}/input")
            case ["astra-terminal", working_folder, *arguments, ""]:
                return self._terminals.run(arguments, Launch(working_folder, f"{folder}/input"), self.abandoned)
        raise SandboxError("The helper's request is too long or malformed.")

    def _view(self, name: str, copy: str) -> str:
        if len(self.images) >= images.MAX_IN_AN_ACTION:
            raise images.ImageError(
                f"{name} is not shown, because an action can show only {images.MAX_IN_AN_ACTION} images."
            )
        image, width, height = images.load(name, self._files.read(copy, images.MAX_BYTES + 1))
        self.images.append(image)
        return f"Showing {image.name} ({image.media_type}, {width}x{height}).\n"
