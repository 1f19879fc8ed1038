"""One of an editor's sessions: a chat, whose events are relayed to the editor."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acp import Client, schema

from astra import events
from astra.errors import AstraError, Status, UsageError
from astra.frontends.acp.controls import UNAVAILABLE, Control, Controls
from astra.frontends.acp.history import history_with_diffs
from astra.frontends.acp.paths import Paths
from astra.frontends.acp.prompts import Block, read_prompt
from astra.frontends.acp.questions import Questions
from astra.frontends.acp.tool_calls import ToolCalls
from astra.frontends.acp.transcript import Transcript, Update
from astra.frontends.chat.controller import Chat
from astra.frontends.chat.events import Asked, Failure, Opened, StatusChanged
from astra.mcp.config import Server
from astra.messages import Image, Request
from astra.runtime.launch import Launch

_log = logging.getLogger(__name__)
_OUTPUT_PAUSE_SECONDS = 0.1
_STOP_REASONS: dict[str | None, schema.StopReason] = {
    Status.LIMITS_EXCEEDED: "max_turn_requests",
    Status.COST_EXCEEDED: "max_turn_requests",
    Status.TIME_EXCEEDED: "max_turn_requests",
    Status.CONTEXT_WINDOW_EXCEEDED: "max_tokens",
}


@dataclass
class _Turn:
    request: Request
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    failure: Failure | None = None
    is_cancelled: bool = False


class EditorSession:
    """Making one blocks, so do that on a thread. All its methods run on the event loop."""

    def __init__(
        self, editor: Client, flags: Mapping[str, Any], cwd: Path, resume: str | None, servers: Sequence[Server]
    ) -> None:
        self.chat = Chat(
            flags, cwd, resume, Launch.endpoint, servers=servers, attached=self._images, unavailable=UNAVAILABLE
        )
        self.id, self._editor = resume or self.chat.active.session.id, editor
        self._paths = Paths(cwd, self.chat.active.launch.workspace)
        self._calls = ToolCalls(self.chat.active, self._paths)
        self._transcript, self._controls = Transcript(self._calls, self._paths, self._is_all_prose), Controls(self.chat)
        self._questions = Questions(editor, self.id, self._calls, self.cancel)
        self._backlog: deque[events.Event] = deque()
        self._woken = asyncio.Event()
        self._turn: _Turn | None = None
        self._relay: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Reach the engine, and let the sandbox start in the background. Raise if that cannot be done."""
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # A late event may find the loop closed.
                loop.call_soon_threadsafe(self._woken.set)

        self.chat.begin(wake)
        while self.chat.busy:
            await self._woken.wait()
            self._woken.clear()
        self._collect()
        if failure := next((event for event in self._backlog if isinstance(event, Failure)), None):
            raise AstraError(failure.title)
        self._backlog = deque(event for event in self._backlog if not isinstance(event, Opened))

    async def replay(self) -> None:
        history = await asyncio.to_thread(history_with_diffs, self.chat.active)
        await self._send(Transcript(ToolCalls(self.chat.active, self._paths), self._paths).replay(history))

    def relay_after_response(self) -> None:
        """An editor drops the updates of a session until it has the response to the request that is being handled."""
        self._relay = self._relay or asyncio.create_task(self._keep_relaying(asyncio.current_task()))

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        if self._turn:
            raise UsageError("This session is still working. Wait for it, or stop it first.")
        request, session = read_prompt(blocks, self._paths), self.chat.active.session
        self._turn = turn = _Turn(request)
        stored = len(session.messages)
        try:
            for asked in self._questions.take_dismissed():
                self.chat.emit(asked)
            self.chat.submit(request.text)
            await turn.ended.wait()
        except asyncio.CancelledError:
            self.cancel()
            raise
        if turn.is_cancelled:
            return "cancelled"
        if turn.failure:
            raise AstraError(turn.failure.title)
        if request.text.lower() == "/build" and not self.chat.exit_code:
            self._controls.mark_plan_built()
            await self._send(self._controls.changes())
        status = session.messages[-1].extra.exit_status if len(session.messages) > stored else None
        return _STOP_REASONS.get(status, "end_turn")

    def cancel(self) -> None:
        if self._turn:
            self._turn.is_cancelled = True
            self.chat.interrupt()

    async def close(self) -> None:
        """Stop the sandbox and save the session."""
        self.cancel()
        self._closing = self._closing or asyncio.create_task(asyncio.to_thread(self.chat.close))
        try:
            await asyncio.shield(self._closing)
        finally:
            self._questions.close()
            if self._relay:
                self._relay.cancel()
            if self._turn:
                self._turn.ended.set()

    def _images(self) -> Sequence[Image]:
        return turn.request.images if (turn := self._turn) else ()

    def _is_all_prose(self) -> bool:
        """Say whether the reply that is streaming can hold neither an action nor a plan."""
        run = self.chat.active.run
        return bool(run and run.model.protocol == "tools" and not run.workbench.settings.plan)

    async def _keep_relaying(self, request: asyncio.Task[Any] | None) -> None:
        if request:
            await asyncio.wait([request])
        with suppress(ConnectionError):  # The editor has gone, and the session is about to be closed.
            while True:
                self._woken.clear()
                await self._relay_events()
                await self._woken.wait()

    async def _relay_events(self) -> None:
        # A chat that is idle has queued all the events of its last line, so this is read before the queue is.
        finished = None if self.chat.busy else self._turn
        self._collect()
        while self._backlog:
            await self._show(self._backlog.popleft())
        if finished:
            await self._send([*self._transcript.end(), *self._controls.changes()])
            self._turn = None
            finished.ended.set()
        elif output := [*self._calls.new_output()]:
            await self._send(output)
            await asyncio.sleep(_OUTPUT_PAUSE_SECONDS)

    def _collect(self) -> None:
        while not self.chat.events.empty():
            self._backlog.append(self.chat.events.get())

    async def _show(self, event: events.Event) -> None:
        try:
            match event:
                case Asked():
                    await self._questions.ask(event)
                case Failure() if self._turn:
                    self._turn.failure = event
                case StatusChanged() | events.StepStarted() | events.StepFinished():
                    await self._send([*self._transcript.take(event), *self._controls.changes()])
                case _:
                    await self._send(self._transcript.take(event))
        except Exception as error:  # One event that cannot be shown must not leave a turn hanging.
            _log.debug("An event was not shown.", exc_info=True)
            if isinstance(event, Asked):
                event.answer(None)
            cause = error if isinstance(error, AstraError) else type(error).__name__
            await self._send(self._transcript.take(events.Notice(f"A step cannot be shown: {cause}", "warning")))

    async def _send(self, updates: Iterable[Update | Control]) -> None:
        for update in updates:
            await self._editor.session_update(self.id, update)
