"""Commands that no model gave: a whole session of them, or the user's own in a chat."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from astra.agent import briefing, transcript
from astra.agent.acting import run_with_events
from astra.agent.tools.base import Action
from astra.base.redaction import Redactor
from astra.base.threads import wait_for
from astra.cancel import Cancel
from astra.errors import Status
from astra.events import BY_USER, ActionStarted, StepStarted
from astra.messages import Extra, Message, Result, UserCommand
from astra.runtime.launch import Launch
from astra.sandbox.engine.client import Engine
from astra.sandbox.exec.output import clipped
from astra.workbench import assemble
from astra.workbench.housekeeping import put_away
from astra.workbench.workbench import Workbench

_MAX_UNHEARD = 10
"""The model hears of this many of the user's latest commands."""


class ManualSession:
    """Each command is stored as a step, so the session can be diffed, undone, exported or handed to a model."""

    def __init__(self, launch: Launch, workbench: Workbench, cancel: Cancel) -> None:
        self.session, self.workbench = launch.session, workbench
        self._launch, self._cancel = launch, cancel

    def run(
        self, command: str, timeout: float | None = None, *, shown: int = 0, may_install: bool | None = None
    ) -> Result:
        """Run a shell script in /workspace. `timeout` defaults to the setting, and 0 lifts it.

        `shown` is how many characters of output are emitted, if that is to be more than the session keeps.
        `may_install` overrides the settings on whether this command may install system packages.
        """
        session, emit = self.session, self._launch.emit
        self._cancel.check()
        session.info.n_steps += 1
        session.append(transcript.from_command(command))
        emit(StepStarted(session.info.n_steps))
        limit = (self._launch.settings.timeout if timeout is None else timeout) or None
        run = partial(self.workbench.execute, command, limit, self._cancel, max_output=shown, may_install=may_install)
        result = run_with_events(ActionStarted(command), run, emit)
        self.workbench.take_news()  # There is no model to tell, and the caller has had the notices.
        self.workbench.take_changed()
        self.workbench.checkpoints(Cancel())  # The caller may look at their folder as soon as they have the result.
        if shown:
            result = replace(result, output=clipped(result.output, self._launch.settings.max_output))
        session.append(transcript.observation(Action(command), result))
        return result

    def put(self, command: str, result: Result) -> None:
        """Store a step without running it, as a replay does for an install whose files it has restored."""
        self.session.info.n_steps += 1
        self.session.append(transcript.from_command(command), transcript.observation(Action(command), result))
        self.workbench.execute(":", None, self._cancel)  # An empty action gives the step its checkpoint.


@contextmanager
def manual_session(
    launch: Launch, title: str, cancel: Cancel, allows_host: Callable[[str, int], bool] | None = None
) -> Iterator[ManualSession]:
    session, settings, began = launch.session, launch.settings, time.monotonic()
    session.redact = redactor = Redactor(settings.variables())
    session.header.options = settings.to_store()
    with closing(Engine()) as engine:
        context = assemble.RunContext(launch.home, engine, launch.emit, redactor, allows_host)
        workbench = assemble.assemble(context, session, settings)
        try:
            workbench.publish(settings.publish)
            wait_for(workbench.start(cancel), cancel)
            workbench.describe(cancel)
            if not session.messages:
                session.header.title = session.info.task = title = redactor(title)
                request = Message(role="user", content=title, extra=Extra(request=title))
                session.append(briefing.system_message("text"), request)
            yield ManualSession(launch, workbench, cancel)
        finally:
            session.info.exit_status = cancel.reason.status if cancel.reason else Status.RECORDED
            session.info.elapsed_seconds = round(session.info.elapsed_seconds + time.monotonic() - began, 3)
            put_away(launch.home, workbench)


@contextmanager
def users_turn(workbench: Workbench, cancel: Cancel) -> Iterator[None]:
    """Record what changes in the block as the user's own work. Plan mode ends here, as it would throw that away."""
    workbench.begin_turn(workbench.settings.model_copy(update={"plan": False}))
    workbench.preview(lambda workspace: setattr(workspace.timeline, "is_users_turn", True), cancel)
    try:
        yield
    finally:
        try:
            workbench.checkpoints(Cancel())
        finally:
            workbench.timeline.is_users_turn = False


def run_for_user(workbench: Workbench, command: str, cancel: Cancel) -> Result:
    """Run a command of the user's, with no time limit. The model hears of it with the next request."""
    run = partial(workbench.execute, command, None, cancel, may_install=True)
    result = run_with_events(ActionStarted(command, BY_USER), run, workbench.emit)
    session = workbench.session
    command, output, exception = map(session.redact, (command, result.output, result.exception))
    ran = UserCommand(command=command, returncode=result.returncode, output=output, exception=exception)
    session.state.conversation.ran = [*session.state.conversation.ran, ran][-_MAX_UNHEARD:]
    session.save()
    return result
