"""The only way into a live session. Any thread may use it, as each call is a request to the owner's thread."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from astra.base.callbacks import discard
from astra.base.threads import wait_for, wait_until_done
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop
from astra.info import SandboxInfo
from astra.messages import Result
from astra.sandbox.disk import written_since
from astra.sandbox.engine import images
from astra.sandbox.exec.output import Show
from astra.sandbox.facts import Facts
from astra.settings import Settings, parse_ports
from astra.workbench.container import SessionContainer
from astra.workbench.executor import Action, HostCommand
from astra.workbench.history.timeline import Author, Checkpoint, ContainerDelta
from astra.workbench.live import LiveSession
from astra.workbench.owner import OwnerThread, either
from astra.workbench.parts import Parts
from astra.workbench.start import Description
from astra.workbench.workspace.host import HostWorkspace

T = TypeVar("T")


class Workbench:
    """It must be closed even if it never starts. Use its `timeline` only to read what `checkpoints` has returned."""

    facts: Facts
    """They are known once `describe` has returned."""

    def __init__(self, parts: Parts, make_container: Callable[[Parts], SessionContainer]) -> None:
        self.engine, self.emit, self.network, self.settings = parts.engine, parts.emit, parts.network, parts.settings
        self._workspace = workspace = parts.workspace
        self.timeline, self.session, self.source = workspace.timeline, workspace.session, workspace.source
        self.resources, self.folder = parts.spec.resources, parts.spec.identity.folder
        self._live = LiveSession(parts, make_container)
        self._live.begin_turn(parts.settings)
        self._owner = OwnerThread(self._live, parts.emit)
        self._description = Description()
        self._closing = Cancel()
        self._remounting: Future[None] | None = None
        self.on_host: Callable[[str], HostCommand | None] = lambda _: None
        """Returns what answers a command on the host, if the sandbox's shell is not to run it."""
        self.tool_notes = ""
        """What the model is told of such commands."""

    @property
    def root(self) -> Path:
        """The host's folder with the files that the sandbox sees. It is known once `describe` has returned."""
        return self._workspace.root

    @property
    def hidden(self) -> Set[str]:
        """The user's files whose content the sandbox is not given."""
        return self._workspace.hidden

    @property
    def notes(self) -> list[str]:
        """What the model is told that the sandbox has or lacks."""
        return [*self.session.state.sandbox.setup_notes, *self._workspace.notes, *filter(None, [self.tool_notes])]

    @property
    def may_install(self) -> bool:
        """Whether the settings let an action install system packages without the user being asked."""
        has_setup = self.settings.setup != "none" and bool(self.settings.setup or self.session.state.sandbox.setup)
        return self.settings.allow_install or has_setup

    @property
    def restarts(self) -> int:
        return self._live.container.restarts if self._live.container else 0

    @property
    def user(self) -> str:
        """The user who runs the actions, as UID:GID."""
        return self._when_recorded(lambda container: container.user, Cancel())

    def start(self, cancel: Cancel) -> Future[None]:
        """Start in the background. If that fails, every request raises its error until the next start."""
        self._description = description = Description()

        def start() -> None:
            with either(cancel, self._closing) as stop:
                self._live.start(stop, description)

        return self._owner.submit(start)

    def wait_for_copy(self, cancel: Cancel, timeout: float) -> None:
        """Wait for the part of the start that keeps the interpreter busy. The rest mostly waits for the engine."""
        wait_until_done(self._description.copied, cancel, timeout)

    def describe(self, cancel: Cancel) -> Facts:
        """Wait until the model can be told about its sandbox, which is often before that has started."""
        self.facts = self._description.wait(cancel)
        return self.facts

    def begin_turn(self, settings: Settings) -> None:
        """Apply these settings from the next request on."""
        self.settings = settings
        self._owner.submit(partial(self._live.begin_turn, settings))

    def execute(
        self,
        command: str,
        timeout: float | None,
        cancel: Cancel,
        show: Show = discard,
        max_output: int = 0,
        author: Author = "agent",
        may_install: bool | None = None,
    ) -> Result:
        """Run an action as part of the session's current step. `may_install` overrides the settings for this one."""
        action = Action(command, timeout, show, max_output, author, None if author == "tool" else self.on_host(command))
        installs = self.may_install if may_install is None else may_install

        def execute() -> Result:
            with either(cancel, self._closing) as stop:
                return self._live.execute(action, stop, may_install=installs)

        if self.settings.mount:  # A restart cannot be cut short, so a cancellation leaves it running by itself.
            self._remounting = self._owner.submit(self._live.remount)
            wait_for(self._remounting, cancel)
        return self._owner.ask(execute, cancel)

    def checkpoints(self, cancel: Cancel, *, everything: bool = False) -> list[Checkpoint]:
        """Return all the checkpoints, once the last action's changes are recorded and in the user's folder.

        `everything` scans each file, and so also finds the changes that the file watcher missed.
        """
        return self._when_recorded(lambda _: self.timeline.checkpoints, cancel, everything=everything)

    def take_changed(self) -> list[str]:
        """Return the paths that are known to have changed since the last call. A folder's path ends with a slash."""
        return _drain(self._workspace.changed)

    def publish(self, entries: Iterable[str]) -> None:
        """Put these `--publish` ports on the host until `close`. Those that name a host port choose first."""
        for port, named in sorted(map(parse_ports, entries), key=lambda ports: not ports[1]):
            self.network.publisher.publish(port, named)

    def tell(self, news: str) -> None:
        """Add to what the model has yet to hear."""
        self._workspace.news.append(news)

    def take_news(self) -> list[str]:
        """Return what the model has yet to hear about the workspace."""
        return _drain(self._workspace.news)

    def end_turn(self, *, end_jobs: bool) -> str:
        """Hand over the turn's changes. Return why a person should review them, if they should."""
        ending = self._owner.submit(partial(self._live.end_turn, end_jobs=end_jobs))
        # The turn was cancelled during a restart. With --mount, its changes are in the user's folder already.
        return "" if self._remounting and not self._remounting.done() else ending.result()

    def patch(self) -> bytes:
        """Return the agent's changes, for `git apply`."""
        return self._when_recorded(lambda _: self._workspace.patch(), Cancel(), everything=True)

    def preview(self, plan: Callable[[HostWorkspace], T], cancel: Cancel) -> T:
        """Call `plan` on the workspace. A rewind may only be shown, as it needs the sandbox stopped."""
        workspace = self._workspace
        assert isinstance(workspace, HostWorkspace)
        return self._when_recorded(lambda _: plan(workspace), cancel)

    def ask(self, command: str, cancel: Cancel) -> str:
        """Return what a command that changes nothing prints. It is not an action, so no checkpoint follows."""
        return self._when_recorded(lambda container: container.query(command), cancel)

    def with_container(self, work: Callable[[SessionContainer], T], cancel: Cancel) -> Future[T]:
        """Queue `work` for the owner's thread, ahead of any later action. The container and its network are ready."""

        def call() -> T:
            with either(cancel, self._closing) as stop:
                stop.check()
                return self._live.with_container(work, stop)

        return self._owner.submit(call)

    def save_output(self, text: str, cancel: Cancel) -> str | None:
        """Save output where the model can read it, and return its path, or None if that failed."""
        return self._when_recorded(lambda container: container.save_output(text.encode(errors="replace")), cancel)

    @contextmanager
    def terminal(self, cancel: Cancel) -> Iterator[Callable[[], int]]:
        """Give a function that hands the user's terminal to a shell. What that changes is recorded like an action.

        Plan mode ends here, as it would throw the user's work away.
        """
        self.begin_turn(self.settings.model_copy(update={"plan": False}))
        self.execute(":", None, cancel)
        try:
            yield self._when_recorded(lambda container: container.terminal(), cancel)
        finally:
            with suppress(SandboxError):
                self.execute(":", None, Cancel())

    def restart(self, reason: str) -> None:
        def restart() -> None:
            with self._live.acting() as executor:
                executor.container.end_jobs()
                executor.container.restart(reason)

        self._owner.ask(restart, Cancel())

    def restore(self, delta: ContainerDelta, moved: Mapping[str, str | None]) -> None:
        """Put the files that a setup or an install once made into the container, without running it again."""

        def restore() -> None:
            with self._live.acting() as executor:
                self._workspace.before_action("", "tool", Cancel())
                executor.container.apply_delta(delta, moved)

        self._owner.ask(restore, Cancel())

    def changes_since_image(self, image: str) -> ContainerDelta | None:
        """Record everything that the container has and that image lacks."""
        return self._when_recorded(lambda container: container.changes_since_image(image), Cancel())

    def close(self) -> None:
        """Stop the sandbox and keep its files. A start or an action that is still under way is cut short."""
        self._closing.request(Stop(Status.INTERRUPTED, "The sandbox was stopped."))
        try:
            self._owner.ask(self._live.close, Cancel())
        finally:
            self._owner.close()

    def report(self) -> SandboxInfo:
        """Sum up what the sandbox did. Call this after `close`."""
        blocked = {f"{host.host}:{host.port}": host.flag for host in self.network.blocked()}
        image = self.settings.image or self.session.state.sandbox.declared_image or images.default_name()
        branches = self.session.info.sandbox.branches
        return self._workspace.describe(SandboxInfo(image=image, branches=branches, blocked_hosts=blocked))

    def disk_used(self) -> int:
        """Return the bytes that the snapshot, the volumes and the session's folder take. Call this after `close`."""
        kept = self._live.container.kept_bytes if self._live.container else 0
        return kept + (written_since(self.folder, 0) or 0)

    def _when_recorded(self, read: Callable[[SessionContainer], T], cancel: Cancel, *, everything: bool = False) -> T:
        """Call `read` on the owner's thread, once the last action has been recorded."""
        return self._owner.ask(lambda: read(self._live.finish_recording(everything=everything).container), cancel)


def _drain(items: deque[str]) -> list[str]:
    """Empty a queue to which the owner's thread may be adding, or from which it may be removing."""
    taken = []
    with suppress(IndexError):
        while True:
            taken.append(items.popleft())
    return taken
