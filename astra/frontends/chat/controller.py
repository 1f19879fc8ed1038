"""A conversation: lines go in, events come out, and one thread does the work in between."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Literal

from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import AstraError, Status, Stop, UsageError
from astra.events import Event, Notice, Requested, RunStarted, StepFinished
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.changes import ChangePresenter
from astra.frontends.chat.commands import models, table
from astra.frontends.chat.events import Opened, Report, Returned, StatusChanged
from astra.frontends.chat.turn import Turn, history
from astra.frontends.chat.user import InteractiveUser
from astra.models.endpoint import Endpoint
from astra.runtime.launch import Launch

if TYPE_CHECKING:
    from astra.runtime.run import Run

_MAX_LINE = 1 << 20

_log = logging.getLogger(__name__)


class Chat:
    """A front end calls `begin`, then `submit` and `interrupt`, and takes from `events`. None of these waits."""

    def __init__(
        self,
        flags: Mapping[str, Any],
        folder: Path | None,
        resume: str | None,
        choose: Callable[[Launch], Endpoint],
        *,
        is_piped: bool = False,
    ) -> None:
        """A pipe is not asked about set-up, since a stray line would become the workspace's lasting answer."""
        self.flags = flags
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.on_event: Callable[[], object] = lambda: None
        """Called, on any thread, after each event is queued."""
        self.cancel = Cancel()
        """For the line that is being worked on."""
        self.exit_code = 0
        """What the last task would have exited with."""
        self.person: InteractiveUser = InteractiveUser(self.emit, lambda: self.active)
        self.active = ActiveSession(self._hear, self.person, None if is_piped else self.person.confirm)
        self._lines: deque[str] = deque()
        self._lock = threading.RLock()
        """Taken directly. `with` on a Condition runs Python code, in which Ctrl-C could leave the lock held."""
        self._changed = threading.Condition(self._lock)
        self._working, self._closed = True, False
        self._watcher: ChangePresenter | None = None
        self._worker: Future[None] | None = None
        self.active.take(flags, folder, resume, choose)

    @property
    def busy(self) -> bool:
        with self._lock:
            return self._working or bool(self._lines)

    @property
    def queued(self) -> list[str]:
        with self._lock:
            return list(self._lines)

    def begin(self) -> None:
        self._worker = background(self._work)

    def submit(self, line: str) -> None:
        """Queue a message or a command. A command that only looks, or flips a switch, is done at once."""
        if not (line := line.strip()):
            return
        if (command := table.find(line)) and command.at_once:
            self._do(line)
            return
        with self._lock:
            self._lines.append(line)
            self._changed.notify()
        self.emit(StatusChanged())

    def interrupt(self) -> None:
        """Cancel what is being done. What was queued behind it goes back to the user."""
        with self._lock:
            lines, self._lines = self._lines, deque()
            self.cancel.request(Stop(Status.INTERRUPTED, "Cancelled."))
        if lines:
            self.emit(Returned("\n".join(lines)))

    def close(self) -> None:
        """Stop the sandbox, save the session and give it up."""
        with self._lock:
            self._closed = True
            self.interrupt()
            self._changed.notify()
        try:
            if self._worker:
                self._worker.result()
        finally:
            self.active.leave()

    def emit(self, event: Event) -> None:
        self.events.put(event)
        self.on_event()

    def show_session(self) -> None:
        session = self.active.session
        self.emit(Opened(session.id, str(self.active.launch.workspace), list(history(session.messages))))

    def warm_up(self) -> None:
        """Start the sandbox while the user is typing."""
        self.active.start()
        if starting := self.active.starting:
            starting.add_done_callback(self._started)

    @contextmanager
    def task(self) -> Iterator["Run"]:
        """Approvals last for the block, and what its actions change is shown."""
        run = self.active.start()
        run.workbench.begin_turn(run.settings)
        self._watcher = watcher = ChangePresenter(run.workbench, self.emit)
        try:
            yield run
        finally:
            self._watcher = None
            self.person.end_task()
            run.workbench.begin_turn(run.settings)  # Between tasks, the user's own mode says if jobs' files are kept.
            watcher.wait()

    def request(self, text: str, route: Literal["build"] | None = None) -> None:
        try:
            models.ensure_key(self)
            with self.task() as run:
                turn = Turn(run)
                self.exit_code = run.request(text, self.cancel, route, self._take_messages).exit_code
        except AstraError as error:
            self.exit_code = error.exit_code
            raise
        for event in turn.ending():
            self.emit(event)

    def _work(self) -> None:
        with self._reporting():
            self.show_session()
            self.warm_up()
        while line := self._next():
            self._do(line)

    def _next(self) -> str | None:
        with self._lock:
            self._working = False
            self.emit(StatusChanged())
            self._changed.wait_for(lambda: self._lines or self._closed)
            self._working, self.cancel = True, Cancel()
            return None if self._closed else self._lines.popleft()

    def _do(self, line: str) -> None:
        with self._reporting():
            if len(line) > _MAX_LINE:
                raise UsageError("That is over a million characters. Put it in a file in the workspace.")
            self.emit(Requested(line))
            if table.is_command(line):
                table.run(self, line)
            else:
                self.request(line)

    def _take_messages(self) -> list[str]:
        """Those that came during a step. One behind a queued command waits for that."""
        taken = []
        with self._lock:
            while self._lines and not table.is_command(self._lines[0]) and len(self._lines[0]) <= _MAX_LINE:
                self.emit(Requested(self._lines[0]))
                taken.append(self._lines.popleft())
        return taken

    def _hear(self, event: Event) -> None:
        """The run's events. A request was shown when it was made, before the sandbox was there."""
        if watcher := self._watcher:
            watcher.before(event)
        if not isinstance(event, Requested | RunStarted):
            self.emit(event)
        if watcher:
            watcher.after(event)
        if isinstance(event, StepFinished) and not self.cancel.reason:
            self.active.measure_window()

    def _started(self, starting: Future[None]) -> None:
        # A request that is waiting for the sandbox reports this itself.
        if (error := starting.exception()) and not (self._watcher or self.active.stopping.reason):
            self.emit(Report(str(error), tone="bad"))
        self.emit(StatusChanged())

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """No failure ends the conversation."""
        try:
            yield
        except AstraError as error:
            self.emit(Notice("Cancelled.") if error is self.cancel.reason else Report(str(error), tone="bad"))
        except Exception as error:
            _log.debug("A line failed.", exc_info=True)
            self.exit_code = 3
            self.emit(Report(f"astra has a bug: {error!r}. The session is saved up to its last step.", tone="bad"))
