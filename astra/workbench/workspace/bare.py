"""A workspace that has no files from the host."""

from pathlib import Path

from astra.base.mounts import WORKSPACE
from astra.cancel import Cancel
from astra.events import Emit
from astra.info import SandboxInfo
from astra.sandbox.exec.shell import ROOT
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.interface import Workspace


class BareWorkspace(Workspace):
    """Gives the container an empty volume, and records nothing. `folder` only says which disk to watch for space."""

    is_checkpointed = False

    def __init__(self, timeline: Timeline, folder: Path, emit: Emit) -> None:
        super().__init__(timeline, folder, emit)
        self.root = self.source = folder

    def default_user(self) -> str:
        return ROOT

    def open(self, user: str, cancel: Cancel, *, rootless: bool) -> None:
        pass

    def prepare_mounts(self, cancel: Cancel, *, is_restart: bool) -> list[Mount]:
        return [Mount(WORKSPACE)]

    def attach(self, sandbox: Sandbox) -> None:
        pass

    def patch(self) -> bytes:
        return b""

    def describe(self, info: SandboxInfo) -> SandboxInfo:
        return info
