"""Puts questions from the agent, the set-up and the network proxy to the user of a chat."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from astra.agent.approval import saved
from astra.agent.approval.modes import Mode
from astra.agent.approval.questions import Answer, Card, Menu, Question, Secret
from astra.base.threads import wait_until_done
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import Emit, Notice
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.events import Asked, Declined
from astra.sandbox.network.policy import Rule

if TYPE_CHECKING:
    from astra.agent.approval.policy import Approvals
    from astra.agent.task import Task
    from astra.agent.tools.base import Action


class InteractiveUser:
    """Each question blocks its thread until it is answered. A cancellation withdraws it, and counts as a no."""

    def __init__(self, emit: Emit, active: ActiveSession) -> None:
        self._emit = emit
        self._active = active
        self._approvals: Approvals | None = None
        self._waiting_edit: Asked | None = None
        self._catch_up: Callable[[], None] = lambda: None

    @property
    def wants_plan(self) -> bool:
        return self._active.settings.plan

    def ask(self, card: Card, cancel: Cancel) -> Answer:
        return self._ask_front_end(card, cancel) or Answer(False)

    def choose(self, menu: Menu, cancel: Cancel) -> int | None:
        position: int | None = self._ask_front_end(menu, cancel)
        return position

    def secret(self, title: str, cancel: Cancel) -> str:
        return self._ask_front_end(Secret(title), cancel) or ""

    def confirm(self, question: str, cancel: Cancel | None = None) -> bool:
        """Ask a question about set-up.

        The answer may be saved, so a withdrawn question raises instead of counting as a no.
        """
        stopping = cancel or self._active.stopping
        first_line, _, body = question.partition("\n")
        title, mark, rest = first_line.partition("? ")
        answer = self.ask(Card((title + mark).strip(), body.strip(), notes=[rest] if rest else []), stopping)
        stopping.check()
        return answer.yes

    def objection(self, action: "Action", task: "Task", cancel: Cancel) -> str | None:
        """Return None if the action may run, or else the user's reason for declining, which may be empty."""
        from astra.agent.approval.policy import Approvals

        self._catch_up()
        self._approvals = self._approvals or Approvals(self.ask, self._mode, self._active.launch.workspace)
        if (reason := self._approvals.objection(action, task, cancel)) is not None:
            self._emit(Declined(action.command, reason))
        return reason

    def reconsider(self) -> None:
        """Approve a waiting edit if the mode now accepts it. Any other card stays until it is answered."""
        if (asked := self._waiting_edit) and self._mode() is not Mode.ASK:
            asked.answer(Answer(True))

    @contextmanager
    def task(self, catch_up: Callable[[], None]) -> Iterator[None]:
        """Approvals last until the block ends. `catch_up` shows what has happened, before an action is judged."""
        self._catch_up = catch_up
        try:
            yield
        finally:
            self._approvals = None

    def allows_host(self, host: str, port: int) -> bool:
        active, rule = self._active, str(Rule(host, port))
        notes = [
            "Whatever the sandbox can read, it could send there. A yes lasts until the sandbox stops.",
            "Always is like --allow-host: the name may then lead to a private address, too.",
        ]
        answer = self.ask(
            Card(f"Let the sandbox reach {rule}?", "", notes, "always in this workspace"), active.stopping
        )
        if answer.always:
            active.change(allow_host=[*active.settings.allow_host, rule])
            try:
                saved.add_host(active.launch.workspace, rule)
            except AstraError as error:
                self._emit(Notice(f"{rule} is allowed, but was not saved. {error}", "warning"))
        return answer.yes

    def _mode(self) -> Mode:
        return Mode.for_approval(self._active.settings)

    def _ask_front_end(self, question: Question, cancel: Cancel) -> Any:
        """Wait for the front end's answer. Return None if the question is cancelled first."""
        asked = Asked(question)
        if isinstance(question, Card) and question.needs_only_edits:
            self._waiting_edit = asked
            self.reconsider()  # The mode may have changed while the card was being made.
        self._emit(asked)
        wait_until_done(asked.future, cancel)
        return None if asked.future.cancel() else asked.future.result()
