"""A session with its sandbox and its model."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from astra.agent import tools
from astra.agent.briefing import system_message
from astra.agent.limits import Limits
from astra.agent.loop import Agent
from astra.agent.opening import open_turn
from astra.agent.task import Task, User
from astra.agent.trace import Tracer
from astra.agent.window import Window
from astra.base.callbacks import discard
from astra.base.config import read_config
from astra.base.redaction import Redactor
from astra.base.threads import wait_for
from astra.cancel import Cancel
from astra.errors import AstraError, Status, Stop
from astra.events import Emit, Event, Notice, Replied, Requested, RunFinished, RunStarted
from astra.messages import Extra, Image, Message, Request
from astra.models.base import Model, SideUsage
from astra.models.endpoint import Endpoint
from astra.models.routing.jev import Jev, Route, Switches
from astra.project.map.context import RepoContext
from astra.project.skill_places import invoked_name
from astra.runtime.model import open_model
from astra.runtime.ports import PortOffers
from astra.runtime.redacted_events import ReplyRedactor
from astra.runtime.skills import choose_own_skills
from astra.sandbox.engine.client import Engine
from astra.settings import Settings
from astra.storage.sessions.session import Session
from astra.workbench import assemble, housekeeping
from astra.workbench.history.timeline import Checkpoint
from astra.workbench.home import Home
from astra.workbench.scratch import scratch_workbench
from astra.workbench.workbench import Workbench

if TYPE_CHECKING:
    from astra.mcp.config import Server
    from astra.runtime.mcp import McpTools

_COPY_GOES_FIRST_SECONDS = 0.25
"""The container waits for the copy, which importing the model's client would slow. A long set-up is not waited for, so
that a fault in the model's settings shows at once."""


