"""Turns a chat's events into the updates of an editor's transcript."""

from collections.abc import Callable, Iterable, Iterator

from acp import schema

from astra import events
from astra.frontends.acp.markdown import Prose, ReplyStream, code, inert, whole_words
from astra.frontends.acp.paths import Paths
from astra.frontends.acp.prompts import without_context
from astra.frontends.acp.tool_calls import CallUpdate, ToolCalls
from astra.frontends.chat.events import Opened, Report

Update = CallUpdate | schema.UserMessageChunk | schema.AgentMessageChunk | schema.AgentThoughtChunk


class Transcript:
    def __init__(self, calls: ToolCalls, paths: Paths, is_all_prose: Callable[[], bool] = bool) -> None:
        self._calls, self._paths, self._is_all_prose = calls, paths, is_all_prose
        self._reply, self._prose, self._has_prose = ReplyStream(), Prose(), False
        self._thought = ""
        """The last word of the model's thinking, which may be unfinished."""

    def take(self, event: events.Event) -> Iterator[Update]:
        match event:
            case events.ReplyText(text, True):
                self._thought += text
                yield from self._think(whole_words(self._thought))
            case events.ReplyText(text):
                yield from self._think(len(self._thought))
                yield from self._write(self._reply.add(text, is_all_prose=self._is_all_prose()))
            case events.Replied(prose):
                yield from self._think(len(self._thought))
                yield from self._write(self._reply.rest_of(prose))
                yield from self._end_reply()
            case events.ModelRetry(reason, _, delay):
                yield from self._end_reply()
                yield from self._tell(inert(f"{reason} Trying again in {delay:.0f} s."))
            case events.Notice(text, "info" | "warning" as level):
                yield from self._tell(("**Warning:** " if level == "warning" else "") + inert(text))
            case Report(title, rows):
                width = max((len(label) + 2 for label, _ in rows if label), default=0)
                table = "\n".join(f"{label:<{width}}{value}" for label, value in rows)
                yield from self._tell(inert(title) + (f"\n\n{code(table)}" if rows else ""))
            case Opened(history=history):
                yield from self.replay(history)
            case _:
                yield from self._calls.take(event)

    def replay(self, history: Iterable[events.Event]) -> Iterator[Update]:
        for event in history:
            if isinstance(event, events.Requested):
                request = self._paths.text_for_editor(without_context(event.text))
                yield schema.UserMessageChunk(content=schema.TextContentBlock(text=inert(request)))
            else:
                yield from self.take(event)

    def end(self) -> Iterator[Update]:
        """Close the reply and the calls that a turn has left unfinished."""
        yield from self._end_reply()
        yield from self._calls.end()
        self._prose = Prose()

    def _think(self, length: int) -> Iterator[Update]:
        ready, self._thought = self._thought[:length], self._thought[length:]
        if ready:
            thought = inert(self._paths.text_for_editor(ready))
            yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=thought))

    def _write(self, text: str) -> Iterator[Update]:
        if text:
            self._has_prose = True
            yield _message(self._prose.add(self._paths.text_for_editor(text)))

    def _end_reply(self) -> Iterator[Update]:
        yield from self._end_prose()
        self._reply, self._thought = ReplyStream(), ""

    def _end_prose(self) -> Iterator[Update]:
        """An editor joins the chunks that follow each other, so each message ends its own paragraph."""
        if self._has_prose:
            yield _message(self._prose.end())
        self._has_prose = False

    def _tell(self, markdown: str) -> Iterator[Update]:
        yield from self._end_prose()
        yield _message(self._prose.add(markdown) + self._prose.end())


def _message(markdown: str) -> Update:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=markdown))
