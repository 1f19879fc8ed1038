"""Turns the chat's events into the transcript's blocks and the activity line's text."""

import time

from astra import events
from astra.frontends.chat.events import Changed, Declined, Opened, Report
from astra.frontends.tui.action_blocks import ActionBlock, DiffBlock
from astra.frontends.tui.blocks import (
    Block,
    NoticeBlock,
    ReplyBlock,
    ReportBlock,
    RequestBlock,
    ThinkingBlock,
    WelcomeBlock,
)

_MAX_BLOCKS = 3000


class Feed:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.steps: list[ActionBlock] = []
        """The timeline of the latest task."""
        self.activity = ""
        self.began: float | None = None
        """When the current request began, or None while the chat is idle."""
        self._step = 0
        self._reply: ReplyBlock | None = None
        self._thinking: ThinkingBlock | None = None
        self._action: ActionBlock | None = None
        self._task_has_ended = False

    def take(self, event: events.Event) -> None:
        self._take_reply(event)
        self._take_action(event)
        match event:
            case Opened(session, workspace, history):
                self.blocks[:], began = [WelcomeBlock(session, workspace)], self.began
                for past in history:
                    self.take(past)
                self.finish()
                self.steps, self.began = [], began
            case events.Requested(text):
                self.began = self.began or time.monotonic()
                self._add(RequestBlock(text))
            case events.Notice(text, "progress"):
                self.activity = text
            case events.Notice(text, level):
                self._add(NoticeBlock(text, level == "warning"))
            case Report():
                self._add(ReportBlock(event))
            case Changed(files, False):
                self._add(DiffBlock(files))

    def finish(self) -> None:
        """Mark the request as ended, and close any reply or action that it left unfinished."""
        self.activity, self.began, self._task_has_ended = "", None, True
        self._end_reply(None)
        if self._action and self._action.returncode is None:
            self._take_action(events.ActionFinished(-1, ""))

    def _take_reply(self, event: events.Event) -> None:
        match event:
            case events.StepStarted(step):
                self._end_reply(None)
                self._step, self.activity = step, "Thinking"
            case events.ReplyText(text, True):
                if not self._thinking:
                    self._thinking, self.activity = ThinkingBlock(), "Thinking"
                    self._add(self._thinking)
                self._thinking.add(text)
            case events.ReplyText(text, False):
                self._end_thinking()
                self.activity = "Writing"
                if not self._reply:
                    self._reply = ReplyBlock(streaming=True)
                    self._add(self._reply)
                self._reply.text += text
                self._reply.invalidate()
            case events.ModelRetry(reason, _, delay):
                if self._thinking:
                    self._thinking.text = ""
                self._end_reply("")
                self._add(NoticeBlock(f"{reason} Trying again in {delay:.0f} s.", is_warning=True))
            case events.Replied(prose):
                if not self._reply:
                    self._add(ReplyBlock(prose))
                self._end_reply(prose)
                self.activity = ""

    def _take_action(self, event: events.Event) -> None:
        match event, self._action:
            case events.ActionStarted(command, events.BY_USER), _:
                if self.blocks and isinstance(last := self.blocks[-1], RequestBlock) and last.text.startswith("!"):
                    del self.blocks[-1]  # The action shows the same command.
                self._action, self.activity = self._add_step(ActionBlock(command, is_by_user=True)), "Running"
            case events.ActionStarted(command), _:
                self._action, self.activity = self._add_step(ActionBlock(command, self._step)), "Running"
            case events.CheckStarted(command), _:
                self._action, self.activity = (
                    self._add_step(ActionBlock(command, self._step, is_check=True)),
                    "Checking",
                )
            case Declined(command, reason), _:
                self._add_step(ActionBlock(command, self._step, declined=reason))
            case events.ActionOutput(text), ActionBlock() as action:
                action.add(text)
            case events.ActionFinished(returncode, exception), ActionBlock() as action:
                action.returncode, action.exception = returncode, exception
                action.seconds, self.activity = time.monotonic() - action.began, ""
                action.invalidate()
            case Changed(files, True), ActionBlock() as action:
                action.files = files
                action.invalidate()

    def _end_reply(self, text: str | None) -> None:
        """Stop streaming the current reply. Its text is replaced with `text`, unless that is None."""
        self._end_thinking()
        if reply := self._reply:
            reply.text, reply.streaming, self._reply = reply.text if text is None else text, False, None
            reply.invalidate()

    def _end_thinking(self) -> None:
        if thinking := self._thinking:
            self._thinking = None
            thinking.end()

    def _add_step(self, action: ActionBlock) -> ActionBlock:
        if self._task_has_ended:
            self.steps, self._task_has_ended = [], False
        last = self.blocks[-1] if self.blocks else None
        action.gap = action.is_check or action.is_by_user or not (isinstance(last, ReplyBlock) and last.text.strip())
        self.steps.append(action)
        self._add(action)
        return action

    def _add(self, block: Block) -> None:
        self.blocks.append(block)
        if len(self.blocks) > _MAX_BLOCKS:
            self.blocks[: _MAX_BLOCKS // 10] = [
                NoticeBlock("Earlier steps are left out. `astra sessions show` has them all.")
            ]
