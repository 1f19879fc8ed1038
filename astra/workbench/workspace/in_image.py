"""A repository that is part of the image, as in a SWE-bench task.

The agent works on it in place, so that editable installs and built files stay valid. None of its files reaches the
host: there are no checkpoints, and the patch comes from git in the container.
"""

import shlex
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.mounts import EXTRA_MOUNTS, PRIVATE
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit
from astra.info import SandboxInfo
from astra.sandbox.exec.shell import ShellCallError
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.workbench.history.timeline import Author, Timeline
from astra.workbench.workspace.bare import BareWorkspace

_STORE = f"{EXTRA_MOUNTS}/baseline"
_VARIABLES = f"{PRIVATE}/run/variables"
_ACTIVATION_SECONDS = 60


class ImageWorkspace(BareWorkspace):
    """Runs each action in the image's repository. The session's workspace on the host is an empty folder."""

    _sandbox: Sandbox

    def __init__(self, timeline: Timeline, repository: str, emit: Emit) -> None:
        super().__init__(timeline, Path(timeline.session.header.workspace or ""), emit)
        self.notes = [f"The project's own path is {repository}, and each action starts there."]
        self._repository = repository
        self._baseline = self._container = ""
        self._patch: bytes | None = None

    def prepare_mounts(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        return []

    def attach(self, sandbox: Sandbox) -> None:
        self._sandbox, running = sandbox, sandbox.running
        if self._baseline and running.container.id != self._container:
            raise SandboxError("The task's container was removed, and its work with it.")
        self._container = running.container.id
        running.root_shell.call("eval", _call("link", self._repository, _STORE, running.user))
        try:
            self._baseline = self._baseline or self._git("record").decode().strip()
        except ShellCallError as error:
            raise SandboxError(
                f"The image needs git, and a repository at {self._repository}. "
                f'Name another place with "repository". {error}'
            ) from error
        running.runner.ensure_ready()
        running.execute(_call("activate", _VARIABLES), _ACTIVATION_SECONDS, Cancel(), discard)

    def before_action(self, command: str, author: Author, cancel: Cancel) -> str:
        self._patch = None
        # The prefix shares the command's first line, so that the line numbers in errors stay right.
        return f". {_VARIABLES} 2>/dev/null; cd {shlex.quote(self._repository)}; {command}"

    def patch(self) -> bytes:
        """Compare the files that the image came with, committed or not, with those that git does not ignore now."""
        if self._patch is None:
            self._sandbox.revive()
            self._patch = self._git("compare", self._baseline)
            if self._patch.decode(errors="replace").encode() != self._patch:
                # JSON has no place for text that is not UTF-8. As a binary patch it survives.
                self._patch = self._git("compare", self._baseline, "binary")
        return self._patch

    def describe(self, info: SandboxInfo) -> SandboxInfo:
        return info.model_copy(update={"changed_files": (b"\n" + (self._patch or b"")).count(b"\ndiff --git ")})

    def _git(self, function: str, *arguments: str) -> bytes:
        """Call a function of `in_image.sh`. It runs as the agent's user, since git obeys the repository's config."""
        call = _call(function, self._repository, _STORE, *arguments)
        return self._sandbox.running.process_control.shell.call("eval", call, timeout=900)


def _call(*words: str) -> str:
    """Return a command that runs `in_image.sh` with these arguments."""
    return f"(set -- {shlex.join(words)}\n{Path(__file__).with_suffix('.sh').read_text()})"