class Run:
    """A session with its sandbox and its model, from a start to a stop. The caller holds the session's claim.

    With a `user` it is a conversation, and takes any number of requests. `confirm` asks a question about set-up.
    An `engine` that is given is shared, and stays open. `repository` is the project's path, if it lies in the image.
    `servers` are MCP servers of the user's besides those of the config file, such as an editor's.
    A `repo_context` is one that the caller has started early, and will close.
    """

    def __init__(
        self,
        home: Home,
        session: Session,
        settings: Settings,
        endpoint: Endpoint,
        emit: Emit,
        user: User | None = None,
        confirm: Callable[[str], bool] | None = None,
        engine: Engine | None = None,
        repository: str | None = None,
        servers: Sequence["Server"] = (),
        repo_context: RepoContext | None = None,
    ) -> None:
        self.home, self.session, self.settings, self.endpoint, self.user = home, session, settings, endpoint, user
        self.jev = Jev(Switches.from_config(), self.emit)
        self.status, self.reason = Status.INTERRUPTED, ""
        self.has_submitted = False
        self._listener, self._tracer = emit, Tracer()
        self._resumed = bool(session.messages)
        self._cost_limit_holds = bool(settings.max_cost)
        self._starting: Future[None] | None = None
        self._exit, self._shares_engine, self._is_in_turn = ExitStack(), bool(engine), False
        self._has_begun, self._stored_options = False, session.header.options
        self.mcp = self._open_mcp(servers, can_ask=bool(confirm))
        redactor = self._redact_secrets()
        self.remember_settings()
        choose_own_skills(session, settings)
        allows_host = user.allows_host if user else None
        self._context = assemble.RunContext(home, engine or Engine(), self.emit, redactor, allows_host, confirm)
        self.workbench = assemble.assemble(self._context, session, settings, repository)
        if repo_context:
            self.repo_context = repo_context
        self.ports = PortOffers(self.workbench, self.emit)
        self.workbench.network.on_listening = self.ports.update if user else None
        if self.mcp:
            self.mcp.attach(self.workbench, redactor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit:
            self._exit.callback(self.jev.close)
            if not self._shares_engine:
                self._exit.callback(self._context.engine.close)
            if not (self._has_begun or self.user):  # Options that did not even start are not kept.
                self.session.header.options = self._stored_options or self.session.header.options
            if self.mcp:
                self.mcp.servers.close()
            housekeeping.put_away(self.home, self.workbench)

    def emit(self, event: Event) -> None:
        if isinstance(event, SideUsage):
            self.session.info.count(event.usage)
        self._tracer(event)
        for redacted in self._redact_replies(event):
            self._listener(redacted)
        if isinstance(event, Replied) and event.usage.cost is None and self._cost_limit_holds:
            self._cost_limit_holds = False
            self._listener(Notice("The model's price is unknown, so --max-cost cannot be enforced.", "warning"))

    def start(self, cancel: Cancel, *, retry: bool = False) -> Future[None]:
        """Start the sandbox in the background, once. With `retry`, a start that has failed is made again."""
        if not self._starting or (retry and self._starting.done() and self._starting.exception()):
            if not self.session.state.scratch:  # A batch's tasks publish nothing, whatever the saved settings say.
                self.workbench.publish(self.settings.publish)
            self._starting = self.workbench.start(cancel)
            if self.mcp:
                self.mcp.start(cancel)
        return self._starting

    def request(
        self,
        text: str | None,
        cancel: Cancel,
        route: Route | None = None,
        inbox: Callable[[], Iterable[Request]] = tuple,
        images: Sequence[Image] = (),
        spent: Callable[[], float] | None = None,
    ) -> Status:
        """Work on a request, or carry on with the last one if `text` is None. The session is saved at every ending.

        With a `route`, Jev is not asked for one. `inbox` gives what the user has added, before each step.
        `spent` gives the cost so far of all the runs that share this one's cost limit.
        """
        limits = Limits(self.settings, self.session, is_chat=bool(self.user), spent=spent)
        info, began, self._tracer, self.has_submitted = self.session.info, time.monotonic(), Tracer(), False
        try:
            with limits.clock(cancel):
                task = self._begin(Request(text or "", images), route, cancel)
                agent = Agent(self.model, task, self.session, self.window(task), limits, self.emit, cancel, inbox)
                self.status, self.reason = agent.run(), ""
            self._is_in_turn, self.has_submitted = False, self.status == Status.SUBMITTED
            concerns = [task.reviewer.concern, self.workbench.end_turn(end_jobs=not self.user)]
            if reason := self.session.redact(" ".join(filter(None, concerns))):
                self.status, self.reason = Status.NEEDS_REVIEW, reason
                self.session.state.conversation.news = "\n".join(self.workbench.take_news())
        except Stop as stop:
            if not (self.session.messages and (self.user or self._has_begun)):
                raise
            self.status, self.reason = stop.status, self.session.redact(str(stop))
        finally:
            self.abandon_turn()
        info.exit_status, info.elapsed_seconds = self.status, round(info.elapsed_seconds + time.monotonic() - began, 3)
        extra = Extra(exit_status=self.status, submission=info.submission or "")
        self.session.append(Message(role="exit", content=self.reason or info.submission or "", extra=extra))
        self._tracer.save(self.session, self.status)
        return self.status

    def begin_turn(self, cancel: Cancel) -> None:
        """Begin a turn. An unattended run goes on as soon as its sandbox can be described, and a chat once it runs."""
        starting = self.start(cancel)
        if self.user:
            wait_for(starting, cancel)
        self.workbench.describe(cancel)
        self._is_in_turn = True

    def abandon_turn(self) -> None:
        """End a turn of a conversation that did not end in order. An unattended run closes instead."""
        was_in_turn, self._is_in_turn = self._is_in_turn, False
        try:
            if was_in_turn and self.user:
                self.workbench.end_turn(end_jobs=False)
        except AstraError as error:
            self.emit(Notice(f"The turn's last changes may not be in your folder yet. {error}", "warning"))

    def task(self) -> Task:
        # Trying the nearest tests first would cost a user who approves each command a second question.
        whole_check = bool(self.user) and not self.settings.yolo
        return Task(
            self.workbench, self.repo_context, self.jev, self.user, self.emit, self.scratch, whole_check=whole_check
        )

    def window(self, task: Task) -> Window:
        return Window(self.session, self.model, self.window_size, task.essentials)

    def window_size(self) -> int | None:
        return self.settings.context_window or self.model.context_window()

    def reconnect(self, endpoint: Endpoint) -> None:
        """Take up another model or key, or a change to Auto or Jev. Call this only between requests."""
        self._exit.callback(self.jev.close)
        self.endpoint, self.jev = endpoint, Jev(Switches.from_config(), self.emit)
        self._redact_secrets()
        vars(self).pop("model", None)

    def remember_settings(self) -> None:
        chosen = {"model": self.endpoint.name, "base_url": self.endpoint.gateway}
        self.session.header.options = self.settings.to_store() | chosen

    def summary(self) -> RunFinished:
        return RunFinished(self.session.id, self.status.exit_code, self.reason, self.session.info)

    @cached_property
    def model(self) -> Model:
        model = open_model(
            self.endpoint, self.settings, self.jev, [*tools.specs(), *(self.mcp.specs if self.mcp else ())]
        )
        self._exit.callback(model.close)
        return model

    @cached_property
    def repo_context(self) -> RepoContext:
        return self._open_repo_context(self.home.profiles)

    def _open_repo_context(self, cache: Path) -> RepoContext:
        repo_context = RepoContext(self.workbench.source, cache, self.emit, lambda: self.workbench.hidden)
        self._exit.callback(repo_context.close)
        return repo_context

    def _begin(self, request: Request, route: Route | None, cancel: Cancel) -> Task:
        session, info, text = self.session, self.session.info, request.text
        route = route or ("build" if invoked_name(text) else None)  # A skill's name tells Jev nothing of its work.
        route = "plan" if self.settings.plan else route or (self.jev.route(text, cancel) if text else None)
        plans, is_direct = route == "plan", bool(self.user) and route in ("conversation", "answer")
        if plans and not self.settings.plan:
            self.emit(Notice("Jev took this for a request to plan, so no file will be changed."))
        self.workbench.begin_turn(self.settings.model_copy(update={"plan": plans}))
        self.start(cancel)
        if not self.settings.on_copy:  # The map's worker starts early, unless it has to wait for a copy.
            self.repo_context  # noqa: B018
        self.workbench.wait_for_copy(cancel, _COPY_GOES_FIRST_SECONDS)
        if self.mcp and self.mcp.gather(cancel):
            vars(self).pop("model", None)
        if (choose := getattr(self.model, "choose", None)) and not (plans or is_direct):
            choose(text or info.task or "", self.emit, cancel)
        self.begin_turn(cancel)
        if self.mcp:
            self.mcp.brief(is_native=self.model.protocol == "tools")
        if text:
            # Work that was never accepted still has to pass its check.
            if self.user or (info.exit_status in (Status.SUBMITTED, Status.ANSWERED) and not info.planned):
                session.state.conversation.task = None
            info.task = session.redact(text)
            session.header.title = session.header.title or " ".join(info.task[:400].split())[:80]
        info.mode, info.model = "interactive" if self.user else "autonomous", self.model.name
        info.exit_status = info.submission = info.verification = None
        info.planned = False
        self.remember_settings()
        workspace, system = str(self.workbench.source), self.workbench.facts.system
        self.emit(RunStarted(session.id, self.model.name, workspace, system, self._resumed))
        if text:
            self.emit(Requested(session.redact(text)))
        task = self.task()
        open_turn(task, request, system_message(self.model.protocol), resumed=self._resumed, direct=is_direct)
        self._resumed, self._has_begun = False, True
        return task

    def _open_mcp(self, given: Sequence["Server"], *, can_ask: bool) -> "McpTools | None":
        """Return None if the run can have no MCP server. A batch task, which is a throwaway, has none."""
        state, declaration = self.session.state, Path(self.session.header.workspace or "", ".mcp.json")
        is_declared = "mcp" in (*state.sandbox.declared, *state.declared_given)
        may_have_one = (
            given or read_config().get("mcpServers") or is_declared or (can_ask and os.path.lexists(declaration))
        )
        if self.settings.mcp is False or state.scratch or not may_have_one:
            return None
        from astra.runtime.mcp import McpTools

        return McpTools(self.session, given, self._listener)

    def _redact_secrets(self) -> Redactor:
        secrets = self.settings.variables() | self.endpoint.secrets | (self.mcp.secrets if self.mcp else {})
        self.session.redact = redactor = Redactor(secrets)
        self._redact_replies = ReplyRedactor(redactor)
        return redactor

    @contextmanager
    def scratch(self, checkpoints: list[Checkpoint], tree: str, cancel: Cancel) -> Iterator[Workbench]:
        """Give a throwaway copy of the sandbox as of these checkpoints, whose project files are those of `tree`."""
        quiet, own = replace(self._context, emit=discard), self.workbench
        with scratch_workbench(quiet, own.timeline, checkpoints, own.settings, cancel, tree) as workbench:
            yield workbench
