"""The activity line above the prompt, and the status line below it."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from rich.text import Text
from textual.strip import Strip

from astra.agent.approval.modes import Mode
from astra.frontends.chat.controller import Chat
from astra.frontends.chat.status import ChatStatus
from astra.frontends.tui.feed import Feed
from astra.frontends.tui.mode_key import ModeKey
from astra.frontends.tui.paint import BLANK, Canvas, keys, one_line, row
from astra.frontends.tui.transcript import Transcript

_SPINNER = "◐◓◑◒"
_MAX_MARKS, _MAX_QUEUED = 20, 3
_MODES = {Mode.EDITS: "green", Mode.YOLO: "bold yellow", Mode.PLAN: "cyan"}
_SANDBOX = {"starting": ("○", "yellow"), "ready": ("●", "green"), "stopped": ("✗", "red")}


class Activity(Canvas):
    """Shows the task's steps and the queued messages. Each step is one mark, or one row when expanded."""

    def __init__(self, chat: Chat, feed: Feed, transcript: Transcript) -> None:
        super().__init__()
        self.is_asking = False
        self.hint = ""
        self._chat, self._feed, self._transcript = chat, feed, transcript

    def draw(self, width: int) -> list[Strip]:
        if self.is_asking:
            return [BLANK]
        lines = [*self._timeline(width)] if self._transcript.is_expanded else []
        queued = self._chat.queued if self._feed.began else []
        for text in queued[-_MAX_QUEUED:]:
            lines.append(row(one_line(f"  ↳ {text}", "dim"), width, Text("queued", "dim italic")))
        return [BLANK, *lines, *self._summary(width)]

    def _summary(self, width: int) -> Iterator[Strip]:
        feed, view = self._feed, self._transcript
        if self.hint or not view.follows_end:
            yield row(Text(f"  {self.hint or '↓ There is more below: page down'}", "yellow"), width)
        elif feed.began or feed.activity:
            is_starting = ChatStatus.of(self._chat.active).sandbox == "starting"
            activity = feed.activity or ("Starting the sandbox" if is_starting else "Working")
            took = f" · {time.monotonic() - feed.began:.0f} s  " if feed.began else ""
            marks = (step.mark for step in feed.steps[-_MAX_MARKS:] if feed.began and step.began >= feed.began)
            spinner = (_SPINNER[int(time.monotonic() * 6) % len(_SPINNER)] + " ", "magenta")
            hints = keys(("esc", "cancel"), *([] if view.is_expanded else [("ctrl+o", "expand")])) if feed.began else ""
            yield row(Text.assemble(spinner, one_line(activity), (took, "dim"), *marks), width, hints)

    def _timeline(self, width: int) -> Iterator[Strip]:
        steps = self._feed.steps
        yield row(Text("Timeline" if steps else "Timeline: no steps yet", "bold"), width, keys(("ctrl+o", "collapse")))
        for step in steps[-max(2, self.app.size.height // 4) :]:
            yield row(Text.assemble((f"{step.step:>3} ", "dim"), step.mark, " ", step.headline), width, step.outcome)


class Footer(Canvas):
    def __init__(self, chat: Chat, mode_key: ModeKey) -> None:
        super().__init__()
        self._chat, self._mode_key = chat, mode_key

    def draw(self, width: int) -> list[Strip]:
        status, chosen = ChatStatus.of(self._chat.active), self._mode_key.chosen
        return [_status_line(replace(status, mode=chosen.label) if chosen else status, width)]


@lru_cache(maxsize=1)  # It is asked for in every frame, and seldom changes.
def _status_line(status: ChatStatus, width: int) -> Strip:
    is_wide = width >= 96
    mode = Text(status.mode)
    for each, style in _MODES.items():
        mode.highlight_words([each.label], style)
    mode.append(" (shift+tab)" if is_wide else "", "dim")
    sandbox = f" sandbox {status.sandbox}" if is_wide or status.sandbox != "ready" else " sandbox"
    parts = [
        Text(" ").join([mode, *(Text(badge, "bold magenta") for badge in status.badges)]),
        Text(f"{'context' if is_wide else 'ctx'} {status.context}", "dim"),
        Text(status.cost if is_wide else status.cost.replace("unknown", "?").replace(" or more", "+"), "dim"),
    ]
    facts = Text.assemble(*(piece for part in parts for piece in ((" · ", "dim"), part)))
    right = Text.assemble(_SANDBOX[status.sandbox], (f"{sandbox} · net {status.network}", "dim"))
    model = one_line(status.model, "blue")
    model.truncate(max(8, width - facts.cell_len - right.cell_len - 2), overflow="ellipsis")
    return row(Text.assemble(model, facts), width, right)
