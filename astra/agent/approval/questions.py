"""What astra can ask of the user. As in an event, all the text is untrusted."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    yes: bool
    always: bool = False
    reason: str = ""
    """The reason that the user gave for a no. It is passed to the model."""


@dataclass(frozen=True)
class Card:
    """A question that is answered with an `Answer`. A front end must let the user read all of `body`."""

    title: str
    body: str = ""
    notes: Sequence[str] = ()
    always: str = ""
    """The label of the choice "always". If it is empty, that choice is not offered."""
    risk: str | None = None
    is_command: bool = False
    """The body is a shell command, and the user may give a reason with a no."""


@dataclass(frozen=True)
class Menu:
    """A choice that is answered with a position in `rows`, or None. Each row is a name and a remark."""

    title: str
    rows: Sequence[tuple[str, str]]
    start: int = 0


@dataclass(frozen=True)
class Secret:
    """A prompt for text that is never shown, such as a key. The answer is None if the user cancels."""

    title: str


Question = Card | Menu | Secret
