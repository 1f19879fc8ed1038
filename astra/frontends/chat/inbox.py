"""The lines that the user has sent, waiting for the chat's worker thread."""

import re
import threading
from collections import deque

from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import Emit, Requested
from astra.frontends.chat.events import StatusChanged, Unsent

MAX_LINE = 1 << 20
_COMMAND = re.compile(r"(/[\w:-]*)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)


def is_command(line: str) -> bool:
    """Say whether a line is a slash command, or a shell command after a `!`.

    One that starts with a path, such as /usr/bin/env, or with an image in Markdown is a message.
    """
    return bool(_COMMAND.fullmatch(line)) or (line.startswith("!") and not re.match(r"!\[\S", line))


class Inbox:
    """A queue of lines that any thread may add to, and that one worker thread takes from."""

    def __init__(self, emit: Emit) -> None:
        self.cancel = Cancel()
        """Cancels the work on the current line. Each line gets a new one."""
        self._emit = emit
        self._lines: deque[str] = deque()
        self._lock = threading.RLock()
        """Use this, not `with self._changed`: that runs Python code, in which Ctrl-C could leave the lock held."""
        self._changed = threading.Condition(self._lock)
        self._is_working, self._is_closed = True, False

    @property
    def busy(self) -> bool:
        with self._lock:
            return self._is_working or bool(self._lines)

    @property
    def queued(self) -> list[str]:
        with self._lock:
            return list(self._lines)

    def put(self, line: str) -> None:
        with self._lock:
            self._lines.append(line)
            self._changed.notify()
        self._emit(StatusChanged())

    def wait_for_line(self) -> str | None:
        """Mark the worker as idle until there is a line to return. Return None once the inbox is closed."""
        with self._lock:
            self._is_working = False
            self._emit(StatusChanged())
            self._changed.wait_for(lambda: self._lines or self._is_closed)
            self._is_working, self.cancel = True, Cancel()
            return None if self._is_closed else self._lines.popleft()

    def take_messages(self) -> list[str]:
        """Take the messages that can join the running task. A message behind a queued command waits for it."""
        taken = []
        with self._lock:
            while self._lines and not is_command(self._lines[0]) and len(self._lines[0]) <= MAX_LINE:
                self._emit(Requested(self._lines[0]))
                taken.append(self._lines.popleft())
        return taken

    def interrupt(self) -> None:
        """Cancel the current line, and give the queued lines back to the user."""
        with self._lock:
            lines, self._lines = self._lines, deque()
            self.cancel.request(Stop(Status.INTERRUPTED, "Cancelled."))
        if lines:
            self._emit(Unsent("\n".join(lines)))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.interrupt()
            self._changed.notify()
