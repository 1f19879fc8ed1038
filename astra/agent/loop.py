"""The loop: ask the model, parse one action, approve, run, observe."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from astra.agent import transcript
from astra.agent.acting import run_with_events
from astra.agent.limits import MAX_FORMAT_ERRORS, MAX_REPEATS, NUDGE_AT_REPEAT, Limits, Streak
from astra.agent.parse.actions import Parsed, parse, submission
from astra.agent.prompts import prompt
from astra.agent.window import Window
from astra.cancel import Cancel
from astra.errors import ContextWindowError, Status, Stop
from astra.events import ActionStarted, Emit, Notice, Replied, StepFinished, StepStarted
from astra.messages import Extra, Message, Reply, Result
from astra.models.base import Model
from astra.storage.sessions.session import Session


class LoopTask(Protocol):
    """What the loop needs from a task: approval, a place to run actions, and a judgement of the finished work."""

    @property
    def is_chat(self) -> bool:
        """Whether a reply with no action is an answer to the user, and not a mistake."""

    def objection(self, command: str, cancel: Cancel) -> str | None:
        """Return None if the action may run, and otherwise the user's reason, which may be empty."""

    def execute(self, command: str, cancel: Cancel, show: Callable[[str], object]) -> Result: ...

    def guidance(self, command: str) -> str:
        """Return any instructions or news that the model should get with this action's result."""

    def review(self, report: str, cancel: Cancel) -> str | None:
        """Return None to accept the work, or feedback for the model. Raise Stop to end the run unaccepted."""


@dataclass
class Agent:
    model: Model
    task: LoopTask
    session: Session
    window: Window
    limits: Limits
    emit: Emit
    cancel: Cancel
    inbox: Callable[[], Iterable[str]] = tuple
    """Gives the messages that the user has typed since the last step."""
    _format_errors: int = 0
    _repeats: Streak = field(default_factory=Streak)

    def run(self) -> Status:
        """Work until the task is done. Every other ending is raised as a Stop."""
        info = self.session.info
        start = info.model_copy()
        while True:
            self.cancel.check()
            self.limits.check(start, info)
            for text in self.inbox():
                self._tell(prompt("interjection", text=text), Extra(request=text))
            began = time.monotonic()
            self.emit(StepStarted(info.n_steps + 1))
            reply = self._ask()
            try:
                if status := self._handle(reply):
                    return status
            finally:
                self.emit(StepFinished(info.n_steps, time.monotonic() - began, info.tokens, info.cost))

    def _ask(self) -> Reply:
        if self.window.make_room():
            self.emit(Notice("The conversation was compacted to fit the model's window."))
        try:
            reply = self.model.complete(self.window.messages(), self.emit, self.cancel)
        except ContextWindowError:
            if not self.window.overflowed():
                raise
            self.emit(Notice("The model's window overflowed, so the conversation was compacted."))
            reply = self.model.complete(self.window.messages(), self.emit, self.cancel)
        self.session.info.count_step(reply)
        # The reply is saved before its action runs. After a crash, a reply with no result shows what was cut off.
        self.session.append(transcript.from_reply(reply))
        return reply

    def _handle(self, reply: Reply) -> Status | None:
        step = parse(reply)
        self.emit(Replied(step.prose, reply.usage))
        if not step.fault:
            self._format_errors = 0
            return self._act(step.command)
        if self.task.is_chat and step.fault in ("none", "language") and step.prose:
            return self._finish(step.prose, Status.ANSWERED)
        self._correct(step)
        return None

    def _act(self, command: str) -> Status | None:
        if (reason := self.task.objection(command, self.cancel)) is not None:
            self._tell(prompt("declined", reason=reason), Extra(command=command, declined=True))
            return None
        result = run_with_events(ActionStarted(command), partial(self.task.execute, command, self.cancel), self.emit)
        repeats = self._repeats.add((command, result))
        nudge = prompt("nudge", count=repeats) if repeats >= NUDGE_AT_REPEAT else ""
        self.session.append(transcript.observation(command, result, self.task.guidance(command), nudge))
        if (report := submission(command, result)) is not None:
            return self._finish(report, Status.SUBMITTED)
        if repeats >= MAX_REPEATS:
            raise Stop(Status.REPEATED_ACTION, f"The same action gave the same result {repeats} times in a row.")
        return None

    def _finish(self, report: str, status: Status) -> Status | None:
        self.session.info.submission = report
        if feedback := self.task.review(report, self.cancel):
            self.session.info.submission = None
            self._tell(feedback)
            return None
        return status

    def _correct(self, step: Parsed) -> None:
        self._format_errors += 1
        self._tell(correction := prompt(f"fault-{step.fault}"))
        self.emit(Notice(f"Told the model: {correction}"))
        if self._format_errors >= MAX_FORMAT_ERRORS:
            raise Stop(Status.REPEATED_FORMAT_ERROR, f"{self._format_errors} replies in a row had no usable action.")

    def _tell(self, text: str, extra: Extra | None = None) -> None:
        self.session.append(Message(role="user", content=text, extra=extra or Extra()))
