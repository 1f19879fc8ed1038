"""Starting, calling and stopping the worker process. `jobs.py` is the code that runs in it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from astra.project.map import frames


class WorkerError(Exception):
    """The process died, or could not start. The next request starts another, unless the worker is closed."""


class WorkerProcess:
    """A worker that starts at the first request. Only one thread may call `ask`, but any thread may `close`."""

    def __init__(self, workspace: Path, hidden: Sequence[str]) -> None:
        self._arguments = [str(workspace), *hidden]
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch = ""
        self._closed = False
        self._lock = threading.Lock()

    def ask(self, job: str, calls: Sequence[tuple[Any, ...]] = ((),)) -> list[Any]:
        """Run `job` once for each tuple of arguments."""
        with suppress(EOFError, OSError, ValueError):
            with self._lock:
                if not self._process and not self._closed:
                    self._process = self._start()
                process = self._process
            if process and process.stdin and process.stdout:
                process.stdin.write(frames.pack((job, list(calls))))
                process.stdin.flush()
                return list(frames.unpack(process.stdout))
        self._stop()
        raise WorkerError

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        # Neither Python nor git may be found through a relative path, which could lead into the workspace.
        modules = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[3])]
        self._scratch = tempfile.mkdtemp(prefix="astra-repo-")
        environment = {
            "PATH": os.pathsep.join(filter(os.path.isabs, os.get_exec_path())),
            "PYTHONPATH": os.pathsep.join(modules),
            "TMPDIR": self._scratch,
            "ASTRA_SCRATCH": self._scratch,
            **{name: os.environ[name] for name in ("PYTHONHOME", "LD_LIBRARY_PATH") if name in os.environ},
        }
        command = [sys.executable, "-SP", "-Xutf8", "-m", "astra.project.map.jobs", *self._arguments]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        return subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=nowhere, cwd="/", env=environment, start_new_session=True
        )

    def _stop(self) -> None:
        with self._lock:
            if process := self._process:
                self._process = None
                # The process is not yet reaped, so its id cannot have been reused. Leaving the block closes its pipes
                # and reaps it.
                with suppress(OSError), process:
                    os.killpg(process.pid, signal.SIGKILL)
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)
                self._scratch = ""
