"""What a chat's messages and slash commands work with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from astra.agent.plan import is_plan
from astra.agent.requests import PastRequest, undone_tasks
from astra.agent.task_input import without_input
from astra.base.text import listed
from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import Emit, Event, Notice, Replied, Requested, RunStarted, StepFinished
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.changes import ChangePresenter
from astra.frontends.chat.events import Opened, Report, StatusChanged
from astra.frontends.chat.inbox import Inbox
from astra.frontends.chat.turn import Turn, history_events
from astra.frontends.chat.user import InteractiveUser
from astra.messages import Image, Request
from astra.models import keys
from astra.models.endpoint import Endpoint, NoKeyError
from astra.runtime.attachments import mentioned
from astra.workbench.history.timeline import Timeline

if TYPE_CHECKING:
    from astra.runtime.run import Run


@dataclass
class ChatContext:
    """The session, the user and the operations that commands share. It knows neither the commands nor the front end."""

    flags: Mapping[str, Any]
    active: ActiveSession
    user: InteractiveUser
    inbox: Inbox
    emit: Emit
    is_piped: bool
    """A pipe is not asked about set-up, since a stray line would be saved as the answer for the workspace."""
    has_terminal: bool
    """Whether both input and output are a terminal, as /shell needs."""
    attached: Callable[[], Sequence[Image]] | None = None
    """Gives a message's images, for a front end whose messages quote files. No path in those may be opened."""
    unavailable: Mapping[str, str] = field(default_factory=dict)
    """The commands that this front end lacks, each with the rest of a sentence that says so."""
    exit_code: int = 0
    """The code that the last task would have exited with, had it run unattended."""
    _presenter: ChangePresenter | None = field(default=None, init=False)
    """This is set only while a task is running."""

    @property
    def cancel(self) -> Cancel:
        return self.inbox.cancel

    def start_run(self) -> "Run":
        return self.active.start(self._on_run_event, self.user, None if self.is_piped else self.user.confirm)

    def show_session(self) -> None:
        session = self.active.session
        history = list(history_events(session.messages, session.state.conversation.ran))
        self.emit(Opened(session.id, str(self.active.launch.workspace), history))
        if undone := [f'"{task.label}"' for task in self.undone_tasks()]:
            self.emit(Notice(f"You have undone {listed(undone)}. /redo takes back the last undo."))

    def undone_tasks(self) -> list[PastRequest]:
        session = self.active.session
        if not session.messages:
            return []
        return undone_tasks(session.messages, Timeline(session, self.active.launch.home.trees).checkpoints)

    def warm_up(self) -> None:
        """Start the sandbox while the user is typing."""
        self.start_run()
        if starting := self.active.starting:
            starting.add_done_callback(self._on_sandbox_started)

    @contextmanager
    def task(self) -> Iterator["Run"]:
        """Run a task in the block. Its actions' changes are shown, and its approvals expire when it ends."""
        run = self.start_run()
        run.workbench.begin_turn(run.settings)
        self._presenter = presenter = ChangePresenter(run.workbench, self.emit)
        try:
            with self.user.task(presenter.wait):
                yield run
        finally:
            self._presenter = None
            # The task may have been routed to plan mode. Between tasks, the user's own mode applies to background jobs.
            run.workbench.begin_turn(run.settings)
            presenter.wait()

    def request(self, text: str, route: Literal["build"] | None = None) -> None:
        """Have the agent work on a request, and report how that ended.

        With a `route`, the text is a plan that the model wrote, so the images that it names are not attached.
        """
        try:
            self._ensure_key()
            with self.task() as run:
                turn = Turn(run)
                images = () if route else self.with_images(text).images
                self.exit_code = run.request(text, self.cancel, route, self._take_messages, images).exit_code
        except AstraError as error:
            self.exit_code = error.exit_code
            raise
        for event in turn.closing_events():
            self.emit(event)

    def ask_for_key(self, endpoint: Endpoint) -> Endpoint | None:
        """Ask for an API key, check it and store it. Return the endpoint with that key, or None if none was given."""
        from astra.models import catalog

        if not (key := keys.clean(self.user.secret(f"API key for {endpoint.title}, to check and save", self.cancel))):
            return None
        endpoint = replace(endpoint, key=key)
        wait_for(background(catalog.check_key, endpoint), self.cancel)
        keys.store(endpoint.base_url, key)
        self.emit(Notice(f"Saved the key for {endpoint.title} in {keys.location(endpoint.base_url)}."))
        return endpoint

    def _take_messages(self) -> list[Request]:
        return [*map(self.with_images, self.inbox.take_messages())]

    def with_images(self, line: str) -> Request:
        words = without_input(line)  # What was piped in must not name a picture on the host.
        images = self.attached() if self.attached else mentioned(words, self.active.launch.workspace, self.emit)
        return Request(line, images)

    def _ensure_key(self) -> None:
        if (endpoint := self.active.endpoint).lacks_key:
            if not (with_key := self.ask_for_key(endpoint)):
                raise NoKeyError(endpoint)
            self.active.reconnect(with_key)

    def _on_run_event(self, event: Event) -> None:
        """Pass on the run's events, except for its opening ones: the chat showed the request when it was sent."""
        if presenter := self._presenter:
            presenter.before(event)
        if isinstance(event, Replied) and self.active.run and self.active.run.workbench.settings.plan:
            event = replace(event, prose="") if is_plan(event.prose) else event  # The turn ends by showing it as text.
        if not isinstance(event, Requested | RunStarted):
            self.emit(event)
        if presenter:
            presenter.after(event)
        if isinstance(event, StepFinished) and not self.cancel.reason:
            self.active.measure_window()

    def _on_sandbox_started(self, starting: Future[None]) -> None:
        # A task that is waiting for the sandbox reports a failed start itself.
        if (error := starting.exception()) and not (self._presenter or self.active.stopping.reason):
            self.emit(Report(str(error), tone="bad"))
        self.emit(StatusChanged())
