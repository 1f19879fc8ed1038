"""Carrying the skills that the model has loaded through a compaction."""

import re
from collections.abc import Iterator, Sequence

from astra.agent import transcript
from astra.messages import Message

_READS_A_SKILL = re.compile(r"\b(?:cat|sed|head|tail|nl)\s[^\n|;&>]{0,500}skill\.md", re.IGNORECASE)
_INVOKED = re.compile(r'^The request invokes (/\S+), .*\n<skill name=".*">\n(?s:.*?)\n</skill>', re.MULTILINE)
_MAX_NAMED = 10


def loaded_skills(dropped: Sequence[Message], room: int) -> str:
    """Give the skills in these messages word for word, the latest first while `room` characters last."""
    texts: list[str] = []
    too_long: list[str] = []
    seen: set[str] = set()
    for origin, text in _loaded(dropped[::-1]):
        if origin not in seen and len(text) <= room:
            texts.append(text)
            room -= len(text)
        elif origin not in seen:
            too_long.append(origin[:200])
        seen.add(origin)
    lines = ["The skills that you have loaded, oldest first:", *texts[::-1]] if texts else []
    if too_long:
        lines.append(
            f"There is no room for these skills. Read one again if need be: {'; '.join(too_long[:_MAX_NAMED])}"
        )
    return "\n".join(lines)


def _loaded(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """Yield how each skill was loaded, which is by a command or by the user's `/NAME`, and its text."""
    for message in messages:
        command, request = message.extra.command or "", message.extra.request or ""
        if message.extra.returncode == 0 and _READS_A_SKILL.search(command):
            yield command, f"$ {command}\n{transcript.result_of(message).output}"
        elif request.startswith("/") and (found := _INVOKED.search(message.content.replace(request, "", 1))):
            yield found[1], found[0]
