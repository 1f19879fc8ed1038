"""Takes known secrets out of what the model says, before any front end sees it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from astra.base.redaction import Redactor
from astra.events import Event, ModelRetry, Replied, ReplyText, StepStarted


class ReplyRedactor:
    """A secret can be split between two streamed pieces, so an ending that may start one waits for the next."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._streams: dict[bool, Callable[[bytes, bool], bytes]] = {}
        """The redacting stream of the reasoning, and that of the answer."""

    def __call__(self, event: Event) -> Iterator[Event]:
        match event:
            case ReplyText(text, reasoning):
                if not reasoning:
                    yield from self._finish(reasoning=True)
                if reasoning not in self._streams:
                    self._streams[reasoning] = self._redactor.stream()
                if safe := self._streams[reasoning](text.encode(errors="replace"), False):
                    yield ReplyText(safe.decode(errors="replace"), reasoning)
            case Replied(prose):
                yield from self._finish(reasoning=True)
                yield from self._finish(reasoning=False)
                yield replace(event, prose=self._redactor(prose))
            case StepStarted() | ModelRetry():
                self._streams.clear()
                yield event
            case _:
                yield event

    def _finish(self, *, reasoning: bool) -> Iterator[Event]:
        if (stream := self._streams.pop(reasoning, None)) and (rest := stream(b"", True)):
            yield ReplyText(rest.decode(errors="replace"), reasoning)
