"""The shielded workspace as a sandbox gets it: mounted, or carried to an engine that cannot see it."""

from astra.cancel import Cancel
from astra.events import Notice
from astra.sandbox.instance import BlindEngineError, Instance, choose_user
from astra.sandbox.sandbox import Sandbox
from astra.workbench.carrier import Carrier
from astra.workbench.ground import Ground
from astra.workbench.repositories import Repositories
from astra.workspace.view import Mount


class WorkspaceView:
    _sandbox: Sandbox

    def __init__(self, ground: Ground) -> None:
        self.root = ground.root
        self.repositories = Repositories(ground, ground.emit)
        self._ground, self._shield, self._carrier = ground, ground.shield, Carrier(ground)

    def start(self, sandbox: Sandbox, base: str | None = None, *, read_only: bool) -> None:
        """Start the sandbox whose view this is."""
        self._sandbox, self._shield.read_only = sandbox, read_only
        try:
            sandbox.start(base)
        except BlindEngineError:
            news = "The engine cannot see this machine's files, so they are copied in and written back."
            self._ground.emit(Notice(news))
            self._shield.carried = True
            sandbox.start(base)

    def mounts(self) -> list[Mount]:
        mounts = self._shield.mounts()
        self._ground.recorder.start()
        if not self._shield.carried:
            return mounts
        self.repositories.write_seeds()
        user = choose_user(self._sandbox.spec, self.root, rootless=self._sandbox.engine.has("rootless"))
        return self._carrier.convert(mounts, user)

    def is_intact(self) -> bool:
        return self._shield.carried or self._shield.is_intact()

    def is_stale(self) -> bool:
        """Whether the sandbox lacks something that the user has changed."""
        return self._shield.carried and self._carrier.is_stale()

    def sync_git(self, instance: Instance) -> None:
        if not self._shield.carried:  # Otherwise the seeds have travelled already.
            self.repositories.write_seeds()
        self.repositories.sync(instance)

    def bring_back_files(self) -> str:
        """Returns what to tell the model and the user, if anything."""
        if not self._shield.carried:
            return ""
        self._sandbox.ready(Cancel())
        return self._carrier.bring_back(self._sandbox)
