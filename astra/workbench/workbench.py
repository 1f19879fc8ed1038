"""The only door to a live session. Any thread may use it: each call is a request to the session's owner."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from astra.base.callbacks import discard
from astra.base.threads import wait_for
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop
from astra.info import SandboxInfo
from astra.messages import Result
from astra.sandbox.disk import written_since
from astra.sandbox.engine import images
from astra.sandbox.exec.output import Show
from astra.sandbox.exec.terminal import attach
from astra.sandbox.facts import Facts
from astra.settings import Settings
from astra.workbench.executor import Action
from astra.workbench.history import deltas
from astra.workbench.history.timeline import Author, Checkpoint, ContainerDelta
from astra.workbench.live import LiveSession
from astra.workbench.owner import OwnerThread
from astra.workbench.parts import Parts
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.operations import Operation

T = TypeVar("T")


class Workbench:
    """Close it whether or not it starts. Its `timeline` is only for reading what `checkpoints` has given."""

    facts: Facts

    def __init__(self, parts: Parts) -> None:
        self.engine, self.emit, self.network, self.settings = parts.engine, parts.emit, parts.network, parts.settings
        self.timeline, self.session, self.resources = (
            parts.workspace.timeline,
            parts.workspace.session,
            parts.spec.resources,
        )
        self.source, self.folder = parts.workspace.source, parts.spec.identity.folder
        self.install_answer: bool | None = None
        """The user's word on system packages for the next action, where they have given one."""
        self._workspace, self._live = parts.workspace, LiveSession(parts)
        self._live.begin_turn(parts.settings)
        self._owner = OwnerThread(self._live, parts.emit)
        self._described: Future[tuple[Facts, Future[None] | None]] = Future()
        self._closing = Cancel()

    @property
    def root(self) -> Path:
        """The host's folder with the files that the sandbox sees. It is known once `describe` has returned."""
        return self._workspace.root

    @property
    def hidden(self) -> Set[str]:
        return self._workspace.hidden

    @property
    def notes(self) -> list[str]:
        """For the model, on what the sandbox has or lacks."""
        return [*self.session.state.sandbox.setup_notes, *self._workspace.notes]

    @property
    def may_install(self) -> bool:
        has_setup = self.settings.setup != "none" and bool(self.settings.setup or self.session.state.sandbox.setup)
        return self.settings.allow_install or has_setup if self.install_answer is None else self.install_answer

    @property
    def restarts(self) -> int:
        return self._live.restarts

    @property
    def user(self) -> str:
        """Who runs the actions, as UID:GID."""
        return self._owner.ask(lambda: self._live.settled().sandbox.running.user, Cancel())

    def start(self, cancel: Cancel) -> Future[None]:
        """Returns at once. If the start fails, every request raises its error until the next start."""
        described: Future[tuple[Facts, Future[None] | None]] = Future()
        self._described = described

        def announce(facts: Facts, survey: Future[None] | None) -> None:
            if not described.done():
                described.set_result((facts, survey))

        def start() -> None:
            try:
                with _either(cancel, self._closing) as stop:
                    self._live.start(stop, announce)
            except BaseException as error:
                if not described.done():
                    described.set_exception(error)
                raise

        return self._owner.submit(start)

    def describe(self, cancel: Cancel) -> Facts:
        """Wait until the model can be told about its sandbox, which is often before that has started."""
        self.facts, survey = wait_for(self._described, cancel)
        if survey:
            wait_for(survey, cancel)
        return self.facts

    def begin_turn(self, settings: Settings) -> None:
        """These settings hold from the next request on."""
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
    ) -> Result:
        """Run an action as part of the session's current step."""
        action, may_install = Action(command, timeout, show, max_output, author), self.may_install

        def execute() -> Result:
            with _either(cancel, self._closing) as stop:
                return self._live.execute(action, stop, may_install=may_install)

        return self._owner.ask(execute, cancel)

    def checkpoints(self, cancel: Cancel, *, everything: bool = False) -> list[Checkpoint]:
        """All so far, once the last action's changes have been recorded and have crossed.

        `everything` is for a verdict. It looks at each file, and so also finds what raised no event.
        """
        return self._when_recorded(lambda: self.timeline.checkpoints, cancel, everything=everything)

    def take_changed(self) -> list[str]:
        """The paths that are known to have changed since the last call. One with a slash at its end is a folder."""
        return _drain(self._workspace.changed)

    def take_news(self) -> list[str]:
        """What the model has yet to hear about the workspace."""
        return _drain(self._workspace.news)

    def end_turn(self, *, end_jobs: bool) -> str:
        """Hand over all that the turn has made. Returns why a person should look, if they should."""
        return self._owner.ask(partial(self._live.end_turn, end_jobs=end_jobs), Cancel())

    def patch(self) -> bytes:
        """The agent's changes, for `git apply`."""
        return self._when_recorded(self._workspace.patch, Cancel(), everything=True)

    def preview(self, plan: Callable[[HostWorkspace], Operation], cancel: Cancel) -> Operation:
        """Plan an undo or a rewind, to show it. Carrying it out takes a new plan, once the sandbox has stopped."""
        workspace = self._workspace
        assert isinstance(workspace, HostWorkspace)
        return self._when_recorded(partial(plan, workspace), cancel)

    def ask(self, question: str, cancel: Cancel) -> str:
        """What the shell that waits for the next action prints for a command that changes nothing."""

        def ask() -> str:
            runner = self._live.settled().sandbox.running.runner
            runner.ready()
            return runner.ask(question)

        return self._owner.ask(ask, cancel)

    @contextmanager
    def terminal(self, cancel: Cancel) -> Iterator[Callable[[], int]]:
        """Gives the call that hands the user's terminal to a shell. What that changes is recorded like an action.

        Plan mode ends here, as it would throw the user's work away.
        """
        self.begin_turn(self.settings.model_copy(update={"plan": False}))
        self.execute(":", None, cancel)
        try:
            yield self._owner.ask(lambda: partial(attach, self._live.settled().sandbox.running), cancel)
        finally:
            with suppress(SandboxError):
                self.execute(":", None, Cancel())

    def restart(self, reason: str) -> None:
        def restart() -> None:
            with self._live.acting() as executor:
                executor.sandbox.running.end_jobs()
                executor.sandbox.restart(reason)

        self._owner.ask(restart, Cancel())

    def restore(self, delta: ContainerDelta, moved: Mapping[str, str | None]) -> None:
        """Put a setup's or an install's files into the container, without running it."""

        def restore() -> None:
            with self._live.acting() as executor:
                running = executor.sandbox.running
                self._workspace.before_action("", "tool", Cancel())
                deltas.restore(executor.sandbox, self.timeline.trees, [delta], moved)
                running.root_shell.call("prepare", *running.user.split(":"))  # Its list of users may lack ours.

        self._owner.ask(restore, Cancel())

    def changes_since_image(self, image: str) -> ContainerDelta | None:
        """All that the container has and that image lacks."""

        def take() -> ContainerDelta | None:
            sandbox = self._live.settled().sandbox
            sandbox.provision = replace(sandbox.provision, base=image)
            return deltas.DeltaRecorder(sandbox, self.timeline, in_step=False).take()

        return self._owner.ask(take, Cancel())

    def close(self) -> None:
        """A start or an action that is still under way is cut short."""
        self._closing.request(Stop(Status.INTERRUPTED, "The sandbox was stopped."))
        try:
            self._owner.ask(self._live.close, Cancel())
        finally:
            self._owner.close()

    def report(self) -> SandboxInfo:
        """Call this and the next once it is closed."""
        blocked = {f"{host.host}:{host.port}": host.flag for host in self.network.blocked()}
        image, branches = self.settings.image or images.default_name(), self.session.info.sandbox.branches
        return self._workspace.describe(SandboxInfo(image=image, branches=branches, blocked_hosts=blocked))

    def disk_used(self) -> int:
        """By the snapshot, the volumes and the session's own folder."""
        kept = self._live.executor.sandbox.kept_bytes if self._live.executor else 0
        return kept + (written_since(self.folder, 0) or 0)

    def _when_recorded(self, read: Callable[[], T], cancel: Cancel, *, everything: bool = False) -> T:
        def work() -> T:
            self._live.settled(everything=everything)
            return read()

        return self._owner.ask(work, cancel)


@contextmanager
def _either(first: Cancel, second: Cancel) -> Iterator[Cancel]:
    """A switch that flips when one of these two does."""
    both = Cancel()

    def pass_on() -> None:
        if reason := first.reason or second.reason:
            both.request(reason)

    with first.waking(pass_on), second.waking(pass_on):
        yield both


def _drain(items: deque[str]) -> list[str]:
    """The owner may add or withdraw an item meanwhile."""
    taken = []
    with suppress(IndexError):
        while True:
            taken.append(items.popleft())
    return taken
