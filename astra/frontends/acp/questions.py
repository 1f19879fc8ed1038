"""Puts a chat's questions to the editor, and brings back the answers."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from acp import Client, RequestError, schema
from pydantic import ValidationError

from astra.agent.approval.questions import Secret
from astra.frontends.acp.permissions import Permission, permission_for
from astra.frontends.acp.tool_calls import ToolCalls
from astra.frontends.chat.events import Asked


class Questions:
    """Several may be open at once, since a background job can ask for a host while a card waits."""

    def __init__(self, editor: Client, session_id: str, calls: ToolCalls, on_dismissed: Callable[[], None]) -> None:
        self._editor, self._session_id, self._calls, self._on_dismissed = editor, session_id, calls, on_dismissed
        self._open: set[asyncio.Task[None]] = set()
        self._dismissed: list[Asked] = []

    async def ask(self, asked: Asked) -> None:
        """Send the question, and return without waiting for its answer."""
        if isinstance(asked.question, Secret):  # An editor cannot ask for a key unseen.
            asked.answer(None)
        elif not asked.future.done():
            permission = permission_for(asked.question, self._calls)
            await self._editor.session_update(self._session_id, permission.call.started())
            self._open.add(task := asyncio.create_task(self._wait_for_answer(asked, permission)))
            task.add_done_callback(self._open.discard)

    def take_dismissed(self) -> list[Asked]:
        """Take the questions that were closed with no choice. A no to set-up is saved, so that is not taken for one."""
        dismissed, self._dismissed = self._dismissed, []
        return dismissed

    def close(self) -> None:
        for task in self._open:
            task.cancel()

    async def _wait_for_answer(self, asked: Asked, permission: Permission) -> None:
        request = asyncio.create_task(self._choose(permission))
        try:
            # The chat settles a question itself when it is cancelled, or when a change of mode answers it.
            await asyncio.wait([request, asyncio.wrap_future(asked.future)], return_when=asyncio.FIRST_COMPLETED)
        finally:
            request.cancel()
        chosen = request.result() if request.done() else None
        if chosen in permission.choices:
            asked.answer(permission.choices[chosen].answer)
        elif not asked.future.done():
            self._dismissed.append(asked)
            self._on_dismissed()
        if not permission.call.command:  # No action follows, whose events would end the call.
            permission.call.status = "completed" if chosen in permission.choices.keys() - {"no"} else "failed"
            with suppress(ConnectionError):
                await self._editor.session_update(self._session_id, permission.call.updated())

    async def _choose(self, permission: Permission) -> str | None:
        with suppress(RequestError, ValidationError, ConnectionError):
            response = await self._editor.request_permission(self._session_id, permission.request, permission.options)
            if isinstance(response.outcome, schema.AllowedOutcome):
                return response.outcome.option_id
        return None
