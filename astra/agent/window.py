"""What the model is shown: the whole conversation, until that no longer fits. All of it stays stored."""

from collections.abc import Callable, Sequence

from astra.agent import transcript
from astra.agent.briefing import system_message
from astra.agent.context import context
from astra.agent.prompts import prompt
from astra.messages import Extra, Message
from astra.models.base import Model
from astra.storage.sessions.session import Session

_OPENING = 2
"""The system message and the first request always stay, so that their cached prefix does too."""
_CHARACTERS_PER_TOKEN = 3.5
_FULL, _AFTER_COMPACTION, _FOR_STEPS = 0.8, 0.4, 0.1
"""These are shares of the window: when to compact, how much to keep, and how much the list of old steps may take."""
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
        digest = next((message for message in reversed(stored) if message.extra.keeps_from is not None), None)
        kept = [m for m in stored[digest.extra.keeps_from if digest else _OPENING :] if m.extra.keeps_from is None]
        return [system_message(self._model.protocol), *stored[1:_OPENING], *filter(None, [digest]), *kept]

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
        stored, before = context(self._session.messages), _estimate(self.messages())
        earliest = max((m.extra.keeps_from or 0 for m in stored), default=0)
        # The server's count tells how far off the guess is for this text.
        size = int(size * before / max(self.tokens(), 1))
        room, keeps_from = size * _AFTER_COMPACTION - _estimate(stored[:_OPENING]), len(stored)
        for at in range(len(stored) - 1, max(_OPENING, earliest) - 1, -1):
            room -= 0 if stored[at].extra.keeps_from is not None else _estimate([stored[at]])
            if room < 0:
                break
            if stored[at].role == "assistant":
                keeps_from = at
        text = self._digest(stored[_OPENING:keeps_from], int(size * _FOR_STEPS * _CHARACTERS_PER_TOKEN))
        digest = Message(role="user", content=text, extra=Extra(keeps_from=keeps_from))
        kept = [message for message in stored[keeps_from:] if message.extra.keeps_from is None]
        if _estimate([*stored[:_OPENING], digest, *kept]) >= before:
            return False
        self._session.append(digest)
        return True

    def _digest(self, dropped: Sequence[Message], room: int) -> str:
        requests = [message.extra.request for message in dropped if message.extra.request]
        essentials = [f"Earlier, the user asked: {_clip(request, 300)}" for request in requests[-6:-1]]
        essentials += [f"The latest request: {request}" for request in requests[-1:]]
        lines: list[str] = []
        for reply, answers in reversed(list(transcript.steps(dropped))):
            ran = [answer.extra for answer in answers if answer.extra.returncode is not None]
            outcomes = (f"`{_clip(each.command or '', 160)}` -> exit {each.returncode}" for each in ran[:8])
            lines.append(f"- {_clip(transcript.parsed(reply).prose, 160)} {'; '.join(outcomes)}")
            if (room := room - len(lines[-1])) < 0:
                break
        return prompt(
            "digest", essentials="\n".join([*essentials, self._essentials()]).strip(), steps="\n".join(lines[::-1])
        )


def _estimate(messages: Sequence[Message]) -> int:
    calls = sum(len(call.arguments) for message in messages for call in message.extra.tool_calls or ())
    return int((calls + sum(len(message.content) + 12 for message in messages)) / _CHARACTERS_PER_TOKEN)


def _clip(text: str, length: int) -> str:
    text = " ".join(text[: length * 4].split())
    return text if len(text) <= length else text[:length] + "…"
