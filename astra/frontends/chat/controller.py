"""The chat as a front end sees it: lines go in, events come out, and one thread does the work in between."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from astra.agent.approval.modes import Mode
from astra.base.threads import background
from astra.errors import AstraError, UsageError
from astra.events import Event, Requested
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.commands import modes, table
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import CANCELLED, Failure
from astra.frontends.chat.inbox import MAX_LINE, Inbox, is_command
from astra.frontends.chat.user import InteractiveUser
from astra.messages import Image
from astra.models.endpoint import Endpoint
from astra.runtime.launch import Launch

if TYPE_CHECKING:
    from astra.mcp.config import Server

_log = logging.getLogger(__name__)


class Chat:
    """A front end calls `begin`, then `submit` and `interrupt`, and reads `events`. None of these calls blocks."""

    def __init__(
        self,
        flags: Mapping[str, Any],
        folder: Path | None,
        resume: str | None,
        choose_endpoint: Callable[[Launch], Endpoint],
        *,
        is_piped: bool = False,
        has_terminal: bool = False,
        servers: Sequence["Server"] = (),
        attached: Callable[[], Sequence[Image]] | None = None,
        unavailable: Mapping[str, str] | None = None,
    ) -> None:
        """An editor brings MCP `servers` of its own. `ChatContext` describes `attached` and `unavailable`."""
        self.events: SimpleQueue[Event] = SimpleQueue()
        self._wake: Callable[[], object] | None = None
        self._worker: Future[None] | None = None
        self._inbox = Inbox(self.emit)
        self.commands: Sequence[table.Command] = table.COMMANDS
        """The commands to offer for completion. The worker adds the skills, at the start and after each line."""
        self.active = ActiveSession(self.emit, flags, folder, resume, choose_endpoint, servers)
        user = InteractiveUser(self.emit, self.active)
        self._context = ChatContext(
            flags, self.active, user, self._inbox, self.emit, is_piped, has_terminal, attached, unavailable or {}
        )

    @property
    def busy(self) -> bool:
        return self._inbox.busy

    @property
    def queued(self) -> list[str]:
        return self._inbox.queued

    @property
    def exit_code(self) -> int:
        return self._context.exit_code

    @property
    def mode(self) -> Mode:
        return Mode.of(self.active.settings)

    def set_mode(self, mode: Mode) -> None:
        modes.switch(self._context, mode.switches)

    def begin(self, wake: Callable[[], object] | None = None) -> None:
        """Start the worker thread. From now on, `wake` is called on any thread after each event is queued."""
        self._wake = wake
        self._worker = background(self._work)

    def submit(self, line: str) -> None:
        """Queue a message or a command. A command that only reports, or toggles a setting, runs at once."""
        if not (line := line.strip()):
            return
        if (command := table.find(line)) and command.at_once:
            self._handle(line)
        else:
            self._inbox.put(line)

    def interrupt(self) -> None:
        self._inbox.interrupt()

    def close(self) -> None:
        """Stop the sandbox, save the session and release it for other processes."""
        self._inbox.close()
        try:
            if self._worker:
                self._worker.result()
        finally:
            self.active.close()

    def emit(self, event: Event) -> None:
        self.events.put(event)
        if self._wake:
            self._wake()

    def _work(self) -> None:
        with self._reporting_errors():
            self._context.show_session()
            self._context.warm_up()
            self.commands = table.available(self._context)
        while line := self._inbox.wait_for_line():
            self._handle(line)
            with self._reporting_errors():
                self.commands = table.available(self._context)

    def _handle(self, line: str) -> None:
        with self._reporting_errors():
            if len(line) > MAX_LINE:
                raise UsageError("That is over a million characters. Put it in a file in the workspace.")
            self.emit(Requested(line))
            if is_command(line):
                table.run(self._context, line)
            else:
                self._context.request(line)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Show an error from the block to the user, so that no failure ends the chat."""
        try:
            yield
        except AstraError as error:
            self.emit(CANCELLED if error is self._inbox.cancel.reason else Failure(str(error)))
        except Exception as error:
            _log.debug("A line failed.", exc_info=True)
            self._context.exit_code = 3
            self.emit(Failure(f"astra has a bug: {error!r}. The session is saved up to its last step."))
