"""Runs astra on a real pseudo-terminal. The benchmark uses this too."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time

_SEQUENCE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
# A controlling terminal has to be claimed from inside the new session, which `preexec_fn` cannot do safely.
_CLAIM = 'exec "$@" <>"$0" >&0 2>&0'


class Terminal:
    def __init__(self, words, folder, env=None, size=(24, 80)):
        self._ours, self._theirs = os.openpty()
        self._open = [self._ours, self._theirs]
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        self.modes = termios.tcgetattr(self._theirs)
        self.modes[3] &= ~termios.ECHO  # With no echo, all output comes from astra.
        termios.tcsetattr(self._theirs, termios.TCSANOW, self.modes)
        self.raw, self._seen = b"", 0
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.process = subprocess.Popen(
            ["sh", "-c", _CLAIM, os.ttyname(self._theirs), sys.executable, "-P", "-m", "astra", *map(str, words)],
            cwd=folder,
            env=inherited | {"TERM": "xterm-256color"} | (env or {}),
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        """Close the terminal, as closing its window would."""
        while self._open:
            os.close(self._open.pop())

    @property
    def is_restored(self):
        return termios.tcgetattr(self._theirs) == self.modes

    def type(self, text):
        os.write(self._ours, text.encode())

    def read(self, seconds):
        """Collect the output for that many seconds."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._take(left)

    def shows(self, text):
        """Search the output since `forget`. A string is sought in the plain text, and a pattern in the raw bytes."""
        fresh = self.raw[self._seen :]
        return text.encode() in _SEQUENCE.sub(b"", fresh) if isinstance(text, str) else text.search(fresh)

    def forget(self):
        self._seen = len(self.raw)

    def expect(self, text):
        """Wait for text that was written after the last `forget`."""
        self.until(lambda: self.shows(text), text)

    def until(self, condition, name="change"):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, f"No {name!r} in {_SEQUENCE.sub(b'', self.raw)[-3000:].decode()}"
            self._take(0.1)

    def wait(self):
        while self._take(0.05) or self.process.poll() is None:
            pass
        return self.process.returncode

    def _take(self, seconds):
        if is_ready := bool(select.select([self._ours], [], [], seconds)[0]):
            self.raw += os.read(self._ours, 1 << 16)
        return is_ready
