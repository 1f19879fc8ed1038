"""A run with no one at the keyboard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from astra.agent.plan import Plan
from astra.agent.prompts import prompt
from astra.base.threads import background
from astra.cancel import Cancel
from astra.errors import AstraError, Status, Stop, UsageError
from astra.events import Event, RunFinished, StepFinished
from astra.messages import Request
from astra.models.endpoint import Endpoint
from astra.models.routing.jev import Route
from astra.project.map.context import RepoContext
from astra.runtime.attachments import attach
from astra.runtime.deliverables import Deliverables
from astra.runtime.launch import Launch
from astra.runtime.skills import check_invocation

if TYPE_CHECKING:
    from astra.runtime.run import Run


class Unattended:
    def __init__(
        self,
        launch: Launch,
        task: str | None,
        files: Deliverables | None = None,
        attached: Sequence[Path] = (),
        attempts: int | None = None,
    ) -> None:
        self._launch, self._session = launch, launch.session
        self._files = files or Deliverables()
        self._own_paths = self._files.prepare(launch)
        self._task = build_request(launch, task)
        check_invocation(task or "", launch.workspace, launch.settings)
        if "plan" in launch.flags:  # Otherwise a resumed question stays one.
            self._session.state.conversation.is_question = bool(launch.flags.get("question"))
        if attached and not self._task:
            raise UsageError("An image goes with a request. Say with -t what astra should do with it.")
        self._images = attach(attached, launch.workspace)
        self._route: Route | None = None if self._task == task else "build"  # Jev may not turn it back into a plan.
        self._attempts = 1 if attempts is None else attempts
        if self._attempts != 1:
            from astra.runtime.attempts import entrants

            self._models = entrants.model_names(launch.settings.model)
            entrants.check_request(self._attempts, self._models, launch.settings)
            # The caller chooses the first model's endpoint, and the others' follow from that.
            launch.settings = launch.settings.model_copy(update={"model": next(iter(self._models), None)})

    @property
    def has_work(self) -> bool:
        """A finished session with no new task only has its summary to show."""
        return bool(self._task) or self._session.info.exit_status not in (Status.SUBMITTED, Status.ANSWERED)

    def finish(
        self, endpoint: Endpoint | None, cancel: Cancel, confirm: Callable[[str], bool] | None = None
    ) -> RunFinished:
        """Run the task to its end and write the output files. `endpoint` is None for a session that has no work."""
        launch, session = self._launch, self._session
        end = RunFinished(session.id, 0, "", session.info)
        if endpoint:
            session.state.outputs = sorted({*session.state.outputs, *self._own_paths})
            end = (self._run_one if self._attempts == 1 else self._run_attempts)(endpoint, cancel, confirm)
        self._files.write(end)
        launch.emit(end)
        return end

    def _run_one(self, endpoint: Endpoint, cancel: Cancel, confirm: Callable[[str], bool] | None) -> RunFinished:
        launch = self._launch
        with self._open_run(endpoint, confirm) as run:
            # A CI runner kills a few seconds after its signal. Closing can take longer, so the files come first.
            try:
                status = run.request(self._task, cancel, self._route, images=self._images)
            except Stop as stop:
                self._files.write_failure(stop, launch.workspace, final=False)
                raise
            if status in (Status.INTERRUPTED, Status.TERMINATED):
                with suppress(AstraError):
                    run.workbench.checkpoints(Cancel())
                    self._files.write(run.summary(), final=False)
        return run.summary()

    @contextmanager
    def _open_run(self, endpoint: Endpoint, confirm: Callable[[str], bool] | None) -> Iterator["Run"]:
        """Set the map's worker and the engine to work first, so that the slow imports overlap the wait for them."""
        launch, repo_context = self._launch, None
        home, session, settings = launch.home, launch.session, launch.settings
        with ExitStack() as stack:
            if not settings.on_copy:
                repo_context = RepoContext(launch.workspace, home.profiles, self._emit, lambda: run.workbench.hidden)
                stack.callback(repo_context.close)
            from astra.sandbox.engine.client import Engine

            connecting = background(Engine)
            from astra.runtime.run import Run

            engine = stack.enter_context(closing(connecting.result()))
            run = Run(
                home, session, settings, endpoint, self._emit, confirm=confirm, engine=engine, repo_context=repo_context
            )
            yield stack.enter_context(run)

    def _run_attempts(self, first: Endpoint, cancel: Cancel, confirm: Callable[[str], bool] | None) -> RunFinished:
        from astra.runtime.attempts import entrants
        from astra.runtime.attempts.contest import Contest

        launch = self._launch
        endpoints = entrants.endpoints(launch, first, self._models if self._models[1:] else (), self._attempts)
        end = Contest(launch, endpoints, confirm, self._files).run(Request(self._task or "", self._images), cancel)
        if end.session:
            self._files.follow(launch.home.sessions.load(end.session))
        return end

    def _emit(self, event: Event) -> None:
        self._launch.emit(event)
        if isinstance(event, StepFinished):
            self._files.refresh()


def build_request(launch: Launch, task: str | None) -> str | None:
    """`--build` on a session that was planning asks for its latest plan to be carried out."""
    header = launch.session.header
    if launch.flags.get("plan") is not False or not (header.options.get("plan") or header.info.planned):
        return task
    if header.state.conversation.is_question:
        if not task:
            raise UsageError(f"Session {header.id} only answered a question. Say with -t what astra should build.")
        return task
    if not header.state.conversation.plan:
        raise UsageError(f"Session {header.id} has no plan yet. Resume it without --build to finish one.")
    return "\n\n".join(
        filter(None, [prompt("build-plan", plan=Plan.model_validate(header.state.conversation.plan)), task])
    )
