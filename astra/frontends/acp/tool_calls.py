"""Shows a chat's actions as an editor's tool calls, each with its kind, its files, its output and its diffs."""

import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from astra import events
from astra.agent.approval.steps import steps_of
from astra.agent.submission import as_edit
from astra.base.text import counted, listed, without_colour
from astra.frontends.acp.markdown import code, inert
from astra.frontends.acp.paths import Paths
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.events import Changed, Declined, FileChange, StatusChanged

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
CallUpdate = schema.ToolCallStart | schema.ToolCallProgress

_MAX_OUTPUT, _MAX_TITLE = 16_000, 200
_SEARCHERS = frozenset({"rg", "grep", "egrep", "find", "fd", "ls", "tree"})


@dataclass
class Call:
    title: str
    kind: schema.ToolKind = "other"
    command: str = ""
    files: Sequence[str] = ()
    """The editor's paths of the files that it reads or changes."""
    status: schema.ToolCallStatus = "pending"
    output: str = ""
    results: list[Content] = field(default_factory=list)
    has_diff: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def locations(self) -> list[schema.ToolCallLocation]:
        return [schema.ToolCallLocation(path=path) for path in dict.fromkeys(self.files)]

    def started(self) -> schema.ToolCallStart:
        return schema.ToolCallStart(**self._fields())

    def updated(self) -> schema.ToolCallProgress:
        return schema.ToolCallProgress(**self._fields())

    def _fields(self) -> dict[str, Any]:
        """An update replaces the content, so each has all of it."""
        diff_says_all = self.kind == "edit" and self.has_diff and self.status == "completed"
        content = [] if diff_says_all or self.command.strip() in ("", self.title) else [text(code(self.command, "sh"))]
        content += [text(code(without_colour(self.output)))] if self.output.strip() and not diff_says_all else []
        return {
            "tool_call_id": self.id,
            "title": self.title,
            "kind": self.kind,
            "status": self.status,
            "locations": self.locations,
            "content": [*content, *self.results],
        }


class ToolCalls:
    """An action keeps one id from its card to its diff, which comes after its end."""

    def __init__(self, active: ActiveSession, paths: Paths) -> None:
        self._active, self._paths = active, paths
        self._proposed: Call | None = None
        self._latest: Call | None = None
        """The last action that ran. Its diff may come after the next one has been declined."""
        self._progress: Call | None = None
        self._has_new_output = False

    def propose(self, command: str) -> Call:
        """Return the call of a command that the user is asked about."""
        self._proposed = self._describe(command)
        return self._proposed

    def take(self, event: events.Event) -> Iterator[CallUpdate]:
        yield from self._take_progress(event)
        match event, self._latest:
            case events.ActionStarted(command), _:
                self._latest = self._describe(command)
                yield self._begin(self._latest, "in_progress")
            case events.CheckStarted(command), _:
                self._latest = Call(title(f"Check: {command}"), "execute")
                yield self._begin(self._latest, "in_progress")
            case Declined(command), _:
                (declined := self._describe(command)).results.append(text("Declined."))
                yield self._begin(declined, "failed")
            case events.ActionOutput(more), Call() as call:
                output, self._has_new_output = call.output + more, True
                call.output = output if len(output) <= _MAX_OUTPUT else f"…{output[-_MAX_OUTPUT:]}"
            case events.ActionFinished(returncode, exception), Call() as call:
                call.status, self._has_new_output = "failed" if returncode else "completed", False
                call.results += [text(inert(exception or f"Exit code {returncode}."))] if returncode else []
                yield call.updated()
            case Changed(files, True), Call() as call:
                yield self._with_changes(call, files).updated()
            case Changed(files), _:
                yield self._with_changes(Call("Changes", "edit", status="completed"), files).started()

    def new_output(self) -> Iterator[CallUpdate]:
        if self._latest and self._has_new_output:
            self._has_new_output = False
            yield self._latest.updated()

    def end(self) -> Iterator[CallUpdate]:
        """Fail the calls that a cancellation or an error has left open."""
        yield from self._take_progress(StatusChanged())
        for call in (self._proposed, self._latest):
            if call and call.status in ("pending", "in_progress"):
                call.status = "failed"
                yield call.updated()
        self._proposed = self._latest = None

    def diff(self, path: str, old: str | None, new: str) -> schema.FileEditToolCallContent | None:
        """Return None for a file that the editor must not open."""
        place = self._paths.for_editor(path)
        return schema.FileEditToolCallContent(path=place, old_text=old, new_text=new) if place else None

    def _take_progress(self, event: events.Event) -> Iterator[CallUpdate]:
        """Show astra's own slow work, such as building an image, as a call that lasts until the next event."""
        match event, self._progress:
            case events.Notice(words, "progress"), None:
                self._progress = Call(title(words), status="in_progress")
                yield self._progress.started()
            case events.Notice(words, "progress"), Call() as call:
                call.title = title(words)
                yield call.updated()
            case _, Call() as call:
                call.status, self._progress = "completed", None
                yield call.updated()

    def _begin(self, call: Call, status: schema.ToolCallStatus) -> CallUpdate:
        proposed, self._proposed, call.status = self._proposed, None, status
        if not proposed:
            return call.started()
        call.id = proposed.id
        return call.updated()

    def _describe(self, command: str) -> Call:
        if command.startswith("astra-mcp "):
            return Call(title(command.removeprefix("astra-mcp ")), "other", command)
        steps = steps_of(command)
        if not steps or any(step.programs is None for step in steps):
            return Call(title(command), "execute", command)
        if edited := list(dict.fromkeys(path for step in steps if step.is_edit for path in step.paths)):
            return Call(title(f"Edit {listed(edited, 3)}"), "edit", command, self._places(edited))
        named = self._places([word for step in steps for word in step.words[1:]][:20])
        files, programs = [*filter(os.path.isfile, named)], {step.words[0] for step in steps if step.words}
        return Call(
            title(command), "search" if programs & _SEARCHERS else "read" if files else "execute", command, files
        )

    def _places(self, paths: Sequence[str]) -> list[str]:
        return [place for path in paths if (place := self._paths.for_editor(path))]

    def _with_changes(self, call: Call, files: Sequence[FileChange]) -> Call:
        for file in files:
            if diff := self._stored_diff(file):
                call.results.append(diff)
                call.files, call.has_diff = [*call.files, diff.path], True
            else:
                remark = file.remark or counted(file.added + file.removed, "line")
                call.results.append(text(code("\n".join([f"{file.path} ({remark})", *file.lines]), "diff")))
        return call

    def _stored_diff(self, file: FileChange) -> schema.FileEditToolCallContent | None:
        """Both texts come from checkpoints of the sandbox's copy, so they hold nothing that the sandbox did not."""
        change, redact = file.stored, self._active.session.redact
        if not (change and file.lines and all(entry.is_file for entry in (change.before, change.after) if entry)):
            return None
        edit = as_edit(self._active.launch.home.trees, change)
        return self.diff(file.path, edit.old and redact(edit.old), redact(edit.new or ""))


def text(markdown: str) -> Content:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=markdown))


def title(words: str) -> str:
    first, _, rest = words.strip().partition("\n")
    return inert(first[:_MAX_TITLE]) + (" …" if rest or first[_MAX_TITLE:] else "")
