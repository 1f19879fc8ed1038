"""What astra can ask of the user. As in an event, all the text is untrusted."""

from collections.abc import Sequence
from dataclasses import dataclass

EXACTLY = " $"
"""A rule that ends with this allows no further words."""


@dataclass(frozen=True)
class Answer:
    yes: bool
    always: bool = False
    reason: str = ""
    """The reason that the user gave for a no. It is passed to the model."""
    save: bool = False
    """The user chose to save the card's `rules`."""


@dataclass(frozen=True)
class FileEdit:
    """What a command is about to do to one file."""

    path: str
    """The path, relative to the workspace."""
    old: str | None
    """The file's whole text, or None if there is no such file yet."""
    new: str
    diff: Sequence[str]
    """The hunks of a unified diff from `old` to `new`, line by line."""


@dataclass(frozen=True)
class Card:
    """A question that is answered with an `Answer`. The user must be able to read all of `edits`, or else `body`."""

    title: str
    body: str = ""
    notes: Sequence[str] = ()
    always: str = ""
    """The label of the choice "always". If it is empty, that choice is not offered."""
    risk: str | None = None
    is_command: bool = False
    """The body is a shell command, and the user may give a reason with a no."""
    edits: Sequence[FileEdit] = ()
    """If there are any, they are all that the command changes, and are shown in its place."""
    rules: Sequence[str] = ()
    """The prefixes of commands that the user may allow for good. If there are none, that choice is not offered."""
    needs_only_edits: bool = False
    """The mode that accepts edits would not have asked, so a change to that mode answers the card."""

    @property
    def save(self) -> str:
        """The label of the choice that saves `rules`, or nothing if that is not offered."""
        named = (f"{'exactly ' * rule.endswith(EXACTLY)}`{rule.removesuffix(EXACTLY)}`" for rule in self.rules)
        return f"always allow {', '.join(named)} here" if self.rules else ""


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
