"""Tells reasoning from the answer while a reply streams, for models that open their text with `<think>`."""

from collections.abc import Iterator

_OPENINGS = ("<think>", "<thinking>", "<reasoning>")


class TaggedReasoning:
    """This decides only how the pieces are shown. The reply is stored whole, and its parser skips the reasoning."""

    def __init__(self) -> None:
        self._held = ""
        """The text that may yet turn out to be a tag."""
        self._closing: str | None = None
        """The tag that ends the reasoning. It is None until the reply's start is known, and empty in the answer."""

    def feed(self, text: str, *, last: bool = False) -> Iterator[tuple[str, bool]]:
        """Yield the pieces that can be shown now, each with whether it is reasoning."""
        text, self._held = self._held + text, ""
        if self._closing is None:
            start = text.lstrip()
            if opening := next(filter(start.startswith, _OPENINGS), None):
                text, self._closing = start.removeprefix(opening), opening.replace("<", "</")
            elif not last and len(text) < 100 and any(opening.startswith(start) for opening in _OPENINGS):
                text, self._held = "", text
            else:
                self._closing = ""
        if self._closing:
            reasoning, closing, text = text.partition(self._closing)
            if closing:
                self._closing = ""
            elif not last and (at := reasoning.rfind("<")) >= 0 and self._closing.startswith(reasoning[at:]):
                reasoning, self._held = reasoning[:at], reasoning[at:]
            if reasoning:
                yield reasoning, True
        if text:
            yield text, False
