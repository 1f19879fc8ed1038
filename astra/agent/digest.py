"""The text that stands for the older part of a long conversation."""

from collections.abc import Sequence

from astra.agent import transcript
from astra.agent.prompts import prompt
from astra.base.text import counted
from astra.messages import Message

_MAX_SHORTENED, _MAX_ACTIONS = 5, 8


def digest(dropped: Sequence[Message], essentials: str, room_for_requests: int, room_for_steps: int) -> str:
    """Sum up the dropped messages. Each room is a number of characters."""
    return prompt(
        "digest",
        essentials=f"{requests(dropped, room_for_requests)}\n{essentials}".strip(),
        steps=_steps(dropped, room_for_steps),
    )


def requests(messages: Sequence[Message], room: int) -> str:
    """Give the user's requests word for word. The latest is always whole, and so is each earlier one that fits."""
    lines: list[str] = []
    too_long = 0
    for request in reversed([message.extra.request for message in messages if message.extra.request]):
        whole = f"<request>\n{request}\n</request>"
        if len(whole) <= room or not lines:
            lines.append(whole)
            room -= len(whole)
        elif (too_long := too_long + 1) <= _MAX_SHORTENED:
            lines.append(f"There is room for only the start of this one: {_clip(request, 200)}")
    if too_long > _MAX_SHORTENED:
        lines.append(f"There is no room for {counted(too_long - _MAX_SHORTENED, 'earlier request')}.")
    return "\n".join(["What the user has asked since, oldest first:", *lines[::-1]]) if lines else ""


def _steps(messages: Sequence[Message], room: int) -> str:
    lines: list[str] = []
    for reply, answers in reversed(list(transcript.steps(messages))):
        ran = [answer.extra for answer in answers if answer.extra.returncode is not None][:_MAX_ACTIONS]
        outcomes = (f"`{_clip(each.command or '', 160)}` -> exit {each.returncode}" for each in ran)
        lines.append(f"- {_clip(transcript.parsed(reply).prose, 160)} {'; '.join(outcomes)}")
        if (room := room - len(lines[-1])) < 0:
            break
    return "\n".join(lines[::-1])


def _clip(text: str, length: int) -> str:
    text = " ".join(text[: length * 4].split())
    return text if len(text) <= length else text[:length] + "…"
