"""What the model is shown: the whole conversation, until that no longer fits. All of it stays stored."""

from collections.abc import Callable, Sequence

from astra.agent import digest
from astra.agent.briefing import system_message
from astra.agent.context import context
from astra.agent.image_budget import within_budget
from astra.agent.loaded_skills import loaded_skills
from astra.messages import Extra, Message
from astra.models.base import Model
from astra.storage.sessions.session import Session

_OPENING = 2
"""The system message and the first request always stay, so that their cached prefix does too."""
_CHARACTERS_PER_TOKEN = 3.5
_IMAGE_TOKENS = 2000
_FULL, _AFTER_COMPACTION, _FOR_STEPS, _UP_TO_REQUESTS = 0.8, 0.4, 0.1, 0.55
"""These are shares of the window: when to compact, how much to keep, how much the list of old steps may take, and how
much the opening and the user's later requests may take together."""
_FOR_SKILLS = 0.2
"""This is the share of the window that loaded skills may keep."""
_FITS_ANY_MODEL = 2500


class Window:
    """Chooses the messages of each request, and compacts them when they near the model's context window.

    `size` gives that window in tokens, if it is known. `essentials` words what must survive a compaction.
    """

    def __init__(
        self, session: Session, model: Model, size: Callable[[], int | None], essentials: Callable[[], str]
    ) -> None:
        self._session = session
        self._model = model
        self._size = size
        self._essentials = essentials
        self._learned: int | None = None

    def messages(self) -> list[Message]:
        stored = context(self._session.messages)
        summary = next((message for message in reversed(stored) if message.extra.keeps_from is not None), None)
        kept = [m for m in stored[summary.extra.keeps_from if summary else _OPENING :] if m.extra.keeps_from is None]
        opening = [system_message(self._model.protocol), *stored[1:_OPENING]]
        return within_budget([*opening, *filter(None, [summary]), *kept])

    def tokens(self) -> int:
        """Estimate the next request's size. The server's count of the last request is used where it is larger."""
        stored = context(self._session.messages)
        estimate = _estimate(self.messages())
        for at in range(len(stored) - 1, _OPENING - 1, -1):
            if stored[at].extra.keeps_from is not None:
                break
            if usage := stored[at].extra.usage:
                return max(estimate, usage.prompt_tokens + _estimate(stored[at:]))
        return estimate

    def make_room(self) -> bool:
        """Compact if the window is nearly full. Return whether it was compacted."""
        if (tokens := self.tokens()) < _FITS_ANY_MODEL and not self._learned:
            return False  # Looking up a model's window takes time.
        size = self._learned or self._size()
        return bool(size and tokens > size * _FULL and self.compact(size))

    def overflowed(self) -> bool:
        """Compact after the server has refused a request as too long, which shows that the window is smaller."""
        self._learned = int(self.tokens() * 0.9)
        return self.compact(self._learned)

    def compact(self, size: int) -> bool:
        """Put a digest in place of all but the latest steps, if that makes the request any shorter."""
        stored, shown = context(self._session.messages), self.messages()
        opening, before = shown[:_OPENING], _estimate(shown)
        # The server's count tells how far off the guess is for this text.
        size = max(1, int(size * before / max(self.tokens(), 1)))
        for_requests = int((size * _UP_TO_REQUESTS - _estimate(opening)) * _CHARACTERS_PER_TOKEN)
        requests = Message(role="user", content=digest.requests(stored[_OPENING:], for_requests))
        for_skills = int(size * _FOR_SKILLS * _CHARACTERS_PER_TOKEN)
        skills = Message(role="user", content=loaded_skills(stored[_OPENING:], for_skills))
        keeps_from = _first_to_keep(stored, [*opening, requests, skills], size)
        dropped = stored[_OPENING:keeps_from]
        essentials = f"{self._essentials()}\n{loaded_skills(dropped, for_skills)}"
        text = digest.digest(dropped, essentials, for_requests, int(size * _FOR_STEPS * _CHARACTERS_PER_TOKEN))
        attached = next((m.extra.images for m in reversed(dropped) if m.extra.request and m.extra.images), None)
        summary = Message(role="user", content=text, extra=Extra(keeps_from=keeps_from, images=attached))
        kept = [message for message in stored[keeps_from:] if message.extra.keeps_from is None]
        if _estimate([*opening, summary, *kept]) >= before:
            return False
        self._session.append(summary)
        return True


def _first_to_keep(stored: Sequence[Message], always: Sequence[Message], size: int) -> int:
    """Return the position from which messages are kept. It is that of a reply, so no call loses its result."""
    earliest = max(_OPENING, *(message.extra.keeps_from or 0 for message in stored))
    tokens, first = _estimate(always), len(stored)
    for at in range(len(stored) - 1, earliest - 1, -1):
        if stored[at].extra.keeps_from is None:
            tokens += _estimate([stored[at]])
        # The model has yet to see the last step's results, so that step may take more room.
        if tokens > size * (_FULL - _FOR_STEPS if first == len(stored) else _AFTER_COMPACTION):
            break
        if stored[at].role == "assistant":
            first = at
    return first


def _estimate(messages: Sequence[Message]) -> int:
    calls = sum(len(call.arguments) for message in messages for call in message.extra.tool_calls or ())
    characters = calls + sum(len(message.content) + 12 for message in messages)
    images = sum(len(message.extra.images or ()) for message in messages)
    return int(characters / _CHARACTERS_PER_TOKEN) + images * _IMAGE_TOKENS
