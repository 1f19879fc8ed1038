"""The worker process, which runs git and reads source files.

As a separate process it does not compete for astra's GIL, and a crash in a parser cannot take astra down.
"""

import os
import resource
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from astra.base.untrusted import paths
from astra.project import inventory
from astra.project.map import frames
from astra.project.map.facts import summarise
from astra.project.map.words import Vocabulary

_PARSE_SECONDS = 2
_PARSE_MEMORY_BYTES = 1 << 30


class Jobs:
    """Each public method is a job, which takes and returns plain data."""

    def __init__(self, workspace: Path, hidden: tuple[str, ...]) -> None:
        self._workspace, self._hidden = workspace, hidden
        self._vocabulary = Vocabulary()

    def git(self) -> object:
        return inventory.git_state(self._workspace, self._hidden)

    def survey(self) -> object:
        stamps = inventory.survey(self._workspace, self._hidden)
        return tuple(summarise(stamps)), stamps

    def restamp(self, known: list[str], new: list[str]) -> object:
        admitted = inventory.survey(self._workspace, self._hidden, only=new) if new else {}
        return inventory.stamps(self._workspace, known) | admitted

    def scan(self, path: str, limit: int) -> str | None:
        """Return the file's hashed words, or None if it is binary or generated."""
        data = paths.read(self._workspace, path, limit) or b""
        head = data[:500]
        if b"\0" in data or (b"DO NOT EDIT" in head and b"generated" in head.lower()) or b" @generated" in head:
            return None
        return self._vocabulary.of_file(path, data)

    def parse(self, path: str, limit: int) -> tuple[str, str]:
        from astra.project.map.outline import outline

        # No handler is set, so the signal ends this process even inside native code. It counts processor time.
        signal.setitimer(signal.ITIMER_PROF, _PARSE_SECONDS)
        found = outline(path, paths.read(self._workspace, path, limit) or b"")
        signal.setitimer(signal.ITIMER_PROF, 0)
        return found


def _listen(deliver: Callable[[Any], None]) -> None:
    """Deliver requests until the pipe closes, and then kill this process and any git that it started.

    The pipe closes even if astra is killed. Any other failure here ends the process too, or astra would wait for an
    answer that never comes.
    """
    try:
        while True:
            deliver(frames.unpack(sys.stdin.buffer))
    finally:
        shutil.rmtree(os.environ["ASTRA_SCRATCH"], ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


def serve(workspace: str, *hidden: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests: SimpleQueue[tuple[str, list[tuple[Any, ...]]]] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests.put]).start()
    jobs = Jobs(Path(workspace), hidden)
    # The first model call waits for this process for a second at most. After that, all other work comes first.
    low_priority_from = time.monotonic() + 1
    try:
        while True:
            job, calls = requests.get()
            if time.monotonic() > low_priority_from:
                os.setpriority(os.PRIO_PROCESS, 0, 19)
            if job == "parse":
                with suppress(ValueError, OSError):  # macOS refuses this limit, so only the time limit applies there.
                    resource.setrlimit(resource.RLIMIT_DATA, (_PARSE_MEMORY_BYTES, _PARSE_MEMORY_BYTES))
            sys.stdout.buffer.write(frames.pack([getattr(jobs, job)(*arguments) for arguments in calls]))
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        pass  # astra is gone, and the listener cleans up.
    except Exception:
        os._exit(1)


if __name__ == "__main__":
    serve(*sys.argv[1:])
