"""The session that a chat is currently in, with its settings, its model endpoint and its run."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import Emit
from astra.models.endpoint import Endpoint
from astra.runtime.launch import Launch, launching
from astra.settings import Settings
from astra.storage.sessions.session import Session

if TYPE_CHECKING:
    from astra.agent.task import User
    from astra.mcp.config import Server
    from astra.runtime.run import Run


class ActiveSession:
    """Holds the claim on one session at a time, and the run that is going on in it, if any."""

    def __init__(
        self,
        emit: Emit,
        flags: Mapping[str, Any],
        folder: Path | None,
        resume: str | None,
        choose_endpoint: Callable[[Launch], Endpoint],
        servers: Sequence["Server"] = (),
    ) -> None:
        self.run: Run | None = None
        self.starting: Future[None] | None = None
        self.stopping = Cancel()
        """Cancels the work that outlives a single task, such as the sandbox's start, when the sandbox is stopped."""
        self.window: int | None = None
        """The model's context window in tokens. It is None until measured, and 0 if unknown."""
        self._emit, self.servers = emit, servers
        self._claim, self._running = ExitStack(), ExitStack()
        self.open(flags, folder, resume, choose_endpoint)

    @property
    def session(self) -> Session:
        return self.launch.session

    @property
    def settings(self) -> Settings:
        return self.launch.settings

    def open(
        self,
        flags: Mapping[str, Any],
        folder: Path | None,
        resume: str | None,
        choose_endpoint: Callable[[Launch], Endpoint],
    ) -> None:
        """Switch to a new session, or to the stored one that `resume` names. If that fails, the current one stays."""
        with ExitStack() as claim:
            launch = claim.enter_context(launching(flags, folder, resume, self._emit))
            endpoint = choose_endpoint(launch)
            self.close()
            self.launch, self.endpoint, self.window, self._claim = launch, endpoint, None, claim.pop_all()

    def start(self, emit: Emit, user: "User", confirm: Callable[[str], bool] | None) -> "Run":
        """Return the run, and start its sandbox in the background if need be.

        `Run` is slow to import, so it is loaded here.
        """
        from astra.runtime.run import Run

        if not self.run:
            self.stopping = Cancel()
            run = Run(
                self.launch.home, self.session, self.settings, self.endpoint, emit, user, confirm, servers=self.servers
            )
            self.run = self._running.enter_context(run)
        self.run.settings = self.settings
        self.starting = self.run.start(self.stopping, retry=True)
        return self.run

    def change(self, **settings: Any) -> None:
        """Change some settings, for the run in progress and for a later resume."""
        self.launch.settings = self.settings.model_copy(update=settings)
        if run := self.run:
            run.settings = self.settings
            run.remember_settings()

    def reconnect(self, endpoint: Endpoint | None = None) -> None:
        """Switch to another endpoint, or with None pick up changed settings for Auto and Jev."""
        self.endpoint, self.window = endpoint or self.endpoint, None
        if self.run:
            self.run.reconnect(self.endpoint)
            self.run.remember_settings()

    def measure_window(self) -> None:
        """Look up the model's context window. Call this after a reply, because the lookup is slow before the first."""
        if self.run and (self.window is None or self.settings.auto):
            self.window = self.run.window_size() or 0

    def stop(self) -> None:
        """Stop the sandbox, even if it is still starting, and save the session."""
        self.stopping.request(Stop(Status.INTERRUPTED, "The sandbox was stopped."))
        self.run = self.starting = None
        self._running.close()

    def close(self) -> None:
        """Stop the sandbox and release the claim on the session."""
        with self._claim:
            self.stop()
