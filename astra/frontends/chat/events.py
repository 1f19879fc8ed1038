"""The events that a chat sends to its front end in addition to a run's. All their text is untrusted."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from astra.agent.approval.questions import Question
from astra.events import Event, Notice
from astra.storage.trees.changes import Change

CANCELLED = Notice("Cancelled.")


@dataclass(frozen=True)
class Opened(Event):
    """A session was opened or cleared. The front end replaces its transcript with `history`."""

    session: str
    workspace: str
    history: Sequence[Event]


@dataclass(frozen=True)
class Report(Event):
    """A command's output, or the summary of a finished task. Each row is a label and its value."""

    title: str
    rows: Sequence[tuple[str, str]] = ()
    tone: Literal["plain", "good", "bad"] = "plain"


@dataclass(frozen=True)
class Failure(Report):
    """A line could not be carried out: it was refused, or the model's service, the engine or astra itself failed."""

    tone: Literal["plain", "good", "bad"] = "bad"


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int
    removed: int
    lines: Sequence[str]
    """The lines of a unified diff. A long diff is cut, so there may be fewer than the counts say, or none."""
    remark: str = ""
    stored: Change | None = None
    """Both versions in the checkpoint store, for a front end that draws its own diff."""


@dataclass(frozen=True)
class Changed(Event):
    """Files have changed. With `by_action`, the changes are those of the latest action alone."""

    files: Sequence[FileChange]
    by_action: bool = False


@dataclass(frozen=True)
class Declined(Event):
    """The user refused to let a command run."""

    command: str
    reason: str = ""


@dataclass(frozen=True)
class Unsent(Event):
    """Lines that go back to the prompt: the user cancelled while they were queued, or rewound to before them."""

    text: str


@dataclass(frozen=True)
class Copied(Event):
    """Asks the front end to put this text on the terminal's clipboard."""

    text: str


@dataclass(frozen=True)
class Asked(Event):
    """A question that the front end must answer. Cancelling `future` withdraws it."""

    question: Question
    future: Future[Any] = field(default_factory=Future)

    def answer(self, value: object) -> None:
        with suppress(InvalidStateError):
            self.future.set_result(value)


@dataclass(frozen=True)
class TerminalHandover(Event):
    """Asks the front end to release the terminal and call `run` on the main thread.

    Cancelling `future` withdraws it.
    """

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
