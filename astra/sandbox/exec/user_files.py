"""Reading and writing astra's files in the container. This is done as the actions' user, who can tamper with them."""

import hashlib
from collections import deque
from contextlib import suppress

from astra.base.mounts import PRIVATE
from astra.errors import SandboxError
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.shell import Shell

_SAVED_OUTPUTS = 8


class UserFiles:
    """Its shell is opened when it is first needed, which in many runs is never."""

    def __init__(self, container: Container, user: str) -> None:
        self.shell = Shell(container, user, "user-files")
        self._saved: deque[str] = deque()

    def read(self, path: str, most_bytes: int) -> bytes:
        return self.shell.call("head", "-c", str(most_bytes), path)

    def save_output(self, data: bytes) -> str | None:
        """Save output that was cut, and drop the oldest. A name stands for one content, even after a restart."""
        path = f"{PRIVATE}/run/cut-{hashlib.sha256(data).hexdigest()[:8]}.txt"
        with suppress(ValueError):
            self._saved.remove(path)
        self._saved.append(path)
        dropped = [self._saved.popleft()] if len(self._saved) > _SAVED_OUTPUTS else []
        with suppress(SandboxError):
            self.shell.call("rm", "-f", path, *dropped)
            self.shell.write(path, data)
            return path
        return None
