"""What a conversation tells its front end, besides a run's events. All the text is untrusted."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from astra.agent.approval.questions import Question
from astra.events import Event


@dataclass(frozen=True)
class Opened(Event):
    """Show this in place of all that came before."""

    session: str
    workspace: str
    history: Sequence[Event]


@dataclass(frozen=True)
class Report(Event):
    """What a command has to say, or how a task ended. Each row is a label and its value."""

    title: str
    rows: Sequence[tuple[str, str]] = ()
    tone: Literal["plain", "good", "bad"] = "plain"


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int
    removed: int
    lines: Sequence[str]
    """The hunks of a unified diff. There may be fewer than the counts say, or none."""
    remark: str = ""


@dataclass(frozen=True)
class Changed(Event):
    """With `by_action`, the latest action did this."""

    files: Sequence[FileChange]
    by_action: bool = False


@dataclass(frozen=True)
class Declined(Event):
    command: str
    reason: str = ""


@dataclass(frozen=True)
class Unsent(Event):
    """What was still queued at a cancellation. It was not sent."""

    text: str


@dataclass(frozen=True)
class Asked(Event):
    """The front end answers, unless the future is cancelled first, which withdraws the question."""

    question: Question
    future: Future[Any] = field(default_factory=Future)

    def answer(self, value: object) -> None:
        with suppress(InvalidStateError):
            self.future.set_result(value)


@dataclass(frozen=True)
class TerminalHandover(Event):
    """The front end lets go of the terminal, and calls `run` on the main thread. Cancel `future` to withdraw it."""

    greeting: str
    work: Callable[[], object]
    future: Future[object] = field(default_factory=Future)

    def run(self, write: Callable[[str], object]) -> None:
        if not self.future.set_running_or_notify_cancel():
            return
        write(f"\n{self.greeting}\n")
        try:
            self.future.set_result(self.work())
        except Exception as error:
            self.future.set_exception(error)


@dataclass(frozen=True)
class StatusChanged(Event):
    pass


@dataclass(frozen=True)
class Quit(Event):
    pass
