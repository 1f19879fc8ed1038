"""One program that runs on a pty. The engine makes the pty, so the image needs no tool for it."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from astra.base.callbacks import discard
from astra.base.threads import Scope, wait_until_done
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.sandbox.engine.channel import Channel, ChannelClosedError
from astra.sandbox.engine.client import asking
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.output import Output
from astra.sandbox.exec.plain_text import PlainText
from astra.sandbox.exec.scripts import script
from astra.sandbox.exec.shell import new_marker

_ROWS, _COLUMNS = 50, 200
_QUIET_SECONDS = 0.4
_POLL_SECONDS = 0.02
_SECONDS_PER_BYTE = 1 / (1 << 20)
"""Reading no faster than this holds back a program that floods, which would otherwise keep the host busy."""


class _PtyChannel(Channel):
    """The engine passes on a pty's output as it is, without frames."""

    def _take_frames(self) -> bytes:
        data, self._frames = bytes(self._frames), bytearray()
        return data


class PtyProgram:
    """A thread collects its output until it ends. `arguments` are those of `scripts/terminal.sh` after the marker."""

    def __init__(self, container: Container, user: str, arguments: list[str], new_output: Callable[[], Output]) -> None:
        self._api, marker = container.engine.api, new_marker()
        with asking("open a terminal in the sandbox"):
            command = ["/bin/sh", "-c", script("terminal"), "sh", marker, *arguments]
            self._id = self._api.exec_create(container.id, command, stdin=True, tty=True, user=user)["Id"]
            self._channel = _PtyChannel(self._api.exec_start(self._id, tty=True, socket=True))
        try:
            with asking("size a terminal in the sandbox"), self._channel.within(10):
                self._api.exec_resize(self._id, _ROWS, _COLUMNS)
                self._channel.send(b"\n")
                self.pid = int(self._channel.read_until(marker.encode(), discard))
        except (SandboxError, ChannelClosedError, ValueError) as error:
            self._channel.close()
            raise SandboxError("The terminal could not be started. The sandbox may be out of processes.") from error
        self._new_output, self._output = new_output, new_output()
        self._lock = threading.Lock()
        self._last_activity = time.monotonic()
        self._unread_bytes = 0
        """How much has come since the last read. It is negative while the echo of typed text is still to come."""
        self._is_closed = False
        self._threads = Scope()
        self._typing: Future[None] | None = None
        self._collecting = self._threads.start(self._collect)

    @property
    def has_ended(self) -> bool:
        return self._collecting.done()

    def type(self, text: str) -> bool:
        """Type without waiting for the program to read it. Return False if it has still not taken the last text."""
        if self._typing and not wait_until_done(self._typing, Cancel(), timeout=1):
            return False
        data = os.fsencode(text)
        with self._lock:
            self._unread_bytes, self._last_activity = -len(data), time.monotonic()
        self._typing = self._threads.start(self._send, data)
        return True

    def wait(self, seconds: float, abandoned: threading.Event) -> None:
        """Wait until the program has ended, or has printed more than an echo and then gone quiet."""
        deadline = time.monotonic() + seconds
        while not self.has_ended and (now := time.monotonic()) < deadline:
            if (self._unread_bytes > 0 and now - self._last_activity > _QUIET_SECONDS) or abandoned.wait(_POLL_SECONDS):
                return

    def take_output(self) -> str:
        with self._lock:
            output, self._output, self._unread_bytes = self._output, self._new_output(), 0
        return output.finish()

    def exit_code(self) -> int | None:
        """Return the code of a program that has ended, or None if the engine did not tell it."""
        return self._collecting.result()

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()
        self._threads.join(timeout=1)

    def _send(self, data: bytes) -> None:
        with suppress(ChannelClosedError):
            self._channel.send(data)

    def _collect(self) -> int | None:
        plain = PlainText()
        with suppress(ChannelClosedError):
            while data := self._channel.receive():
                text = plain.feed(data)
                with self._lock:
                    self._output.feed(text)
                    self._unread_bytes += len(text)
                    self._last_activity = time.monotonic()
                time.sleep(len(data) * _SECONDS_PER_BYTE)
        return self._ask_for_exit_code()

    def _ask_for_exit_code(self) -> int | None:
        """The engine may learn of the exit a moment after the output ends, and forgets it within minutes."""
        with suppress(SandboxError), asking("inspect a terminal in the sandbox"):
            for _ in range(50):
                if not (details := self._api.exec_inspect(self._id))["Running"]:
                    return int(details["ExitCode"] or 0)
                if self._is_closed:
                    break
                time.sleep(_POLL_SECONDS)
        return None
