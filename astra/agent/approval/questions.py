"""What astra can ask of the user. As in an event, all the text is untrusted."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    yes: bool
    always: bool = False
    reason: str = ""
    """Why not, for the model."""


@dataclass(frozen=True)
class Card:
    """Yes or no, answered with an `Answer`. All of `body` must be there to read."""

    title: str
    body: str = ""
    notes: Sequence[str] = ()
    always: str = ""
    """What a standing yes would mean, if one may be given."""
    risk: str | None = None
    is_command: bool = False
    """The body is shell, and a no may come with a reason."""


@dataclass(frozen=True)
class Menu:
    """Answered with a position in `rows`, or None. Each row is a name and a remark."""

    title: str
    rows: Sequence[tuple[str, str]]
    start: int = 0


@dataclass(frozen=True)
class Secret:
    """Answered with text that is never shown, or None."""

    title: str


Question = Card | Menu | Secret
