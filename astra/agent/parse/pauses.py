"""Telling a report from a pause. With native tools, both are a reply that has no call."""

import re

from astra.agent.parse.blocks import outside_reasoning

_LIST_ITEM = re.compile(r"\s*(?:[-*+]|\(?\w[.)])\s")
_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])(?<!e\.g\.)\s+")
_ANNOUNCES = re.compile(
    r"(?:(?:ok|okay|so|now|next|first|then),? )*"
    r"(?:let me|let['\u2019]s|I(?: will|['\u2019]ll| need to|(?: am|['\u2019]m) going to)) (?!know|not|leave|stop)",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"[?\uff1f]$|^please (?:confirm|clarify|specify|advise|choose|pick|tell me)"
    r"|^(?:please )?(?:let me know|tell me) (?:which|whether)",
    re.IGNORECASE,
)


def sentences(line: str) -> list[str]:
    return _BETWEEN_SENTENCES.split(line.strip(" \t\r*_"))


def has_question(text: str) -> bool:
    """Say whether any sentence outside the blocks asks the user something."""
    lines = (part for part in outside_reasoning(text) if isinstance(part, str))
    return any(_ASKS.search(sentence) for line in lines for sentence in sentences(line.replace("*", "")))


def is_pause(text: str) -> bool:
    """Say whether the last sentence announces more work, asks the user something or breaks off.

    A list or a block after that sentence belongs to it, as the choices after a question do.
    """
    parts = outside_reasoning(text.strip())
    lines = (part for part in reversed(parts) if isinstance(part, str) and part.strip())
    last = next((line for line in lines if not _LIST_ITEM.match(line)), "")
    sentence = sentences(last)[-1]
    breaks_off = parts[-1:] == [last] and sentence.endswith((":", "...", "…"))
    return breaks_off or bool(_ANNOUNCES.match(sentence) or _ASKS.search(sentence))
