"""The loop: ask the model, then approve, run and report each action of its reply."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from astra.agent import faults, transcript
from astra.agent.acting import run_with_events
from astra.agent.limits import MAX_REPEATS, NUDGE_AT_REPEAT, Limits, Streak
from astra.agent.parse.actions import Fault, Parsed, parse, submission
from astra.agent.parse.examples import shows_only_examples
from astra.agent.prompts import prompt
from astra.agent.tools.base import Action
from astra.agent.window import Window
from astra.cancel import Cancel
from astra.errors import ContextWindowError, Status, Stop
from astra.events import ActionStarted, Emit, ModelRetry, Notice, Replied, StepFinished, StepStarted
from astra.messages import Extra, Message, Reply, Request, Result
from astra.models.base import Model, SideUsage
from astra.sandbox.exec.helpers import is_quiet_wait
from astra.storage.sessions.session import Session


class LoopTask(Protocol):
    """What the loop needs from a task: approval, a place to run actions, and a judgement of the finished work."""

    @property
    def is_chat(self) -> bool:
        """Whether a user reads the replies, who may be shown a command as an example."""

    def ending(self, prose: str) -> Status | None:
        """Return how a reply with no action ends the turn, or None if it must pass for a report."""

    def news(self, cancel: Cancel) -> str:
        """Return what the model should hear before its next step."""

    def objection(self, action: Action, cancel: Cancel) -> str | None:
        """Return None if the action may run, and otherwise the user's reason, which may be empty."""

    def execute(self, action: Action, cancel: Cancel, show: Callable[[str], object]) -> Result: ...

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
    inbox: Callable[[], Iterable[Request]] = tuple
    """Gives the messages that the user has typed since the last step."""
    _faults: int = 0
    _repeats: Streak = field(default_factory=Streak)

    def run(self) -> Status:
        """Work until the task is done. Every other ending is raised as a Stop."""
        info = self.session.info
        while True:
            self.cancel.check()
            self.limits.check()
            self._add_to_last_message(self.limits.take_warning())
            self._add_to_last_message(self.task.news(self.cancel))
            for request in self.inbox():
                self._tell(prompt("interjection", text=request.text), request.as_extra())
            began = time.monotonic()
            self.emit(StepStarted(info.n_steps + 1))
            step = self._ask()
            try:
                if status := self._handle(step):
                    return status
            finally:
                self.emit(StepFinished(info.n_steps, time.monotonic() - began, info.tokens, info.cost))

    def _ask(self) -> Parsed:
        if self.window.make_room():
            self.emit(Notice("The conversation was compacted to fit the model's window."))
        try:
            reply = self._complete()
        except ContextWindowError:
            if not self.window.overflowed():
                raise
            self.emit(Notice("The model's window overflowed, so the conversation was compacted."))
            reply = self._complete()
        self.session.info.count_step(reply)
        # The reply is saved before its actions run. After a crash, the first one with no result is what was cut off.
        has_examples = self.task.is_chat and self.model.protocol == "text" and shows_only_examples(reply.text)
        self.session.append(transcript.from_reply(reply, self.model.protocol, has_examples=has_examples))
        step = parse(reply, self.model.protocol, has_examples=has_examples)
        self.emit(Replied(step.prose, reply.usage))
        return step

    def _complete(self) -> Reply:
        """Ask for a reply, and ask again if Auto fell back meanwhile on a model with the other protocol."""
        protocol = self.model.protocol
        reply = self.model.complete(self.window.messages(), self.emit, self.cancel)
        if self.model.protocol == protocol:
            return reply
        self.emit(SideUsage(reply.model, reply.usage))
        self.emit(ModelRetry(f"{self.model.name} needs its instructions in another format.", 1, 0))
        return self._complete()

    def _handle(self, step: Parsed) -> Status | None:
        if not step.actions and step.fault in (None, "none", "language") and (status := self.task.ending(step.prose)):
            return self._finish(step.prose, status)
        if fault := faults.of(step, self.session.messages):
            self._reject(step.actions, faults.correction(fault, self.model.protocol))
            self._count_fault(fault)
            return None
        report = self._act(step.actions) if step.actions else step.prose
        return None if report is None else self._finish(report, Status.SUBMITTED)

    def _act(self, actions: Sequence[Action]) -> str | None:
        """Run the actions in order, and return the report if one of them submits.

        An action that fails does not stop the rest. A cancellation, a declined action or a submission does.
        """
        results = []
        for at, action in enumerate(actions):
            if self.cancel.reason:
                self._skip(actions[at:], "the run was interrupted")
                return None
            if action.error:
                self._reject([action], action.error)
                continue
            self._faults = 0
            if (reason := self.task.objection(action, self.cancel)) is not None:
                self.session.append(transcript.declined(action, reason))
                self._skip(actions[at + 1 :], "the user declined an earlier one")
                return None
            started = ActionStarted(action.command, action.tool, action.id)
            result = run_with_events(started, partial(self.task.execute, action, self.cancel), self.emit)
            self.session.append(transcript.observation(action, result, self.task.guidance(action.command)))
            if (report := submission(action.command, result)) is not None:
                self._skip(actions[at + 1 :], "an earlier one submitted the work")
                return report
            results.append((action.command, result))
        if results:
            self._count_repeat(results)
        else:
            self._count_fault("malformed_call")
        return None

    def _finish(self, report: str, status: Status) -> Status | None:
        self._faults, self.session.info.submission = 0, self.session.redact(report)
        if feedback := self.task.review(report, self.cancel):
            self.session.info.submission = None
            self._tell(feedback)
            return None
        return status

    def _reject(self, calls: Sequence[Action], why: str) -> None:
        self.session.append(*transcript.not_run(calls, why) or [Message(role="user", content=why)])
        self.emit(Notice(f"Told the model: {why}"))

    def _count_fault(self, fault: Fault) -> None:
        self._faults += 1
        if stop := faults.ending(fault, self.model.protocol, self._faults):
            raise stop

    def _count_repeat(self, results: list[tuple[str, Result]]) -> None:
        if all(is_quiet_wait(command, result.output) for command, result in results):
            return
        if (repeats := self._repeats.add(results)) >= NUDGE_AT_REPEAT:
            self._add_to_last_message(prompt("nudge", count=repeats))
        if repeats >= MAX_REPEATS:
            reason = f"The same action gave the same result {repeats} times in a row. Resume with a hint in -t."
            raise Stop(Status.REPEATED_ACTION, reason)

    def _skip(self, actions: Sequence[Action], cause: str) -> None:
        if actions:
            self.session.append(*transcript.not_run(actions, prompt("not-run", cause=cause)))

    def _tell(self, text: str, extra: Extra | None = None) -> None:
        self.session.append(Message(role="user", content=text, extra=extra or Extra()))

    def _add_to_last_message(self, text: str) -> None:
        if text:
            last = self.session.messages[-1]
            self.session.replace_last(last.model_copy(update={"content": f"{last.content}\n\n{text}"}))
